"""Products that are left to BLAS: on one thread, and in panels that do not depend on the ranks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split
from emu.targets.host.boxes import Box, Subarray, fetch, redistribute
from emu.targets.host.share import Share

_PANEL = 1024  # Rows, columns and terms of one call.
_TALL_PANEL = 4096  # The terms of one call, where the left factor is transposed.

Span = tuple[int, int]  # A start and a count.


class _Task(NamedTuple):
    rows: Span
    columns: Span
    terms: Span


_NO_TASK = _Task((0, 0), (0, 0), (0, 0))


def multiply(
    share: Share, factors: tuple[Subarray, Subarray], target: Subarray, sizes: tuple[int, int, int]
) -> None:
    """Multiply `factors` into `target`. `sizes` counts the rows, the terms and the columns."""
    with _one_thread():
        for box in share.panels((1, sizes[0], sizes[2]), (1, _PANEL, _PANEL)):
            box, total = box.along(0, 0, 1), None
            for span in _spans(sizes[1], _PANEL):
                left = _panel(share, factors[0], box.along(2, *span), target)
                right = _panel(share, factors[1], box.along(1, *span), target)
                if 1 in (*left.shape, *right.shape):  # With a vector, BLAS goes by the strides.
                    left, right = map(np.ascontiguousarray, (left, right))
                term = left @ right
                total = term if total is None else np.add(total, term, out=total)
            assert total is not None
            redistribute(share.world, target, Subarray(box.origin, total[None]))


def multiply_transposed(
    share: Share, left: Subarray, right: Subarray, target: Subarray, sizes: tuple[int, int, int]
) -> None:
    """Compute `left.T @ right`, and only one triangle of it if the factors are the same.

    The factors are tall, so the ranks share out the terms too. Rank 0 adds their products up.
    """
    world, terms = share.world, _spans(sizes[1], _TALL_PANEL)
    pairs = product(_spans(sizes[0], _PANEL), _spans(sizes[2], _PANEL))
    tasks = [_Task(a, b, span) for a, b in pairs if a <= b or left is not right for span in terms]
    total = np.zeros((0, 0))
    with _one_thread():
        for start in range(0, len(tasks), world.size):
            batch = tasks[start : start + world.size]
            own = batch[world.rank] if world.rank < len(batch) else _NO_TASK
            partials = world.gather(_transposed_term(share, left, right, target, own))
            for number, (rows, columns, span) in enumerate(batch):
                if world.rank == 0:
                    term = partials[number]
                    total = np.add(total, term, out=total) if span[0] else term
                if span == terms[-1]:
                    result = Subarray((0, rows[0], columns[0]), total[None])
                    redistribute(world, target, result)
                    if left is right and rows != columns:
                        redistribute(world, target, result.transposed((0, 2, 1)))


def _transposed_term(
    share: Share, left: Subarray, right: Subarray, target: Subarray, task: _Task
) -> Any:
    """The product of one task. Every rank joins both fetches, even if it wants nothing of one."""

    def panel(source: Subarray, columns: Span) -> NDArray[Any]:
        box = Box((0, task.terms[0], columns[0]), (1, task.terms[1], columns[1]))
        return _panel(share, source, box, target)

    is_square = left is right and task.rows == task.columns
    first, second = panel(left, task.rows), panel(right, (0, 0) if is_square else task.columns)
    return first.T @ (first if is_square else second)  # Given one array twice, NumPy calls syrk.


def _spans(extent: int, most: int) -> list[Span]:
    split = Split(extent, math.ceil(extent / most))
    return [(split.start(part), split.size(part)) for part in range(split.parts)]


def _panel(share: Share, source: Subarray, wanted: Box, like: Subarray) -> NDArray[Any]:
    values = fetch(share.world, source, wanted).reshape(wanted.shape[1:])
    return values.astype(like.values.dtype, copy=False)


@contextmanager
def _one_thread() -> Iterator[None]:
    with _controller().limit(limits=1), np.errstate(all="ignore"):
        yield


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
