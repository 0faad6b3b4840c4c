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
from emu.targets.host.boxes import Box, Subarray, fetch, redistribute
from emu.targets.host.share import Share
from precision.kernel.block import Block
from precision.kernel.graph import HERE, Triple, triple
from precision.kernel.lanes import LANES, LaneProgram, LaneStep, Strided
from precision.simd import complex_parts

Values = NDArray[Any]
Addresses = dict[Buffer | Immediate, int]

_PANEL_POINTS = 1 << 18  # A panel stays in the last-level cache from its load to its store.
_LEAST_PENCILS = 64  # Side by side, so that whole cache lines are used.


def transform(share: Share, statement: Fourier, blocks: Sequence[Block], key: int) -> None:
    region = share.ranks.region(statement.writes[0].grid)
    length, height, width = region.whole
    plan = Transform(length, statement.power, statement.arithmetic)
    format = statement.reads[0].format
    parts, first_result = 2 * plan.words, 3 * plan.words
    sizes = [length] * 2 * parts + [plan.table_size] * plan.words
    buffers = [Buffer(str(n), format, (1, 1, size)) for n, size in enumerate(sizes)]
    tables = buffers[2 * parts :]
    steps, result = plan.steps(buffers[:parts], buffers[parts : 2 * parts], tables, 1)
    addresses, size = _allocate(buffers, steps)
    memory = np.zeros((size, LANES), format.carrier)
    for table, block in zip(tables, blocks[parts:first_result], strict=True):
        memory[addresses[table] :][: table.size] = block.values.reshape(-1, 1)
    for operand, address in addresses.items():
        if isinstance(operand, Immediate):
            memory[address] = operand.value
    lane_steps = [_lane_step(step, addresses) for step in steps]
    program = LaneProgram(lane_steps, memory, key, height * width)
    rows, columns = np.indices(region.shape[1:]).reshape(2, -1)
    for start in range(0, len(rows), LANES):
        y, x = rows[start : start + LANES], columns[start : start + LANES]
        program.positions[: len(y)] = (region.origin[1] + y) * width + region.origin[2] + x
        for buffer, block in zip(buffers, blocks[:parts], strict=False):
            memory[addresses[buffer] :][:length, : len(y)] = block.values[:, y, x]
        program.run()
        for buffer, block in zip(result, blocks[first_result:], strict=True):
            block.values[:, y, x] = memory[addresses[buffer] :][:length, : len(y)]


def _allocate(buffers: list[Buffer], steps: list[Step]) -> tuple[Addresses, int]:
    """Lay out `buffers` and all else that `steps` use in one memory. Also return its size."""
    operands = (operand for step in steps for operand in (step.target, *step.operands))
    used = [operand.buffer if isinstance(operand, View) else operand for operand in operands]
    addresses: Addresses = {}
    size = 0
    for item in [*buffers, *used]:
        if isinstance(item, Buffer | Immediate) and item not in addresses:
            addresses[item] = size
            size += item.size if isinstance(item, Buffer) else 1
    return addresses, size


def _lane_step(step: Step, addresses: Addresses) -> LaneStep:
    def strided(operand: object) -> Strided:
        if isinstance(operand, Immediate):
            return Strided(addresses[operand], HERE)
        assert isinstance(operand, View)
        return Strided(addresses[operand.buffer] + operand.offset, operand.strides)

    assert isinstance(step.target, View)
    views = [strided(operand) for operand in (step.target, *step.operands)]
    return LaneStep(step.operation, step.target.shape, views)


def transform_by_library(
    share: Share, statement: LibraryFourier, blocks: Sequence[Block], key: int
) -> bool:
    """Transform with SciPy, in panels of whole pencils or planes. True if known to be finite."""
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
    # Between passes, the real and imaginary parts are interleaved.
    between = _interleaved(share, spectrum) if len(passes) > 1 else None
    for number, (axes, function) in enumerate(zip(passes, functions, strict=True)):
        is_last = number == len(passes) - 1
        source = between if between and number else None
        is_finite = _by_panels(
            share,
            partial(function, axes=axes, norm=statement.norm),
            axes,
            (spectrum if source else reads[0]).grid,
            [share.first_copy(spectrum, source)] if source else sources,
            targets if is_last or not between else [between],
        )
    return is_finite


def _passes(grid: Triple, axes: Sequence[int]) -> list[Sequence[int]]:
    """The axes of each pass. The last axes share a pass, as far as they fit a panel."""
    fitting = (n for n in range(len(axes)) if math.prod(grid[a] for a in axes[n:]) <= _PANEL_POINTS)
    first = next(fitting, len(axes) - 1)
    return [*([axis] for axis in axes[:first]), axes[first:]]


def _interleaved(share: Share, like: Variable) -> Subarray:
    """A complex scratch array, padded so that a pencil's points fall in different cache sets."""
    region = share.ranks.region(like.grid)
    depth, height, width = region.shape
    padded = depth, height | 1, width if width < 64 else -(-width // 8) * 8 | 8
    values = np.empty(padded, np.result_type(like.format.carrier, 1j))
    return Subarray(region.origin, values[:, :height, :width])


def _by_panels(
    share: Share,
    function: Callable[[Values], Values],
    axes: Sequence[int],
    grid: Triple,
    sources: Sequence[Subarray],
    targets: Sequence[Subarray],
) -> bool:
    """Apply `function` panel by panel. Return True if the results were seen to be finite.

    Two subarrays are real and imaginary parts. A single rank transforms them in their target.
    """
    is_serial = share.world.size == 1
    is_finite = is_serial and len(targets) == 2
    for box in share.panels(grid, _panel_shape(grid, axes)):
        values, *imaginary = (fetch(share.world, source, box) for source in sources)
        if imaginary:
            real, kind = values, np.result_type(values, 1j)
            in_place = is_serial and np.iscomplexobj(targets[0].values)
            values = targets[0].within(box).values if in_place else np.empty(box.shape, kind)
            complex_parts.join(real, imaginary[0], values)
        values = values if box == Box() else function(values)
        if is_serial and len(targets) == 2:
            result = Box(box.origin, triple(values.shape))
            views = (target.within(result).values for target in targets)
            is_finite &= complex_parts.part(values, *views)
            continue
        parts = (values.real, values.imag) if len(targets) == 2 else (values,)
        for target, part in zip(targets, parts, strict=True):
            redistribute(share.world, target, Subarray(box.origin, part))
    return is_finite


def _panel_shape(grid: Triple, axes: Sequence[int]) -> Triple:
    least = 1 if 2 in axes else _LEAST_PENCILS
    shape, pencils = list(grid), max(least, _PANEL_POINTS // math.prod(grid[a] for a in axes))
    for other in (axis for axis in (2, 1, 0) if axis not in axes):
        shape[other] = min(grid[other], pencils)
        pencils = math.ceil(pencils / shape[other])
    return triple(shape)
