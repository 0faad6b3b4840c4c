"""Sums along z of products, or of narrower terms, a strip of levels at a time."""

import math
from dataclasses import dataclass, replace

from emu.plan.belts import repeated
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import Routine, TileLayout
from emu.plan.scalars import assign, int_op, int_var
from emu.plan.steps import UNIT, AnyStep, Buffer, Immediate, Step, View, along, move, swap
from precision.kernel.graph import HERE, Op, Operation

_STRIP_POINTS = 512
_LEVEL = int_var("level")


@dataclass(frozen=True)
class ColumnDotRoutine(Routine):
    """The arguments are the terms, or their two factors if there is a `multiply`, and the sums."""

    addition: Operation
    multiply: Operation | None
    parts: int  # 1, or 2 for a total of each half.
    arguments: tuple[TileLayout, ...]

    kind = "reductions"

    @property
    def name(self) -> str:
        return "dot"

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        *sources, result = self.buffers(placement)
        plane, depth = along(core.tile, 0, 1), core.tile[0] // self.parts
        totals = Buffer("totals", result.format, along(plane, 0, self.parts)).whole()
        pieces = [
            (totals.layers(0, n, 1), [own.view((n * depth, 0, 0), plane) for own in sources])
            for n in range(self.parts)
        ]
        if plane == UNIT:  # The parts lie side by side, and one instruction takes them all.
            shape = (1, 1, self.parts)
            firsts = [
                replace(x, shape=shape, strides=(x.strides[0], 0, depth * x.strides[0]))
                for x in pieces[0][1]
            ]
            pieces = [(totals.swapped(2), firsts)]
        steps: list[AnyStep] = [move(totals, Immediate(result.format, -0.0))]
        for total, firsts in pieces:
            levels = min(depth, math.ceil(_STRIP_POINTS / total.size)) if self.multiply else depth
            steps += [
                assign(_LEVEL, 0),
                *repeated(depth // levels, self._strip(total, firsts, levels)),
            ]
            steps += self._strip(total, firsts, depth % levels) if depth % levels else []
        final, first = result.view(HERE, plane), totals.layers(0, 0, 1)
        if self.parts == 1:
            return [*steps, move(final, first)]
        return [*steps, Step(self.addition, final, (first, totals.layers(0, 1, 1)))]

    def _strip(self, total: View, firsts: list[View], levels: int) -> list[AnyStep]:
        """Add the next levels to the totals. `firsts` has the first level of each source."""
        shape, steps = along(total.shape, 0, levels), list[AnyStep]()
        terms, *_ = factors = [own.cropped(shape).indexed(_LEVEL, own.strides[0]) for own in firsts]
        if self.multiply and shape[1] == 1 and terms.strides[2] > terms.strides[0]:
            # Each part's products are a vector along z.
            products = Buffer("products", self.multiply.format, swap(shape, 2)).whole()
            steps.append(Step(self.multiply, products, tuple(own.swapped(2) for own in factors)))
            terms = products.swapped(2)
        elif self.multiply:
            terms = Buffer("products", self.multiply.format, shape).whole()
            steps.append(Step(self.multiply, terms, tuple(factors)))
        running, format = total.repeated(0, levels), terms.buffer.format
        if format == total.buffer.format:
            steps.append(Step(self.addition, running, (running, terms)))
        else:  # A multiply-add is the one instruction that takes 16 bits into 32.
            widening = replace(self.addition, op=Op.FMA)
            steps.append(Step(widening, running, (terms, Immediate(format, 1), running)))
        return [*steps, int_op(Op.ADD, _LEVEL, _LEVEL, levels)]
