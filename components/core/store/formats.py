"""How Photomill stores its own data: JSON documents, Parquet tables and NumPy arrays.

A file that cannot be read as what it should be raises `DamagedFile`.
"""

import contextlib
import io
import json
import typing
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..runtime.errors import DamagedFile, InputError
from ..runtime.parallel import map_ahead
from . import storage
from .keys import digest

if typing.TYPE_CHECKING:
    import numpy as np

FORMAT = 1


def write_document(location: str, fields: Mapping[str, Any], sealed: bool = False) -> None:
    """`sealed` adds a digest of the content, since JSON with a wrong digit in it is still JSON."""
    document = {"format": FORMAT, **fields}
    storage.write_json(location, document | ({"seal": digest(json.loads(json.dumps(document)))} if sealed else {}))


def read_document(location: str) -> dict[str, Any]:
    data = storage.read(location)
    with parsing(location, "JSON"):
        fields = json.loads(data)
        if "seal" in fields and fields.pop("seal") != digest(fields):
            raise DamagedFile(location, "its content has changed")
        found = fields.pop("format")
    _check(location, found)
    return fields


def write_table[Row: tuple](location: str, kind: type[Row], rows: Sequence[Row]) -> None:
    """Write named tuples as Parquet, with a column per field."""
    import pyarrow as pa
    from pyarrow import parquet

    types = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), bytes: pa.binary()}
    fields = [(field, types[hint]) for field, hint in typing.get_type_hints(kind).items()]
    columns = list(zip(*rows, strict=True)) or [()] * len(fields)
    buffer = pa.BufferOutputStream()
    table = pa.table(columns, schema=pa.schema(fields, {"format": str(FORMAT)}))
    parquet.write_table(table, buffer, write_page_checksum=True)
    storage.write(location, buffer.getvalue().to_pybytes())


def read_table[Row: tuple](location: str, kind: type[Row]) -> list[Row]:
    make: Any = kind
    return [make(*values) for values in zip(*read_columns(location, list(typing.get_type_hints(kind))), strict=True)]


def read_columns(location: str, names: list[str] | None = None) -> list[list[Any]]:
    """The named columns of a table, or all. Any that were added since it was written come last, and are left out."""
    import pyarrow as pa
    from pyarrow import parquet

    data = storage.read(location)
    with parsing(location, "a Parquet table"):
        file = parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        _check(location, int(file.schema_arrow.metadata[b"format"]))
        table = file.read(names)
        return [table[name].to_pylist() for name in names or table.column_names if name in table.column_names]


def write_arrays(location: str, arrays: Mapping[str, Any]) -> None:
    import numpy as np

    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, format=FORMAT, **arrays)
    storage.write(location, buffer.getvalue())


def read_arrays(location: str) -> dict[str, "np.ndarray"]:
    return next(read_all_arrays([location]))


def read_all_arrays(locations: Sequence[str], only: Sequence[str] = ()) -> Iterator[dict[str, "np.ndarray"]]:
    import numpy as np

    for location, data in zip(locations, map_ahead(storage.read, locations, 8), strict=True):
        with parsing(location, "NumPy arrays"), zipfile.ZipFile(io.BytesIO(data)) as archive:
            # Each member is read whole, so that its checksum is tested whatever its header says.
            names = ["format", *only] if only else [name.removesuffix(".npy") for name in archive.namelist()]
            arrays = {name: np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in names}
            _check(location, int(arrays.pop("format")))
        yield arrays


@contextlib.contextmanager
def parsing(location: str, kind: str) -> Iterator[None]:
    """For a block that parses a file which has been read already. Any failure there is damage."""
    try:
        yield
    except (DamagedFile, InputError, MemoryError):
        raise
    except Exception as error:  # Each parser raises several types on damaged data.
        raise DamagedFile(location, f"it cannot be read as {kind}") from error


def _check(location: str, found: int) -> None:
    if found != FORMAT:
        raise InputError(f"{location} has format {found}, but this Photomill reads format {FORMAT}. Upgrade Photomill.")


def pack_ids(ids: list[str]) -> "np.ndarray":
    import numpy as np

    return np.frombuffer(bytes.fromhex("".join(ids)), np.uint8).reshape(-1, 32)


def unpack_ids(packed: "np.ndarray") -> list[str]:
    return [row.tobytes().hex() for row in packed]
