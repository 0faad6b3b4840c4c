"""The files that scipy.io reads: Matrix Market, and MATLAB's before version 7.3."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from waferio.errors import WaferbenchError
from waferio.files import open_unpacked, parsing
from waferio.readers.cells import decode
from waferio.readers.formats import identify
from waferio.readers.held import held_variable
from waferio.readers.store import Variable

_MAX_ROWS = 10**8  # A sparse matrix takes a word for each, however few its entries.
_REAL = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"


def variables(path: Path) -> dict[str, Variable]:
    if identify(path).name != "MATLAB":
        return {"": held_variable(_load_matrix_market, path, "")}
    with parsing(path):  # Only loading an array shows whether it is complex.
        arrays = _matlab_arrays(path).items()
    return {name: held_variable(_load_matlab, path, name, x.shape, x.dtype) for name, x in arrays}


def _load_matrix_market(path: Path, name: str) -> Any:
    """SciPy takes `1,5` for 1, fills a short file with zeros and can crash on junk; so check."""
    with open_unpacked(path) as file:
        text = decode(path, file.read()).lstrip() + "\n"
    rows, columns, count, storage, field, symmetry = scipy.io.mminfo(BytesIO(text.encode()))
    if not (0 < rows <= _MAX_ROWS and columns and (symmetry == "general" or rows == columns)):
        raise WaferbenchError(
            f"{path} declares a {symmetry} matrix of {rows:,} x {columns:,}. It may not be empty, "
            f"and must be general or square; the limit is {_MAX_ROWS:,} rows."
        )
    cells = [r"\d+"] * 2 if storage == "coordinate" else []
    cells += {"pattern": [], "complex": [_REAL] * 2, "integer": [r"[-+]?\d+"]}.get(field, [_REAL])
    head, entry = re.match(r"(?:\s*%.*\n)*\s*.*\n", text), r"[ \t]+".join(cells)
    body = head and re.compile(rf"(?:\s*+{entry}[ \t]*\n)*+\s*").match(text, head.end())
    if not (head and body and body.end() == len(text)):
        line = text.count("\n", 0, body.end() if body else 0) + 1
        raise WaferbenchError(f"{path}, line {line} is no entry of a {field} matrix. Correct it.")
    if storage == "array" and symmetry != "general":
        count = rows * (columns + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    if (found := sum(1 for _ in re.finditer(r"\S.*\n", body[0]))) != count:
        raise WaferbenchError(f"{path} has {found:,} of {count:,} entries. Get the whole file.")
    plain = body[0].translate(str.maketrans("dD", "ee", "+"))
    matrix = scipy.io.mmread(BytesIO((head[0] + plain).encode()))
    if storage == "coordinate" and symmetry != "general" and matrix.nnz != matrix.tocsr().nnz:
        raise WaferbenchError(
            f"{path} is {symmetry}, but gives a pair twice. Keep one triangle, or call it general."
        )
    return matrix


def _matlab_arrays(path: Path, names: list[str] | None = None) -> dict[str, Any]:
    """A struct's fields are called NAME/FIELD."""
    with path.open("rb") as file:
        pending, arrays = list(scipy.io.loadmat(file, variable_names=names).items()), {}
    for name, value in pending:
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            pending += [(f"{name}/{key}", value[key].item()) for key in value.dtype.names]
        elif hasattr(value, "dtype") and value.dtype.kind in "biufc" and not name.startswith("__"):
            arrays[name] = value
    return arrays


def _load_matlab(path: Path, name: str) -> Any:
    return _matlab_arrays(path, [name.partition("/")[0]])[name]
