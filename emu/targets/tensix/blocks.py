"""Cuts elementwise work into blocks, so that what its steps hand on needs little SRAM.

The steps take turns on a few layers each. A step that reads ahead of an earlier step's writes, or
overwrites what that step has yet to read, lags behind it. Nothing is computed twice.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from emu.plan.steps import AnyStep, Buffer, View, counted_steps, packed
from emu.targets.rounds.program import element_bytes
from emu.targets.tensix.dataflow import is_elementwise, is_whole, live_after, rehoused
from emu.targets.tensix.instructions import (
    Blocks,
    Chain,
    CircularBuffer,
    corner_of,
    in_memory,
    shape_of,
)
from emu.targets.tensix.spills import Homes


class _Access(NamedTuple):
    view: View
    writes: bool


def blocked(
    steps: Sequence[AnyStep], shared: frozenset[Buffer], homes: Homes, room: int
) -> list[AnyStep]:
    """Block each run of steps whose scratch is too large for SRAM, if blocks fit `room` bytes."""
    runs = [(is_regular, list(run)) for is_regular, run in groupby(steps, _is_regular)]
    lives, result = live_after([run for _, run in runs], shared), list[AnyStep]()
    for (is_regular, run), live in zip(runs, lives, strict=True):
        passing = set(filter(homes.is_in_dram, _own_scratch(run))) - live if is_regular else set()
        result += _in_blocks(run, passing, homes, room) if passing else run
    return result


def _in_blocks(run: list[AnyStep], passing: set[Buffer], homes: Homes, room: int) -> list[AnyStep]:
    """Block the steps from the first to the last that uses `passing`, on the outermost axis."""
    users = [
        number
        for number, step in enumerate(run)
        if any(view.buffer in passing for view, _ in _accesses(step))
    ]
    start, stop = users[0], users[-1] + 1
    for axis in range(3):
        if blocks := _along(axis, run[start:stop], passing, homes, room):
            return [*run[:start], blocks, *run[stop:]]
    return run


def _accesses(step: AnyStep) -> Iterator[_Access]:
    for part, _ in counted_steps([step]):
        yield from (_Access(view, False) for view in in_memory(part.operands))
        yield from (_Access(view, True) for view in in_memory((part.target,)))


def _is_regular(step: AnyStep) -> bool:
    """Whether a step is elementwise, on several points of boxes that lie as their buffers do."""
    if not (isinstance(step, Chain) or is_elementwise(step)) or math.prod(shape_of(step)) == 1:
        return False
    return all(_is_box(view) for view, _ in _accesses(step))


def _is_box(view: View) -> bool:
    shape = view.buffer.shape
    axes = zip(view.strides, packed(shape), corner_of(view), view.shape, shape, strict=True)
    return view.index is None and all(
        stride == 0 or (stride == natural and first + count <= extent)
        for stride, natural, first, count, extent in axes
    )


def _own_scratch(run: Sequence[AnyStep]) -> list[Buffer]:
    """The scratch that a run fills before it reads it."""
    firsts: dict[Buffer, _Access] = {}
    for access in (access for step in run for access in _accesses(step)):
        firsts.setdefault(access.view.buffer, access)
    filled = (view.buffer for view, writes in firsts.values() if writes and is_whole(view))
    return [buffer for buffer in filled if buffer.argument is None]


def _along(
    axis: int, run: Sequence[AnyStep], passing: set[Buffer], homes: Homes, room: int
) -> Blocks | None:
    """The longest blocks along `axis` that fit, with a window on each array that is in DRAM."""
    accesses = [list(_accesses(step)) for step in run]
    every = [access for own in accesses for access in own]
    written = {view.buffer for view, writes in every if writes}
    if any(not view.strides[axis] and view.buffer in written for view, _ in every):
        return None
    lags, spans = _skew(axis, accesses)
    sizes = {
        buffer: buffer.size // buffer.shape[axis] * element_bytes(buffer.format)
        for buffer in spans
        if homes.is_in_dram(buffer)
    }
    overlaps = sum(size * spans[buffer] for buffer, size in sizes.items())
    layers = int((room - overlaps) // sum(sizes.values()))
    if layers < 1:
        return None
    circular = {buffer: _circular(buffer, axis, layers + spans[buffer]) for buffer in passing}
    return Blocks(1, tuple(rehoused(step, circular) for step in run), axis, layers, tuple(lags))


def _skew(axis: int, accesses: Sequence[Sequence[_Access]]) -> tuple[list[int], dict[Buffer, int]]:
    """Each step's least lag, and by buffer the layers between its first and last access in a turn.

    An access's delay is its step's lag, less the layer at which its view starts. Of two accesses
    to a buffer of which one writes, the later must not have the shorter delay.
    """
    lags, delays, write_delays = [], dict[Buffer, list[int]](), dict[Buffer, list[int]]()
    for own in accesses:
        starts = [(view.buffer, corner_of(view)[axis], writes) for view, writes in own]
        lag = 0
        for buffer, start, writes in starts:
            earlier = (delays if writes else write_delays).get(buffer, ())
            lag = max([lag, *(delay + start for delay in earlier)])
        for buffer, start, writes in starts:
            delays.setdefault(buffer, []).append(lag - start)
            if writes:
                write_delays.setdefault(buffer, []).append(lag - start)
        lags.append(lag)
    return lags, {buffer: max(own) - min(own) for buffer, own in delays.items()}


def _circular(buffer: Buffer, axis: int, layers: int) -> CircularBuffer:
    held = min(layers, buffer.shape[axis])
    return CircularBuffer(
        buffer.name, buffer.format, buffer.shape, buffer.start, is_near=True, axis=axis, layers=held
    )
