"""Serves a folder as the read-only GCS bucket `photos`, 50 ms late: `FOLDER PORT`.

The emulator that the tests use would spend more of the machine than the client does.
"""

import asyncio
import sys
from bisect import bisect_left
from pathlib import Path

from aiohttp import web

LATENCY, PAGE = 0.05, 1000
folder = Path(sys.argv[1])
contents = {str(file.relative_to(folder.parent)): file.read_bytes() for file in folder.glob("*/*.jpg")}
names = sorted(contents)


def described(name: str) -> dict[str, str]:
    return {
        "kind": "storage#object",
        "name": name,
        "bucket": "photos",
        "size": str(len(contents[name])),
        "generation": "1",
    }


async def answer(request: web.Request) -> web.Response:
    await asyncio.sleep(LATENCY)
    name, query = request.path.partition("/o")[2].removeprefix("/"), request.query
    if name:
        if name not in contents:
            return web.json_response({"error": {"code": 404, "message": "Not found"}}, status=404)
        return web.Response(body=contents[name]) if query.get("alt") == "media" else web.json_response(described(name))
    prefix = query.get("prefix", "")
    first, end = bisect_left(names, query.get("pageToken") or prefix), bisect_left(names, prefix + "\U0010ffff")
    if query.get("delimiter"):
        below = {prefix + "".join(name.removeprefix(prefix).partition("/")[:2]) for name in names[first:end]}
        items = [described(name) for name in sorted(below) if name in contents]
        return web.json_response(
            {"kind": "storage#objects", "items": items, "prefixes": sorted(below - contents.keys())}
        )
    last = min(end, first + PAGE)
    more = {"nextPageToken": names[last]} if last < end else {}
    return web.json_response({"kind": "storage#objects", "items": [*map(described, names[first:last])], **more})


app = web.Application()
app.router.add_get("/{path:.*}", answer)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[2]), access_log=None, backlog=1024)
