"""Parses CSV, TSV and JSONL manifests into rows of path, label, split and group."""

import csv
import io
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..runtime.errors import InputError
from .entry import looks_like_photo, split_named

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
# Column names, best first, without case or punctuation.
_COLUMNS = {
    "path": (
        *("path", "filepath", "imagepath", "imgpath", "photopath", "gcsfilepath", "imagegcsuri", "uri", "url"),
        *("imageuri", "imageurl", "filename", "file", "fname", "imagefile", "imagename", "image", "img", "photo"),
        "source",
    ),
    "label": ("label", "labels", "class", "classname", "labelname", "category", "target", "displayname", "tag"),
    "split": ("split", "mluse", "subset", "set"),
    "group": ("group", "groupid"),
}
_VERTEX_USE = "aiplatform.googleapis.com/ml_use"


class Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str = ""
    group: str = ""


class Line(NamedTuple):
    number: int
    cells: list[str]


class _BadManifest(Exception):
    pass


def parse_manifest(data: bytes, location: str, group_column: str | None = None) -> list[Row]:
    try:
        text = data.decode("utf-8-sig")
        if location.lower().endswith((".jsonl", ".ndjson")):
            rows = _from_json_lines(text, group_column)
        else:
            rows = _from_table(_lines(text), group_column)
        return [row._replace(path=row.path.replace("\\", "/"), split=_split(row)) for row in rows]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{location}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
    except (_BadManifest, csv.Error) as error:
        raise InputError(f"{location}, {error}") from None


def _split(row: Row) -> str:
    if row.split and row.split.lower() != "unassigned" and not split_named(row.split):
        raise _BadManifest(f"line {row.line}: the split {row.split!r} is not train, validation or test.")
    return split_named(row.split)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _columns(names: Sequence[str], group_column: str | None) -> dict[str, int]:
    keys = [_key(name) for name in names]
    wanted = _COLUMNS | ({"group": (_key(group_column),)} if group_column else {})
    found = {role: [keys.index(name) for name in spellings if name in keys] for role, spellings in wanted.items()}
    return {role: positions[0] for role, positions in found.items() if positions}


def _lines(text: str) -> list[Line]:
    """The rows that are not empty, under the separator that sets a path apart in the most of them."""

    def read(part: str, separator: str) -> list[Line]:
        reader = csv.reader(io.StringIO(part, newline=""), delimiter=separator, skipinitialspace=True)
        rows = [Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        return [row for row in rows if any(row.cells)]

    def fitness(separator: str) -> tuple[bool, int, int]:
        rows = [row.cells for row in read(text[:65536], separator) if len(row.cells) > 1]
        has_header = any({"path", "label"} <= _columns(cells, None).keys() for cells in rows[:20])
        return has_header, sum(any(map(looks_like_photo, cells)) for cells in rows), len(rows)

    return read(text, max("\t;,|", key=fitness))


def _from_table(lines: list[Line], group_column: str | None) -> list[Row]:
    for position, header in enumerate(lines[:20]):
        columns = _columns(header.cells, group_column)
        if {"path", "label"} <= columns.keys():
            if group_column and "group" not in columns:
                raise _BadManifest(f"line {header.number}: there is no column {group_column!r}.")
            body = [line for line in lines[position + 1 :] if line.cells != header.cells]
            return [_under_header(line, header, columns) for line in body]
    if group_column:
        raise _BadManifest(f"line 1: there is no header with columns for path, label and {group_column!r}.")
    # Whatever stands above the first path is a title, or a header in words that we do not know.
    first = next((at for at, line in enumerate(lines) if any(map(_looks_like_path, line.cells))), None)
    if first is None:
        raise _BadManifest("line 1: no photo paths were found. Give it a header with `path` and `label`.")
    return [_without_header(line) for line in lines[first:]]


def _under_header(line: Line, header: Line, columns: dict[str, int]) -> Row:
    if any(line.cells[len(header.cells) :]):
        raise _BadManifest(f"line {line.number}: it has more cells than the header. Quote values with a separator.")
    values = {role: line.cells[at] if at < len(line.cells) else "" for role, at in columns.items()}
    return Row(line.number, **values)


def _without_header(line: Line) -> Row:
    """`[use,] path [, label]`, where each row may leave out a different part."""
    cells = [cell for cell in line.cells if cell]
    ranks = [(looks_like_photo(cell), _looks_like_path(cell)) for cell in cells]
    at = ranks.index(max(ranks))
    before, after = cells[:at], cells[at + 1 :]
    split = ""
    if before and (split_named(before[0]) or before[0].lower() == "unassigned"):
        split = before.pop(0)
    elif len(before + after) == 2 and split_named((before + after)[1]):
        split = (after or before).pop()
    labels = before + after
    if len(labels) > 1:
        raise _BadManifest(
            f"line {line.number}: more than one value could be the label ({', '.join(labels[:3])}). "
            "A photo has one label; name the columns `path` and `label` in a header."
        )
    return Row(line.number, cells[at], "".join(labels), split)


def _looks_like_path(cell: str) -> bool:
    return looks_like_photo(cell) or "://" in cell or bool(re.fullmatch(r"\S*[^\s\d]\S*[/\\]\S+", cell))


def _from_json_lines(text: str, group_column: str | None) -> list[Row]:
    rows = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        try:
            fields = _flatten_vertex(json.loads(line), number)
        except (ValueError, TypeError, AttributeError):
            raise _BadManifest(f"line {number}: it is not one JSON object.") from None
        values = [*fields.values()]
        columns = _columns([*fields], group_column)
        if "path" not in columns:
            raise _BadManifest(f"line {number}: it has no `path`.")
        row = {"label": ""} | {role: _text(values[at], number) for role, at in columns.items()}
        rows.append(Row(number, **row))
    if group_column and not any(row.group for row in rows):
        raise _BadManifest(f"line 1: no line has a field {group_column!r}.")
    return rows


def _flatten_vertex(fields: dict[str, Any], number: int) -> dict[str, Any]:
    annotations = fields.get("classificationAnnotations") or [fields.get("classificationAnnotation") or {}]
    label = _text([annotation.get("displayName") for annotation in annotations], number)
    use = (fields.get("dataItemResourceLabels") or {}).get(_VERTEX_USE)
    return fields | ({"displayName": label} if label else {}) | ({"ml_use": use} if use else {})


def _text(value: Any, number: int) -> str:
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if isinstance(value, list | dict):
        raise _BadManifest(f"line {number}: {json.dumps(value)[:60]} is not one value. A photo has one label.")
    return "" if value is None else str(value).strip()
