"""Matching --input, --parameter and --boundary to a stencil's arguments."""

import inspect
import math
from collections.abc import Iterable
from pathlib import Path

import emu
from apps.common import on_grid_of, on_root, open_inputs
from apps.stencil.definition import STEP, Constant, Stencil
from apps.stencil.options import UNNAMED, Options, as_number
from waferio.array_files import ArrayFile
from waferio.errors import unknown_name

Given = ArrayFile | float  # A number fills the grid.
Boundary = tuple[str | float, ...]  # One for each axis.

_TRUTHS = {"true": True, "false": False}


def given_inputs(options: Options) -> dict[str, Given]:
    specs = {name: Path(text) for name, text in options.inputs.items() if as_number(text) is None}
    files = dict(zip(specs, open_inputs(list(specs.values()), options), strict=True))
    return {name: files.get(name) or as_number(text) or 0 for name, text in options.inputs.items()}


def aligned(stencil: Stencil, inputs: dict[str, Given]) -> dict[str, Given]:
    """Labelled files take the order of the first argument that has the most labelled axes."""
    files = [file for name in stencil.arguments if isinstance(file := inputs.get(name), ArrayFile)]
    grid = max(files, key=lambda file: len(file.labels.dimensions), default=None)
    return {
        name: on_grid_of(grid, given) if grid and isinstance(given, ArrayFile) else given
        for name, given in inputs.items()
    }


def named_inputs(stencil: Stencil, inputs: dict[str, Given]) -> dict[str, Given]:
    first = next(iter(stencil.arguments))
    if UNNAMED in inputs and first in inputs:
        raise emu.WaferbenchError(
            f"An --input with no name is for {first}, which has one already. Give it as NAME=FILE."
        )
    named = {name or first: each for name, each in inputs.items()}
    _require_known("--input", stencil, named, stencil.arguments)
    for name, each in named.items():
        if isinstance(each, ArrayFile) and each.is_complex:
            raise emu.WaferbenchError(
                f"{each.spec} is complex, and {name} must be real. Give its parts as two fields."
            )
    return named


def constants(stencil: Stencil, options: Options) -> dict[str, Constant]:
    """The parameters that were given, and the defaults of the others."""
    given = options.parameters
    if UNNAMED in given:
        raise emu.WaferbenchError(
            f"--parameter {given[UNNAMED]} has no name. Give NAME=VALUE, such as alpha=0.1."
        )
    _require_known("--parameter", stencil, given, stencil.arguments)
    return {
        name: _constant(each, given[name]) if name in given else each.default
        for name, each in stencil.arguments.items()
        if name in given or (each.default is not each.empty and name != STEP)
    }


def boundaries(
    stencil: Stencil, options: Options, arrays: Iterable[str], ndim: int
) -> dict[str, Boundary]:
    given, names = options.boundaries, list(arrays)
    _require_known("--boundary", stencil, filter(None, given), names)
    common = _boundary(given.get(UNNAMED, "periodic"), ndim)
    return {name: _boundary(given[name], ndim) if name in given else common for name in names}


def require_stable(name: str, value: Given, limit: float, stencil: Stencil) -> None:
    for each in on_root(lambda: _range(value)) if isinstance(value, ArrayFile) else [value]:
        if not 0 <= each <= limit:
            raise emu.WaferbenchError(
                f"{stencil.name} is unstable with {name} = {each:g}. Keep it from 0 to "
                f"{math.floor(limit * 1e4) / 1e4:g}, and take more steps."
            )


def _range(file: ArrayFile) -> tuple[float, float]:
    lows, highs = zip(*((slab.min(), slab.max()) for slab in file.slabs()), strict=True)
    return min(lows), max(highs)


def _constant(argument: inspect.Parameter, text: str) -> Constant:
    if isinstance(argument.default, str):
        return text
    value = _TRUTHS.get(text.lower(), as_number(text))
    if value is None:
        raise emu.WaferbenchError(
            f"--parameter {argument.name} is {text!r}, but should be a finite number such as 0.1, "
            f"or true or false. For an array, use --input {argument.name}=FILE."
        )
    return value


def _boundary(text: str, ndim: int) -> Boundary:
    words = text.replace(",", " ").split()
    if len(words) not in (1, ndim):
        raise emu.WaferbenchError(
            f"--boundary {text} has {len(words)} entries, for a grid of {ndim} axes. Give one, or "
            "one for each axis."
        )
    edges = tuple(word if (value := as_number(word)) is None else value for word in words)
    return edges * (ndim // len(edges))


def _require_known(flag: str, stencil: Stencil, names: Iterable[str], known: Iterable[str]) -> None:
    kind = "array" if flag == "--boundary" else "argument"
    for name in names:
        if name not in known:
            raise emu.WaferbenchError(
                f"{flag}, for {stencil.name}: {unknown_name(kind, name, known)}"
            )
