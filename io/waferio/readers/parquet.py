"""Parquet tables, as records. They are read a row group at a time."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from waferio.files import parsing, state_of
from waferio.readers.store import Box, Variable, overlaps

_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)


def variables(path: Path) -> dict[str, Variable]:
    with parsing(path), path.open("rb") as file:
        table = pq.ParquetFile(file)
        schema, metadata = table.schema_arrow, table.metadata
        sizes = [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
        dtype = np.dtype([(column.name, "f8" if _is_data(column) else "V0") for column in schema])
    read = partial(_read, path, dtype, np.cumsum([0, *sizes]))
    return {"": Variable((sum(sizes),), dtype, read, chunks=(1,))}


def _is_data(column: Any) -> bool:
    is_index = column.name.startswith("__index_level_")  # One of pandas's, with no name.
    return not is_index and any(is_kind(column.type) for is_kind in _NUMBERS)


def _read(path: Path, dtype: np.dtype[Any], starts: NDArray[np.int64], box: Box) -> NDArray[Any]:
    parts = overlaps(starts, box[0])
    return np.concatenate([_group(path, dtype, n, state_of(path))[rows] for n, rows in parts])


@lru_cache(maxsize=1)
def _group(path: Path, dtype: np.dtype[Any], number: int, state: object) -> NDArray[Any]:
    names = [name for name in dtype.names or () if dtype[name].kind == "f"]
    with parsing(path), path.open("rb") as file:
        columns = pq.ParquetFile(file).read_row_group(number, names, use_threads=False)
        records = np.empty(len(columns), dtype)
        for name in names:
            records[name] = columns[name].cast(pa.float64(), safe=False).to_numpy()
    return records
