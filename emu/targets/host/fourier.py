"""The values of Fourier transforms: by the cores' own steps, or by SciPy."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Fourier, LibraryFourier
from emu.ir.variable import Variable
from emu.plan.fourier import Transform
from emu.plan.steps import Buffer, Immediate, Step, View
from emu.targets.host.boxes import Box, Piece, fetch, fill
from emu.targets.host.share import Share
from precision.kernel.block import Block
from precision.kernel.graph import HERE, Triple, triple
from precision.kernel.lanes import LANES, LaneProgram, LaneStep, Strided
from precision.simd import complex_parts

Values = NDArray[Any]

_PANEL_POINTS = 1 << 18  # A panel stays in the last cache from its loading to its storing.
_LEAST_PENCILS = 64  # Side by side, so that whole cache lines are used.


def transform(share: Share, statement: Fourier, blocks: Sequence[Block], key: int) -> None:
    region = share.ranks.region(statement.writes[0].grid)
    length, height, width = region.whole
    plan, format = (
        Transform(length, statement.power, statement.arithmetic),
        statement.reads[0].format,
    )
    parts, first_result = 2 * plan.words, 3 * plan.words
    sizes = [length] * 2 * parts + [plan.table_size] * plan.words
    buffers = [Buffer(str(n), format, (1, 1, size)) for n, size in enumerate(sizes)]
    tables = buffers[2 * parts :]
    steps, result = plan.steps(buffers[:parts], buffers[parts : 2 * parts], tables, 1)
    homes, size = _homes(buffers, steps)
    memory = np.zeros((size, LANES), format.carrier)
    for table, block in zip(tables, blocks[parts:first_result], strict=True):
        memory[homes[table] :][: table.size] = block.values.reshape(-1, 1)
    for constant in (each for each in homes if isinstance(each, Immediate)):
        memory[homes[constant]] = constant.value
    program = LaneProgram([_in_lanes(step, homes) for step in steps], memory, key, height * width)
    rows, columns = np.indices(region.shape[1:]).reshape(2, -1)
    for start in range(0, len(rows), LANES):
        y, x = rows[start : start + LANES], columns[start : start + LANES]
        program.positions[: len(y)] = (region.origin[1] + y) * width + region.origin[2] + x
        for buffer, block in zip(buffers, blocks[:parts], strict=False):
            memory[homes[buffer] :][:length, : len(y)] = block.values[:, y, x]
        program.run()
        for buffer, block in zip(result, blocks[first_result:], strict=True):
            block.values[:, y, x] = memory[homes[buffer] :][:length, : len(y)]


def _homes(buffers: list[Buffer], steps: list[Step]) -> tuple[dict[Buffer | Immediate, int], int]:
    """Where those buffers and whatever else the steps use lie in one memory, and its size."""
    operands = (each for step in steps for each in (step.target, *step.operands))
    used = (
        x.buffer if isinstance(x, View) else x for x in operands if isinstance(x, View | Immediate)
    )
    homes: dict[Buffer | Immediate, int] = {}
    size = 0
    for each in dict.fromkeys([*buffers, *used]):
        homes[each] = size
        size += each.size if isinstance(each, Buffer) else 1
    return homes, size


def _in_lanes(step: Step, homes: dict[Buffer | Immediate, int]) -> LaneStep:
    def strided(operand: object) -> Strided:
        if isinstance(operand, Immediate):
            return Strided(homes[operand], HERE)
        assert isinstance(operand, View)
        return Strided(homes[operand.buffer] + operand.offset, operand.strides)

    assert isinstance(step.target, View)
    views = [strided(each) for each in (step.target, *step.operands)]
    return LaneStep(step.operation, step.target.shape, views)


def transform_by_library(
    share: Share, statement: LibraryFourier, blocks: Sequence[Block], key: int
) -> bool:
    """In passes over panels of whole pencils or planes. Between passes, values are interleaved."""
    from scipy import fft

    reads, writes = statement.reads, statement.writes
    sources = list(map(share.source, reads, blocks))
    targets = list(map(share.target, writes, blocks[len(reads) :]))
    spectrum = writes[0] if len(writes) == 2 else reads[0]
    passes = _passes(spectrum.grid, statement.axes)[:: -1 if len(writes) == 2 else 1]
    whole = fft.ifftn if statement.inverse else fft.fftn
    functions = [partial(whole, overwrite_x=True)] * len(passes)
    if len(reads) == 1:
        functions[0] = partial(fft.rfftn)
    if len(writes) == 1:
        functions[-1] = partial(fft.irfftn, s=[writes[0].grid[axis] for axis in passes[-1]])
    between = _interleaved(share, spectrum) if len(passes) > 1 else None
    for number, (axes, function) in enumerate(zip(passes, functions, strict=True)):
        is_last = number == len(passes) - 1
        source = between if between and number else None
        is_finite = _by_panels(
            share,
            partial(function, axes=axes, norm=statement.norm),
            axes,
            (spectrum if source else reads[0]).grid,
            [share.offered(spectrum, source)] if source else sources,
            targets if is_last or not between else [between],
        )
    return is_finite


def _passes(grid: Triple, axes: Sequence[int]) -> list[Sequence[int]]:
    """The last axes share a pass, as far as they fit a panel."""
    fitting = (n for n in range(len(axes)) if math.prod(grid[a] for a in axes[n:]) <= _PANEL_POINTS)
    first = next(fitting, len(axes) - 1)
    return [*([axis] for axis in axes[:first]), axes[first:]]


def _interleaved(share: Share, like: Variable) -> Piece:
    """It is padded, or a pencil's points would all fall in the same cache sets."""
    region = share.ranks.region(like.grid)
    depth, height, width = region.shape
    padded = depth, height | 1, width if width < 64 else -(-width // 8) * 8 | 8
    values = np.empty(padded, np.result_type(like.format.carrier, 1j))
    return Piece(region.origin, values[:, :height, :width])


def _by_panels(
    share: Share,
    function: Callable[[Values], Values],
    axes: Sequence[int],
    grid: Triple,
    sources: Sequence[Piece],
    targets: Sequence[Piece],
) -> bool:
    """Two pieces are the parts of complex values. One rank transforms them in their target.

    It returns True if it has seen that the results are finite.
    """
    is_alone = share.world.size == 1
    is_finite = is_alone and len(targets) == 2
    for box in share.panels(grid, _panel_shape(grid, axes)):
        values, *imaginary = (fetch(share.world, each, box) for each in sources)
        if imaginary:
            real, kind = values, np.result_type(values, 1j)
            in_place = is_alone and np.iscomplexobj(targets[0].values)
            values = targets[0].within(box).values if in_place else np.empty(box.shape, kind)
            complex_parts.join(real, imaginary[0], values)
        values = values if box == Box() else function(values)
        if is_alone and len(targets) == 2:
            places = (each.within(Box(box.origin, triple(values.shape))).values for each in targets)
            is_finite &= complex_parts.part(values, *places)
            continue
        parts = (values.real, values.imag) if len(targets) == 2 else (values,)
        for target, part in zip(targets, parts, strict=True):
            fill(share.world, target, Piece(box.origin, part))
    return is_finite


def _panel_shape(grid: Triple, axes: Sequence[int]) -> Triple:
    least = 1 if 2 in axes else _LEAST_PENCILS
    shape, pencils = list(grid), max(least, _PANEL_POINTS // math.prod(grid[a] for a in axes))
    for other in (each for each in (2, 1, 0) if each not in axes):
        shape[other] = min(grid[other], pencils)
        pencils = math.ceil(pencils / shape[other])
    return triple(shape)
