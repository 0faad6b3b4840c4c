"""Moves rows that are shorter than a word as whole words, so no RISC-V core copies each value."""

import math
from dataclasses import replace

from emu.machines.schema import TensixParameters
from emu.plan.steps import AnyStep, Immediate, Step, View, along
from emu.targets.rounds.program import element_bytes, views_among
from emu.targets.tensix.costs import is_scattered, work_cost
from emu.targets.tensix.instructions import Compaction, Merge, sliced, target_of


def padded(params: TensixParameters, step: AnyStep) -> list[AnyStep]:
    """A step, or else the faster steps that move its rows padded.

    The last rows have nothing after them to take their padding, and go as they did.
    """
    if type(step) is not Step or step.operation is not None:
        return [step]
    target, views = target_of(step), views_among((step.target, *step.operands))
    lanes = int(params.unpack_word_bytes.value / element_bytes(target.buffer.format))
    depth, height, width = target.shape
    if width >= lanes or not any(is_scattered(params, view) for view in views):
        return [step]
    axis, layer = (0, height * width) if depth > 1 else (1, width)
    body = target.shape[axis] - math.ceil((lanes - width) / layer)
    main = _widened(sliced(step, axis, 0, body), lanes) if body > 0 else None
    if main is None:
        return [step]
    steps = [main, sliced(step, axis, body, target.shape[axis] - body)]
    return min([step], steps, key=lambda choice: work_cost(params, choice).cycles)


def _widened(step: AnyStep, lanes: int) -> Step | None:
    """A move with rows of `lanes` values, if its views allow that."""
    assert isinstance(step, Step)
    narrow, (given,) = target_of(step), step.operands
    target = _padded_view(narrow, lanes)
    source = _padded_view(given, lanes) if isinstance(given, View) else given
    if target is None or not isinstance(source, View | Immediate):
        return None
    if narrow.is_packed:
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
