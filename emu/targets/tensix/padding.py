"""Moves rows that are shorter than a word as whole words, so no RISC-V core copies each value."""

import math
from collections.abc import Sequence
from dataclasses import replace

from emu.machines.schema import TensixParameters
from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Immediate, Step, View, along, target_of
from emu.targets.rounds.program import views_among
from emu.targets.tensix.costs import is_scattered, work_cost
from emu.targets.tensix.dataflow import with_views
from emu.targets.tensix.instructions import (
    Compaction,
    Merge,
    cell_bytes,
    shape_of,
    sliced,
)


def padded(params: TensixParameters, steps: Sequence[AnyStep]) -> list[AnyStep]:
    return [part for step in steps for part in _padded_step(params, step)]


def _padded_step(params: TensixParameters, step: AnyStep) -> list[AnyStep]:
    """A step, or else the faster steps that move its rows padded."""
    if isinstance(step, Loop):
        return [Loop(step.count, tuple(padded(params, step.body)))]
    if type(step) is not Step or step.operation is not None:
        return [step]
    target, views = target_of(step), views_among((step.target, *step.operands))
    lanes = int(params.unpack_word_bytes.value / min(cell_bytes(view.buffer) for view in views))
    if target.shape[2] >= lanes or not any(is_scattered(params, view) for view in views):
        return [step]
    if target.size * params.scalar_cycles.value < 2 * params.tile_start_cycles.value:
        return [step]
    # Padded rows that would overlap in the target are merged in turns.
    turns = 1 if target.is_packed else math.ceil(lanes / max(1, abs(target.strides[1])))
    parts = (_every_nth_row(step, first, turns) for first in range(min(turns, target.shape[1])))
    steps = [piece for part in parts for piece in _pieces(part, lanes, target.is_packed)]
    return min([step], steps, key=lambda choice: work_cost(params, choice).cycles)


def _every_nth_row(step: Step, first: int, turns: int) -> AnyStep:
    count = math.ceil((target_of(step).shape[1] - first) / turns)
    return with_views(step, lambda view: view.layers(1, first, 1).strided(1, turns, count))


def _pieces(step: AnyStep, lanes: int, is_packed: bool) -> list[AnyStep]:
    """A padded move, and a plain one of the last rows, which have nothing after them to cover."""
    depth, height, width = shape = shape_of(step)
    axis, layer = (0, height * width) if depth > 1 else (1, width)
    body = shape[axis] - math.ceil((lanes - width) / layer)
    main = _widened(sliced(step, axis, 0, body), lanes, is_packed) if body > 0 else None
    return [main, sliced(step, axis, body, shape[axis] - body)] if main else [step]


def _widened(step: AnyStep, lanes: int, is_packed: bool) -> Step | None:
    """A move with rows of `lanes` values, if its views allow that.

    Only if the whole move's target `is_packed` do later rows cover what a pad overwrites.
    """
    assert isinstance(step, Step)
    narrow, (given,) = target_of(step), step.operands
    target = _padded_view(narrow, lanes)
    source = _padded_view(given, lanes) if isinstance(given, View) else given
    if target is None or not isinstance(source, View | Immediate):
        return None
    if is_packed:
        is_apart = isinstance(source, View) and source.buffer != target.buffer
        return Compaction(None, target, (source,)) if is_apart else None
    pitches = sorted(zip(map(abs, narrow.strides[:2]), narrow.shape, strict=False))
    if any(pitch < lanes for pitch, count in pitches if count > 1):
        return None
    return Merge(None, target, (source, target), lanes=narrow.shape[2])


def _padded_view(view: View, lanes: int) -> View | None:
    if view.index or (view.shape[2] > 1 and view.strides[2] != 1):
        return None
    wide = replace(view, shape=along(view.shape, 2, lanes), strides=along(view.strides, 2, 1))
    return wide if wide.ends[1] < view.buffer.size else None
