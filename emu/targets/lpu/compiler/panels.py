"""Products on the VXM, as panels: several ALUs share each line of the right factor.

An ALU holds a patch of the sums, as many lines as its pipeline has room for. The patches of a panel
lie below each other, so one stream of the right factor serves them all. A loop goes through the
sums, a panel at a time.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from emu.plan.steps import Step, View, along, target_of
from emu.targets.lpu.chip import EAST, QUAD, WEST, Chip
from emu.targets.lpu.compiler.matrix import is_product
from emu.targets.lpu.compiler.scheduler import Scheduler
from emu.targets.lpu.compiler.tiling import box_count, boxes, part_of
from emu.targets.lpu.compiler.vector import calculation, chained_alus, held_rows
from emu.targets.lpu.instructions import Calculation, Rearrangement
from emu.targets.lpu.memory import Window, most_rows
from emu.targets.rounds.program import views_among
from precision.kernel.graph import Triple

_LEAST_TERMS = 32  # With fewer, the way of the sums through the SXM costs more than is saved.
_FIRST_TERMS = 64  # The ALUs start when so many lines of the right factor have come.


class Panels(NamedTuple):
    """A loop through `down` by `across` panels. The first is the box at `start` of the step.

    The axes are the terms, the lines and the columns. An ALU takes `lines` lines of a panel.
    """

    step: Step
    lines: int
    start: Triple
    shape: Triple
    down: int
    across: int

    @property
    def iterations(self) -> int:
        return self.down * self.across


def panels_of(chip: Chip, step: Step) -> list[Panels]:
    """Cut a step into panels. There are none unless it is a product that fills half a panel."""
    if not _is_matrix_product(chip, step):
        return []
    terms, lines, columns = target_of(step).shape
    patch, patches = _patch(chip, step), _patches_in_panel(chip)
    if terms < _LEAST_TERMS or not patch or 2 * lines <= patch[1] * patches:
        return []
    return [
        Panels(
            step,
            patch[1],
            (term, top, left),
            (min(patch[0], terms - term), height, width),
            down,
            across,
        )
        for term in range(0, terms, patch[0])
        for top, height, down in _runs(lines, patch[1] * patches)
        for left, width, across in _runs(columns, patch[2])
    ]


def _runs(extent: int, size: int) -> list[tuple[int, int, int]]:
    """An extent as parts of one size and a rest, each with its start, its size and its count."""
    count, rest = divmod(extent, size)
    return [run for run in ((0, size, count), (extent - rest, rest, 1)) if run[1] and run[2]]


def _is_matrix_product(chip: Chip, step: Step) -> bool:
    """Whether a step adds up, along z, one operand that x does not move and one that y does not."""
    target, views = target_of(step), views_among(step.operands)
    if len(views) != 3 or len(step.operands) != 3:
        return False
    left, right, sums = views
    is_plain = chained_alus(chip, step.operation) == 1 and not is_product(step)
    stays = not (target.strides[0] or left.strides[2] or right.strides[1])
    is_apart = target.buffer not in (left.buffer, right.buffer)
    return is_plain and stays and is_apart and sums == target and all(target.strides[1:])


def _patches_in_panel(chip: Chip) -> int:
    """As many as can start together. Each takes two ways through the SXM, and the panel two."""
    parameters = chip.parameters
    ways = 2 * min(parameters.sxm_units.value, parameters.streams.value // QUAD)
    return max(1, min((ways - 2) // 2, parameters.vxm_alus.value))


def _patch(chip: Chip, step: Step) -> Triple | None:
    """The patch that covers the sums in the fewest turns, of those whose operands the SXM holds."""
    whole, rows = target_of(step).shape, held_rows(chip)
    room, most = rows * chip.lanes, chip.parameters.sxm_vectors.value
    # With fewer lines than rows, the right factor's quads would be busy in every cycle.
    least = math.ceil(whole[2] / chip.lanes)
    widths = (math.ceil(whole[2] / strips) for strips in range(least, 2 * least + 1))
    shapes = [(whole[0], min(whole[1], room // width), width) for width in widths]
    patch = min(shapes, key=lambda shape: box_count(whole, shape))
    left, right, sums = views_among(step.operands)
    line = along(patch, 0, 1)
    if any(most_rows(line, view.strides, chip.lanes) > most for view in (right, sums)):
        return None
    while most_rows(patch, left.strides, chip.lanes) > most:
        if patch[0] < 2 * _LEAST_TERMS:
            return None
        patch = along(patch, 0, math.ceil(patch[0] / 2))
    return patch


def _batches(chip: Chip, right: View, patch: Triple) -> Iterator[tuple[int, int]]:
    """The first term and the length of each part of the right factor that the SXM collects.

    A part comes in while the last is used, so each may be somewhat longer than the last.
    """
    rows = most_rows(along(patch, 0, 1), right.strides, chip.lanes)
    term, terms, most = 0, _FIRST_TERMS, chip.parameters.sxm_vectors.value // rows
    while term < patch[0]:
        terms = min(terms, most, patch[0] - term)
        yield term, terms
        term, terms = term + terms, math.ceil(1.5 * terms)


def schedule_panels(scheduler: Scheduler, panels: Panels) -> None:
    """Schedule the body of a loop of panels. Its patches take the two SXMs in turn."""
    chip, bundle = scheduler.chip, scheduler.bundle()
    bundle.reuses = True
    step, lines, start, shape, down, across = panels
    left, right, sums = views_among(step.operands)
    height, width = shape[1] if down > 1 else 0, shape[2] if across > 1 else 0
    first_patch = along(shape, 1, min(shape[1], lines))

    def window(view: View, start: Triple, shape: Triple) -> Window:
        slide, sidestep = height * view.strides[1], width * view.strides[2]
        return Window(part_of(view, start, shape), slide, down, sidestep, across)

    def packed(shape: Triple) -> Window:
        """How a patch's sums lie in the lanes of its ALU."""
        return Window(View(sums.buffer, 0, shape, (0, shape[2], 1)))

    rows = packed(first_patch).count(chip.lanes)
    pitch = max(rows, chip.vxm_cycles)
    length = rows + pitch * (shape[0] - 1)
    shared = []
    for term, terms in _batches(chip, right, first_patch):
        batch, cycle = along(first_patch, 0, terms), term * pitch
        source = window(right, along(start, 0, start[0] + term), batch)
        shuffle, count = (
            Rearrangement(source, packed(batch), 0, pitch),
            min(terms * pitch, length - cycle),
        )
        shared.append(bundle.shuffled_in(shuffle, count, 0, cycle, EAST))
    bundle.take_turns_before(0)
    sources = (0,), tuple(range(2, 2 + len(shared))), (1,)
    for number, ((_, line, _), patch) in enumerate(boxes(shape, first_patch)):
        corner, side = along(start, 1, start[1] + line), EAST if number % 2 else WEST
        totals, held = window(sums, corner, patch), packed(patch)
        count = held.count(chip.lanes)
        end = length - count + chip.vxm_cycles
        result = bundle.shuffled_out(Rearrangement(held, totals), count, 0, end, side)
        factor = Rearrangement(window(left, corner, patch), held, 0, pitch)
        inputs = (
            bundle.shuffled_in(factor, length, 0, 0, side),
            bundle.shuffled_in(Rearrangement(totals, held), count, 0, 0, side),
            *shared,
        )
        detail = Calculation(
            step, corner, held, sources, 0, pitch, (0, height, 0), (0, 0, width), across
        )
        bundle.instructions.append(calculation(bundle, detail, 0, length, inputs, (result,)))
    if step.place and step.place.slide:
        bundle.indices.append(step.place.slide[1])
    scheduler.place([bundle])
    scheduler.end_step()
