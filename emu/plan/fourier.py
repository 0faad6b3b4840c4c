"""Fourier transforms along z, of all of a core's pencils at once.

This is Stockham's self-sorting form, by decimation in frequency. Host values come from the same
steps, so every butterfly rounds alike in all engines.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.plan.double_single import in_words
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import Routine, TileLayout
from emu.plan.steps import AnyStep, Buffer, Immediate, Place, Step, View, move
from precision import exact
from precision.formats import F32X2, Arithmetic
from precision.kernel.graph import HERE, Op, Operation, Triple

RADICES = (2, 3, 5, 7, 11, 13)
_MOST_GROWTH = 64  # Values are scaled down before they can grow by more.

Pair = Sequence[Buffer]  # The real parts, and the imaginary. In f32x2, two words of each.


class _Roots(NamedTuple):
    """Roots of unity, cos - i sin."""

    cos: View
    sin: View
    minus_sin: View


def radices(length: int) -> list[int] | None:
    """The radix of each stage, or None if `length` has a prime factor beyond `RADICES`."""
    found = []
    for radix in RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def unit_circle(steps: NDArray[np.int64], length: int) -> NDArray[np.complex128]:
    """exp(-2 pi i steps / length), exact on the axes."""
    steps = steps % length
    roots = np.exp(-2j * np.pi * (np.where(2 * steps > length, steps - length, steps) / length))
    return np.asarray(np.where(4 * steps % length == 0, roots.round() + 0.0, roots))


class Transform:
    """An FFT of `length` points, scaled by `length ** -power`, on pencils that lie side by side."""

    def __init__(self, length: int, power: float, arithmetic: Arithmetic) -> None:
        self.length, self.power, self.arithmetic = length, power, arithmetic
        self.words = 2 if arithmetic.format == F32X2 else 1
        self.radices = radices(length) or []
        # The table has the twiddles that are used, and then each odd radix's own matrix.
        stages = [(p, math.prod(self.radices[:n])) for n, p in enumerate(self.radices)]
        self._twiddles = 1 + max(((length // p - s) * (p - 1) for p, s in stages), default=0)
        self._odd = sorted(set(self.radices) - {2})
        self._roots = self._twiddles + sum((p - 1) ** 2 for p in self._odd)

    @property
    def table_size(self) -> int:
        return 3 * self._roots

    def table(self) -> NDArray[np.float64]:
        matrices = [unit_circle(np.outer(range(1, p), range(1, p)), p).ravel() for p in self._odd]
        roots = np.concatenate([unit_circle(np.arange(self._twiddles), self.length), *matrices])
        return np.concatenate([roots.real, -roots.imag, roots.imag])

    def steps(
        self, first: Pair, second: Pair, table: Sequence[Buffer], batch: int
    ) -> tuple[list[Step], Pair]:
        """The steps that transform the values in `first`, and the pair that holds the result."""
        steps = self._steps(first[:: self.words], second[:: self.words], table[0], batch)
        if self.words == 2:
            buffers = [*first, *second, *table]
            steps = in_words(steps, dict(zip(buffers[::2], buffers[1::2], strict=True)))
        return steps, second if len(self.radices) % 2 else first

    def _steps(self, first: Pair, second: Pair, table: Buffer, batch: int) -> list[Step]:
        steps: list[Step] = []
        done = scaled = 1
        for number, radix in enumerate(self.radices):
            if self.power and scaled == done:
                growths = np.cumprod(self.radices[number:])
                growth = int(growths[growths <= _MOST_GROWTH][-1])
                scaled *= growth
                factor = exact.literal(growth**-self.power, self.arithmetic.format)
                for part in first:
                    whole = View(part, 0, (1, 1, self.length * batch), (0, 0, 1))
                    scale = Immediate(part.format, factor)
                    steps.append(self._step(Op.MULTIPLY, whole, whole, scale))
            steps += self._stage(first, second, table, radix, done, batch)
            first, second, done = second, first, done * radix
        return steps

    def _stage(
        self, source: Pair, target: Pair, table: Buffer, radix: int, done: int, batch: int
    ) -> Iterator[Step]:
        """y[j, q] = w^(jq) sum over r of x[r, j] W^(rq), each a run of `done * batch` numbers."""
        count, run = self.length // done // radix, done * batch
        x = [View(part, 0, (radix, count, run), (count * run, run, 1)) for part in source]
        y = [View(part, 0, (radix, count, run), (run, radix * run, 1)) for part in target]
        heads = [part.layers(0, 0, 1) for part in x]
        tails = [part.layers(0, 1, radix - 1) for part in x]
        for head, tail, out in zip(heads, tails, y, strict=True):
            total = out.layers(0, 0, 1)
            yield self._step(Op.ADD, total, head, tail.layers(0, 0, 1))
            if radix > 2:
                running = total.repeated(0, radix - 2)
                yield self._step(Op.ADD, running, running, tail.layers(0, 1, radix - 2))
                # The roots add up to 0, so x[0] can be taken off first: a constant gives zeros.
                yield self._step(Op.SUBTRACT, tail, tail, head.repeated(0, radix - 1))
        for q in range(1, radix):
            outs = [part.layers(0, q, 1) for part in y]
            sums = outs if count == 1 else heads
            if radix == 2:
                for total, head, tail in zip(sums, heads, tails, strict=True):
                    yield self._step(Op.SUBTRACT, total, head, tail)
            else:
                before = sum((p - 1) ** 2 for p in self._odd if p < radix)
                first = self._twiddles + before + (q - 1) * (radix - 1)
                yield from (move(part, Immediate(table.format)) for part in sums)
                running_sums = [part.repeated(0, radix - 1) for part in sums]
                roots = self._read_roots(table, first, tails[0].shape, (1, 0, 0))
                yield from self._multiply(running_sums, tails, roots, adds=True)
            if count > 1:
                roots = self._read_roots(table, 0, outs[0].shape, (0, q * done, 0))
                yield from self._multiply(outs, sums, roots, adds=False)

    def _multiply(self, out: list[View], x: list[View], w: _Roots, adds: bool) -> Iterator[Step]:
        """The complex product `out = x * w`, or with `adds`, `out += x * w`."""
        for target, own, other, sine in zip(out, x, x[::-1], (w.sin, w.minus_sin), strict=True):
            if adds:
                yield self._step(Op.FMA, target, own, w.cos, target)
            else:
                yield self._step(Op.MULTIPLY, target, own, w.cos)
            yield self._step(Op.FMA, target, other, sine, target)

    def _read_roots(self, table: Buffer, first: int, shape: Triple, strides: Triple) -> _Roots:
        return _Roots(*(View(table, first + n * self._roots, shape, strides) for n in range(3)))

    def _step(self, op: Op, target: View, *operands: View | Immediate) -> Step:
        return Step(Operation(op, self.arithmetic.format, self.arithmetic), target, operands)


def flops_per_pencil(length: int, power: float, arithmetic: Arithmetic) -> int:
    transform = Transform(length, power, arithmetic)
    words = [Buffer("any", arithmetic.format, (1, 1, 1))] * transform.words
    steps, _ = transform.steps(words * 2, words * 2, words, 1)
    return sum(
        step.operation.flops * step.target.size
        for step in steps
        if step.operation and isinstance(step.target, View)
    )


@dataclass(frozen=True)
class FourierRoutine(Routine):
    """An FFT. The arguments are two parts, the table, and two results that may alias the parts."""

    power: float
    arithmetic: Arithmetic
    arguments: tuple[TileLayout, ...]

    kind = "transforms"

    @property
    def results(self) -> Sequence[int]:
        return range(len(self.arguments) // 5 * 3, len(self.arguments))

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        buffers, tile = self.buffers(placement), core.tile
        transform = Transform(tile[0], self.power, self.arithmetic)
        parts, first_result = 2 * transform.words, 3 * transform.words
        sources, targets = buffers[:parts], buffers[first_result:]
        table = buffers[parts:first_result]
        work = [Buffer(f"part {n}", table[0].format, tile) for n in range(parts)]
        batch = tile[1] * tile[2]
        stages, result = transform.steps(work, targets, table, batch)
        steps: list[AnyStep] = []
        for scratch, source in zip(work, sources, strict=True):
            steps.append(move(scratch.whole(), source.view(HERE, tile)))
        for node, step in enumerate(stages):
            assert isinstance(step.target, View)
            counted = (step.target.size // batch, *tile[1:])
            steps.append(replace(step, place=Place(node, HERE, counted=counted)))
        for target, scratch in zip(targets, work, strict=True):
            output, packed = target.view(HERE, tile), replace(scratch.whole(), buffer=target)
            if result is targets and output.is_packed and output.offset == 0:
                continue
            if result is targets:
                steps.append(move(scratch.whole(), packed))
            steps.append(move(output, scratch.whole()))
        return steps
