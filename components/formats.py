"""How Photomill stores its own data: JSON documents, Parquet tables and NumPy arrays."""

import io
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from . import frameworks, storage
from .errors import InputError
from .parallel import map_ahead

if typing.TYPE_CHECKING:
    import numpy as np

FORMAT = 1
Row = TypeVar("Row", bound=tuple)


def write_document(location: str, fields: Mapping[str, Any]) -> None:
    storage.write_json(location, {"format": FORMAT, **fields})


def read_document(location: str) -> dict[str, Any]:
    try:
        fields = storage.read_json(location)
    except ValueError:
        raise InputError(f"{location} is damaged: it is not JSON. Restore it, or delete its folder.") from None
    _check(location, fields.pop("format", 0))
    return fields


def write_table(location: str, kind: type[Row], rows: Sequence[Row]) -> None:
    """Write named tuples as Parquet, with a column per field."""
    pa = frameworks.arrow()
    types = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), bytes: pa.binary()}
    fields = [(field, types[hint]) for field, hint in typing.get_type_hints(kind).items()]
    columns = list(zip(*rows, strict=True)) or [()] * len(fields)
    buffer = pa.BufferOutputStream()
    pa.parquet.write_table(pa.table(columns, schema=pa.schema(fields, {"format": str(FORMAT)})), buffer)
    storage.write(location, buffer.getvalue().to_pybytes())


def read_table(location: str, kind: type[Row]) -> list[Row]:
    pa = frameworks.arrow()
    file = pa.parquet.ParquetFile(pa.BufferReader(storage.read(location)))
    _check(location, int(file.schema_arrow.metadata[b"format"]))
    table = file.read(list(typing.get_type_hints(kind)))
    make: Any = kind
    return [make(*values) for values in zip(*(column.to_pylist() for column in table.columns), strict=True)]


def write_arrays(location: str, arrays: Mapping[str, Any]) -> None:
    import numpy as np

    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, format=FORMAT, **arrays)
    storage.write(location, buffer.getvalue())


def read_arrays(location: str) -> dict[str, "np.ndarray"]:
    return next(read_all_arrays([location]))


def read_all_arrays(locations: Sequence[str]) -> Iterator[dict[str, "np.ndarray"]]:
    import numpy as np

    # Parsed on this thread: NumPy reads headers with `ast`, which is not thread-safe before Python 3.11.8.
    for location, data in zip(locations, map_ahead(storage.read, locations, 8), strict=True):
        arrays = dict(np.load(io.BytesIO(data)))
        _check(location, int(arrays.pop("format")))
        yield arrays


def _check(location: str, found: int) -> None:
    if found != FORMAT:
        raise InputError(f"{location} has format {found}, but this Photomill reads format {FORMAT}. Upgrade Photomill.")
