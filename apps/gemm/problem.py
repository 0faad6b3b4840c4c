"""A product's factors, and its program."""

from dataclasses import dataclass
from typing import NamedTuple

import emu
from apps.common import Source, extents, open_input, uniform
from apps.gemm.options import Options
from waferio.labels import NO_LABELS, Labels

DEFAULT_SHAPE = "512x512x512"


class Factor(NamedTuple):
    origin: str
    source: Source
    shape: tuple[int, ...]
    labels: Labels = NO_LABELS


@dataclass(frozen=True)
class Problem:
    left: Factor
    right: Factor
    algorithm: str
    group: int | None

    @property
    def labels(self) -> Labels:
        """The left factor's rows, and the right one's columns."""
        sides = ((self.left, 0), (self.right, 1))
        kept = tuple(each.labels.dimension(axis) for each, axis in sides if len(each.shape) == 2)
        names = [each.name for each in kept if each.name]
        return Labels(kept) if len(set(names)) == len(names) > 0 else NO_LABELS

    def record(self, device: emu.Device, accumulate: str | None = None) -> emu.Array:
        left, right = self.left, self.right
        how = {"accumulate": accumulate, "algorithm": self.algorithm, "group": self.group}
        a = device.read(left.source, left.shape)
        return device.matmul(a, device.read(right.source, right.shape), **how)  # type: ignore[arg-type]


def pose(options: Options) -> Problem:
    left, right = _from_files(options) if options.a or options.b else _random(options)
    if not {len(left.shape), len(right.shape)} <= {1, 2} or left.shape[-1] != right.shape[0]:
        raise emu.WaferbenchError(
            f"{left.origin} has shape {left.shape} and {right.origin} has {right.shape}. Give "
            "matrices or vectors, with as many columns in --a as there are rows in --b."
        )
    is_thin = len(left.shape + right.shape) < 4 or 1 in left.shape + right.shape
    algorithm: str = options.algorithm
    if algorithm == "auto" or (is_thin and algorithm in ("summa", "cannon")):
        algorithm = "two-phase" if is_thin else "summa"
    return Problem(left, right, algorithm, options.group)


def _random(options: Options) -> list[Factor]:
    sizes = extents(options.shape or DEFAULT_SHAPE)
    if len(sizes) == 1:
        raise emu.WaferbenchError(f"--shape {options.shape} is one number. Give MxKxN, or MxK.")
    shapes = enumerate((sizes[:2], sizes[1:]))
    return [Factor("random", uniform(shape, options.seed, n), shape) for n, shape in shapes]


def _from_files(options: Options) -> list[Factor]:
    if not (options.a and options.b) or options.shape:
        raise emu.WaferbenchError("Give both --a and --b, or else --shape alone.")
    files = [open_input(each, options) for each in (options.a, options.b)]
    for file in files:
        if file.is_complex:
            raise emu.WaferbenchError(f"{file.spec} is complex. Multiply its parts one by one.")
    return [Factor(str(each.spec), each.read, each.shape, each.labels) for each in files]
