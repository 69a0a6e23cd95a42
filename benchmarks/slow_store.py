"""Serves a folder as the read-only GCS bucket `photos`, 50 ms late: `FOLDER PORT`.

It is this bare because it shares the machine with what is timed. The tests' emulator would take most of it.
"""

import asyncio
import json
import sys
from bisect import bisect_left
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

LATENCY, PAGE = 0.05, 1000
folder = Path(sys.argv[1])
contents = {str(file.relative_to(folder.parent)): file.read_bytes() for file in folder.glob("*/*.jpg")}
names = sorted(contents)


def described(name: str) -> dict[str, str]:
    return {"name": name, "bucket": "photos", "size": str(len(contents[name])), "generation": "1"}


def listing(query: dict[str, str]) -> dict[str, Any]:
    prefix = query.get("prefix", "")
    first, end = bisect_left(names, query.get("pageToken") or prefix), bisect_left(names, prefix + "\U0010ffff")
    if query.get("delimiter"):
        below = {prefix + "".join(name.removeprefix(prefix).partition("/")[:2]) for name in names[first:end]}
        return {"items": [*map(described, below & contents.keys())], "prefixes": sorted(below - contents.keys())}
    last = min(end, first + PAGE)
    return {"items": [*map(described, names[first:last])]} | ({"nextPageToken": names[last]} if last < end else {})


def answer(target: str) -> tuple[int, bytes]:
    path, _, query = target.partition("?")
    name = unquote(path.partition("/o")[2].removeprefix("/"))
    if not name:
        return 200, json.dumps({"kind": "storage#objects", **listing(dict(parse_qsl(query)))}).encode()
    if name not in contents:
        return 404, b"{}"
    return 200, contents[name] if "alt=media" in query else json.dumps(described(name)).encode()


class Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport, self.request = transport, b""

    def data_received(self, data: bytes) -> None:
        self.request += data
        if self.request.endswith(b"\r\n\r\n"):
            (status, body), self.request = answer(self.request.split(b" ", 2)[1].decode()), b""
            response = b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)
            asyncio.get_running_loop().call_later(LATENCY, self.transport.write, response)


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", int(sys.argv[2]), backlog=1024)
    print("ready", flush=True)
    await server.serve_forever()


asyncio.run(serve())
