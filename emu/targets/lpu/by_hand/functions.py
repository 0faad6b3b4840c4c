"""What the VXM and the SXM do to vectors of one type, for hand-written schedules."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.targets.lpu.by_hand.operands import DType
from emu.targets.lpu.chip import SUPERLANE
from waferio.errors import WaferbenchError, unknown_name

Values = NDArray[Any]
Function = Callable[..., Sequence[Values]]

_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_EXACT: dict[str, tuple[int, Callable[..., Any]]] = {
    **{name + suffix: (2, ufunc) for name, ufunc in _BINARY.items() for suffix in ("", "sat")},
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "mask": (2, lambda x, keep: np.where(keep != 0, x, 0)),
    "negate": (1, np.negative),
    "abs": (1, np.abs),
    "relu": (1, lambda x: np.maximum(x, 0)),
    "convert": (1, np.positive),
}
_FLOAT_ONLY: dict[str, tuple[int, Callable[..., Any]]] = {
    "tanh": (1, np.tanh),
    "exp": (1, np.exp),
    "log": (1, np.log),
    "rsqrt": (1, lambda x: 1 / np.sqrt(x)),
}


def pointwise(name: str, operands: int, source: DType, target: DType) -> Function:
    """An operation of the VXM. Floats round to nearest even.

    Integers wrap round, except in `convert` and the `sat` forms.
    """
    known = _EXACT | (_FLOAT_ONLY if source.kind == "f" else {})
    if name not in known:
        raise unknown_name(f"operation on {source.name}", name, known)
    count, function = known[name]
    if count != operands:
        raise WaferbenchError(f"{name} takes {count} streams, not {operands}. Give it {count}.")
    saturates = name.endswith("sat") or name == "convert" or source.kind == "f"
    wide = np.float64 if saturates else np.int64

    def apply(*codes: Values) -> list[Values]:
        with np.errstate(all="ignore"):
            result = function(*(operand.view(source).astype(wide) for operand in codes))
            if saturates and target.kind != "f":
                limits = np.iinfo(target)
                result = np.clip(np.rint(np.nan_to_num(result)), limits.min, limits.max)
            return [result.astype(target).view(f"u{target.itemsize}")]

    return apply


def index_map(sources: Values) -> Function:
    """A shuffle in which lane n takes lane `sources[n]`, or zero where that is negative."""
    return lambda codes: [np.where(sources >= 0, codes[:, sources], 0).astype(codes.dtype)]


def shifted_lanes(lanes: int, by: int) -> Values:
    sources = np.arange(lanes) - by
    return np.where((sources >= 0) & (sources < lanes), sources, -1)


def distributed_lanes(lanes: int, within: Values) -> Values:
    firsts = np.arange(0, lanes, SUPERLANE)[:, None]
    return np.where(within >= 0, firsts + within, -1).ravel()


def rotations(lanes: int, side: int) -> Function:
    """The first lanes of each superlane are a square, which is rolled in every way."""
    square = np.arange(side**2).reshape(side, side)
    rolled = (np.roll(square, by, (0, 1)).ravel() for by in np.ndindex(side, side))
    maps = (np.pad(roll, (0, SUPERLANE - side**2), constant_values=-1) for roll in rolled)
    functions = [index_map(distributed_lanes(lanes, within)) for within in maps]
    return lambda codes: [function(codes)[0] for function in functions]


def transposed(*codes: Values) -> list[Values]:
    """Within each superlane, streams and lanes change places."""
    squares = np.reshape(codes, (SUPERLANE, -1, SUPERLANE))
    return list(squares.transpose(2, 1, 0).reshape(SUPERLANE, 1, -1))
