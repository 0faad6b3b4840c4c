"""The values of Fourier transforms: by the cores' own steps, or by SciPy."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.host.share import Share
from emu.plan.fourier import Transform
from emu.plan.steps import Buffer, Immediate, Step, View
from emu.program import Fourier, LibraryFourier, Variable
from emu.ranks.boxes import Box, Piece, fetch, fill
from precision.kernel.block import Block
from precision.kernel.graph import HERE, Triple, triple
from precision.kernel.lanes import LANES, LaneProgram, LaneStep, Strided

Values = NDArray[Any]

_PANEL_POINTS = 1 << 15  # A panel stays in the cache from its loading to its transform.
_LEAST_PENCILS = 16


def transform(share: Share, statement: Fourier, blocks: Sequence[Block], key: int) -> None:
    region = share.ranks.region(statement.writes[0].grid)
    length, height, width = region.whole
    plan, format = Transform(length, statement.power, statement.arithmetic), blocks[0].dtype
    sizes = (*[length] * 4, plan.table_size)
    buffers = [Buffer(str(n), plan.arithmetic.format, (1, 1, size)) for n, size in enumerate(sizes)]
    steps, result = plan.steps(buffers[:2], buffers[2:4], buffers[4], 1)
    homes: dict[Buffer | Immediate, int] = {each: n * length for n, each in enumerate(buffers)}
    constants = list({x: x for step in steps for x in step.operands if isinstance(x, Immediate)})
    homes |= {each: sum(sizes) + n for n, each in enumerate(constants)}

    memory = np.zeros((sum(sizes) + len(constants), LANES), format)
    memory[4 * length :].T[:] = [*blocks[2].values.flat, *(each.value for each in constants)]
    program = LaneProgram([_in_lanes(step, homes) for step in steps], memory, key, height * width)
    rows, columns = np.indices(region.shape[1:]).reshape(2, -1)
    for start in range(0, len(rows), LANES):
        y, x = rows[start : start + LANES], columns[start : start + LANES]
        program.positions[: len(y)] = (region.origin[1] + y) * width + region.origin[2] + x
        for buffer, block in zip(buffers, blocks[:2], strict=False):
            memory[homes[buffer] :][:length, : len(y)] = block.values[:, y, x]
        program.run()
        for buffer, block in zip(result, blocks[3:], strict=True):
            block.values[:, y, x] = memory[homes[buffer] :][:length, : len(y)]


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
) -> None:
    """One axis after another, on panels of whole pencils. Between them, values are interleaved."""
    from scipy import fft

    reads, writes, axes = statement.reads, statement.writes, list(statement.axes)
    sources = list(map(share.source, reads, blocks))
    targets = list(map(share.target, writes, blocks[len(reads) :]))
    spectrum = writes[0] if len(writes) == 2 else reads[0]
    if len(writes) == 2:
        axes.reverse()
    whole = fft.ifft if statement.inverse else fft.fft
    functions = [partial(whole, overwrite_x=True)] * len(axes)
    if len(reads) == 1:
        functions[0] = partial(fft.rfft)
    if len(writes) == 1:
        functions[-1] = partial(fft.irfft, n=writes[0].grid[axes[-1]])
    between = _interleaved(share, spectrum) if len(axes) > 1 else None
    for number, (axis, function) in enumerate(zip(axes, functions, strict=True)):
        is_last = number == len(axes) - 1
        source = between if between and number else None
        _by_panels(
            share,
            partial(function, axis=axis, norm=statement.norm),
            axis,
            (spectrum if source else reads[0]).grid,
            [share.offered(spectrum, source)] if source else sources,
            targets if is_last or not between else [between],
        )


def _interleaved(share: Share, like: Variable) -> Piece:
    region = share.ranks.region(like.grid)
    return Piece(region.origin, np.empty(region.shape, np.result_type(like.format.carrier, 1j)))


def _by_panels(
    share: Share,
    function: Callable[[Values], Values],
    axis: int,
    grid: Triple,
    sources: Sequence[Piece],
    targets: Sequence[Piece],
) -> None:
    """Two pieces are the parts of complex values."""
    for box in share.panels(grid, _panel_shape(grid, axis)):
        values, *imaginary = (fetch(share.world, each, box) for each in sources)
        if imaginary:
            real, values = values, np.empty(box.shape, np.result_type(values, 1j))
            values.real, values.imag = real, imaginary[0]
        values = values if box == Box() else function(values)
        parts = (values.real, values.imag) if len(targets) == 2 else (values,)
        for target, part in zip(targets, parts, strict=True):
            fill(share.world, target, Piece(box.origin, part))


def _panel_shape(grid: Triple, axis: int) -> Triple:
    shape, pencils = list(grid), max(_LEAST_PENCILS, _PANEL_POINTS // grid[axis])
    for other in (each for each in (2, 1, 0) if each != axis):
        shape[other] = min(grid[other], pencils)
        pencils = math.ceil(pencils / shape[other])
    return triple(shape)
