"""Sums, running sums and matrix products, with every step rounded.

As in NumPy, a sum along the last axis goes pairwise, and one along another from first to last.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from precision.profiling.arrays.elementwise import Stack, fused, launch
from precision.profiling.arrays.rules import MULTIPLY_ADD, RULES, Rule
from precision.profiling.arrays.session import Place, Session


@cache
def step_of(ufunc: np.ufunc) -> Rule:
    return replace(RULES[ufunc], name="sum" if ufunc is np.add else "product")


def reduced(
    session: Session, place: Place, rule: Rule, terms: Stack, axes: tuple[int, ...]
) -> Stack:
    """The result has the other axes."""
    shape, last = terms[0].shape, range(-len(axes), 0)
    kept = [extent for axis, extent in enumerate(shape) if axis not in axes]
    rows = [np.moveaxis(each, axes, last).reshape(math.prod(kept), -1) for each in terms]
    if len(shape) - 1 not in axes:
        totals = [each[:, 0].copy()[None, None] for each in rows]
        rest = [np.ascontiguousarray(each[:, 1:].T)[None] for each in rows]
        launch(session, place, rule, rest[0].shape, [*totals, *rest], totals)
        return [each.reshape(kept) for each in totals]
    while (count := rows[0].shape[1]) > 1:
        halves = ([x[:, start : start + count // 2] for x in rows] for start in (0, count // 2))
        sums = fused(session, place, rule, list(halves))
        rows = [
            np.hstack([a, b[:, -1:]]) if count % 2 else a for a, b in zip(sums, rows, strict=True)
        ]
    return [each.reshape(kept).copy() for each in rows]


def accumulated(session: Session, place: Place, rule: Rule, terms: Stack, axis: int) -> Stack:
    moved = [np.array(np.moveaxis(each, axis, 0), order="C") for each in terms]
    rows = [each.reshape(1, len(each), -1) for each in moved]
    earlier, later = [each[:, :-1] for each in rows], [each[:, 1:] for each in rows]
    launch(session, place, rule, later[0].shape, [*earlier, *later], later)
    return [np.ascontiguousarray(np.moveaxis(each, 0, axis)) for each in moved]


def multiplied(session: Session, place: Place, left: Stack, right: Stack) -> Stack:
    """As `numpy.matmul`. Each element is a chain of fused multiply-adds."""
    has_rows, has_columns = left[0].ndim > 1, right[0].ndim > 1
    left = [each if has_rows else each[None] for each in left]
    right = [each if has_columns else each[:, None] for each in right]
    batch = np.broadcast_shapes(left[0].shape[:-2], right[0].shape[:-2])
    left, right = (
        [np.broadcast_to(x, batch + x.shape[-2:]) for x in side] for side in (left, right)
    )
    results = [np.empty((*batch, left[0].shape[-2], right[0].shape[-1])) for _ in left]
    for index in np.ndindex(batch):
        sums = _product(session, place, [x[index] for x in left], [x[index] for x in right])
        for result, total in zip(results, sums, strict=True):
            result[index] = total
    shape = batch + left[0].shape[-2:-1] * has_rows + right[0].shape[-1:] * has_columns
    return [each.reshape(shape) for each in results]


def _product(session: Session, place: Place, left: Stack, right: Stack) -> Stack:
    (rows, depth), columns = left[0].shape, right[0].shape[1]
    if columns < rows:  # Vectors run along the longer side.
        turned = _product(session, place, [x.T for x in right], [x.T for x in left])
        return [each.T for each in turned]
    sums = [np.zeros((rows, 1, columns)) for _ in left]
    factors = [x[:, :, None] for x in left] + [np.ascontiguousarray(x)[None] for x in right]
    launch(session, place, MULTIPLY_ADD, (rows, depth, columns), [*factors, *sums], sums)
    return [each[:, 0] for each in sums]
