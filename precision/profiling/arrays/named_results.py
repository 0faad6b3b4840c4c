"""The result that the user names: a global, a function's local, a part of either, or a file."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from precision.profiling.arrays.results import floats_in
from precision.profiling.arrays.tracked import plain
from waferio.errors import WaferbenchError
from waferio.files import open_unpacked, split_name
from waferio.readers.formats import identify
from waferio.readers.opening import list_variables

_SEPARATORS = re.compile(r"[\s,;:=()\[\]{}\"]+")


def named_variables(
    name: str,
    names: Mapping[str, Any],
    frames: Iterable[FrameType],
    is_foreign: Callable[[Any], bool],
) -> dict[str, Any]:
    """The floats under a name such as `u`, `model.u`, `out['p']` or `main.u`. There may be none.

    A local is that of its function's last call. The function may be left out if no other has it.
    """
    if found := _floats_at(name, name, names, is_foreign):
        return found
    by_function = {}
    for frame in frames:
        function = frame.f_code.co_qualname.replace("<locals>.", "")
        prefixes = (f"{function}.", f"{frame.f_code.co_name}.")
        path = next((name.removeprefix(x) for x in prefixes if name.startswith(x)), name)
        if found := _floats_at(name, path, frame.f_locals, is_foreign):
            by_function[f"{function}.{path}"] = found
    if len(by_function) > 1:
        raise WaferbenchError(
            f"Several functions have a local {name}. Give one of: {', '.join(by_function)}."
        )
    return next(iter(by_function.values()), {})


def _floats_at(
    name: str, path: str, names: Mapping[str, Any], is_foreign: Callable[[Any], bool]
) -> dict[str, Any]:
    def value_of(node: ast.expr) -> Any:
        match node:
            case ast.Name():
                return names[node.id]
            case ast.Attribute():
                return getattr(value_of(node.value), node.attr)
            case ast.Subscript():
                return value_of(node.value)[_index(node.slice)]
        raise LookupError

    try:
        value = value_of(ast.parse(path, mode="eval").body)
    except (SyntaxError, LookupError, AttributeError, TypeError, ValueError):
        return {}
    is_number = isinstance(value, float | complex | np.inexact)
    return {name: plain(value)} if is_number else plain(floats_in({name: value}, is_foreign))


def _index(node: ast.expr) -> Any:
    if isinstance(node, ast.Tuple):
        return tuple(map(_index, node.elts))
    if isinstance(node, ast.Slice):
        return slice(*(x and ast.literal_eval(x) for x in (node.lower, node.upper, node.step)))
    return ast.literal_eval(node)


def named_file(name: str) -> dict[str, Any]:
    """The floats of FILE, or of FILE:VARIABLE. There are none if the file is missing."""
    path, wanted = split_name(Path(name))
    if not os.path.exists(path):  # noqa: PTH110  # A trial's own files are seen through `os`.
        return {}
    format = identify(path)
    if format.name == "text":
        with open_unpacked(path) as file:
            return _columns(name, file.read().decode(errors="replace"))
    return {
        f"{path}:{key}".removesuffix(":"): np.array(x.read(tuple(slice(0, n) for n in x.shape)))
        for key, x in list_variables(path, format).items()
        if x.dtype.kind in "fc" and wanted.strip("/") in ("", key.strip("/"))
    }


def _columns(name: str, text: str) -> dict[str, Any]:
    """A text's numbers. Lines that have the same words, and as many numbers, make a table."""
    tables = defaultdict[object, list[list[float]]](list)
    for line in text.splitlines():
        words, numbers = [], []
        for word in filter(None, _SEPARATORS.split(line)):
            words.append(word)
            with suppress(ValueError):
                numbers.append(float(word))
                words[-1] = ""
        if numbers:
            tables[tuple(words)].append(numbers)
    columns = [column for rows in tables.values() for column in np.transpose(rows)]
    return {f"{name} (column {number})": x for number, x in enumerate(columns, 1)}
