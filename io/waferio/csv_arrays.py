"""A table that is held whole, as an array."""

from pathlib import Path

import numpy as np

from waferio.csv_cells import decimal_mark, read_rows
from waferio.csv_layout import choose_columns, find_layout, in_columns, refuse_total, to_values
from waferio.errors import WaferbenchError
from waferio.labels import Dimension, Labels
from waferio.stores import Store


def csv_store(path: Path, name: str, allow_missing: bool) -> Store:
    """With a `name`, that column alone."""
    rows, delimiter = read_rows(path)
    header, body, _ = find_layout(path, rows, delimiter)
    refuse_total(path, body[-1])
    columns = choose_columns(path, header, body, name)
    names = tuple(header[n] for n in columns) if header else ()
    mark = decimal_mark(path, in_columns(body, columns), delimiter)
    values = to_values(path, body, columns, mark)
    if not (allow_missing or np.isfinite(values).all()):
        place, n = np.argwhere(~np.isfinite(values))[0]
        raise WaferbenchError(
            f"{path}, line {body[place].line}, column {columns[n] + 1}: the value is missing or "
            "not finite. Fill in every cell, or give a value for such cells with --fill."
        )
    headings = Dimension("column", np.array(names, object) if names else None)
    dimensions: tuple[Dimension, ...] = (Dimension("row"), headings)
    if 1 in values.shape:
        dimensions = dimensions[:1] if len(columns) == 1 else dimensions[1:]
        values = values.ravel()
    labels = Labels(dimensions if names else (), columns=names)
    return Store(name, values.shape, values.dtype, values.__getitem__, labels)
