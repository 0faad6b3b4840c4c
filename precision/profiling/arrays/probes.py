"""Runs in f64 that disturb chosen values on purpose, to learn what the result depends on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from precision.profiling.arrays.tracked import mapped

SourceLine = tuple[str, int]

ESCAPE_NOISE = 0.25  # Large, because a narrow format can make anything of what was not followed.


class ProbeEnd(BaseException):
    """A probe has reached an escape whose values it cannot disturb. User code must not catch it."""


@dataclass(frozen=True)
class Probe:
    """Disturb what escapes on `lines`, and every followed operation by the share `noise`.

    Under a policy with rules, the noise spares the operations in f64.
    """

    lines: frozenset[SourceLine] = frozenset()
    noise: float = 0.0


NO_PROBE = Probe()


def disturbed(value: Any, noise: float, rng: np.random.Generator) -> Any:
    """A copy of some floats, each larger by up to the share `noise`. Zeros change too."""

    def of_leaf(leaf: Any) -> Any:
        if not isinstance(leaf, float | complex | np.inexact | np.ndarray):
            return leaf
        values = np.asarray(leaf)
        if values.dtype.kind not in "fc":
            return leaf
        with np.errstate(all="ignore"):
            shifts = np.where(values == 0, 1, values) * noise * rng.uniform(0.5, 1, values.shape)
            changed = np.asarray(np.where(np.isfinite(values), values + shifts, 1), values.dtype)
        return changed if isinstance(leaf, np.ndarray) else type(leaf)(changed[()])

    return mapped(of_leaf, value)


def miscounted(value: Any) -> Any:
    """A copy of some whole numbers and conditions, in which all are different."""

    def of_leaf(leaf: Any) -> Any:
        if not isinstance(leaf, int | np.generic | np.ndarray):
            return leaf
        kind = np.asarray(leaf).dtype.kind
        return leaf ^ True if kind == "b" else leaf + 1 if kind in "iu" else leaf  # type: ignore[operator]

    return mapped(of_leaf, value)
