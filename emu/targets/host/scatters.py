"""The values of scatters. Each term goes to the rank that holds its point, with its place in line.

Where no term crosses cores, as on the host, a point takes its terms in NumPy's order. Otherwise a
sum has the order of `emu.plan.lookups`, and the array's own value comes last.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.displacements import Hops
from emu.ir.lookups import Overwrite, Scatter
from emu.targets.host.boxes import Subarray, redistribute
from emu.targets.host.lookups import by_holder, indices_of, named_points
from emu.targets.host.share import Share
from precision.formats import FloatFormat
from precision.kernel.block import Block
from precision.kernel.graph import Op, Operation
from precision.kernel.scalar_loops import chains

Values = NDArray[Any]


def scatter(
    share: Share, statement: Scatter | Overwrite, blocks: Sequence[Block], key: int
) -> bool:
    """False if a sum of integers overflows, and for any other result that may not be finite."""
    points, places, terms = _own_terms(share, statement, blocks)
    base = share.source(statement.reads[0], blocks[0])
    totals = np.array(base.values, order="C")
    flat, fits = totals.reshape(-1), False
    targets = np.zeros(0, np.int64)
    if len(terms):
        targets = np.ravel_multi_index(points - np.reshape(base.origin, (3, 1)), totals.shape)
    if isinstance(statement, Overwrite):
        order = np.argsort(places, kind="stable")
        flat[targets[order]] = terms[order]
    elif statement.depends_on_placement and (levels := _levels(share, statement, points, places)):
        _add_by_levels(statement.operation, [targets, *levels], places, terms, flat)
    else:
        fits = _join_in_order(statement.operation, targets, places, terms, flat)
    result = share.target(statement.writes[0], blocks[-1])
    redistribute(share.world, result, Subarray(base.origin, totals))
    return fits


def _own_terms(
    share: Share, statement: Scatter | Overwrite, blocks: Sequence[Block]
) -> tuple[Values, Values, Values]:
    """The terms for this rank's points: each one's point, the number of its request, its value."""
    grid = statement.terms
    requests = statement.requests
    region = share.ranks.region(statement.terms)
    points = named_points(share, statement, indices_of(statement, blocks), grid)
    spans = zip(region.origin, region.shape, requests, strict=True)
    numbers = np.ix_(*(np.minimum(at + np.arange(n), most - 1) for at, n, most in spans))
    places = np.ravel_multi_index(numbers, requests).reshape(-1)
    terms = np.broadcast_to(blocks[1].values, region.shape).reshape(-1)
    if not share.ranks.holds_first_copy(grid):
        points, places, terms = points[:, :0], places[:0], terms[:0]
    shares = by_holder(share, statement.reads[0].grid, points)
    parts = share.world.exchange([(points[:, own], places[own], terms[own]) for own in shares])
    points, places, terms = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    return points, places, terms


def _join_in_order(
    operation: Operation, targets: Values, places: Values, terms: Values, totals: Values
) -> bool:
    order = np.lexsort((places, targets)).astype(np.int32)
    starts = _starts(targets, len(totals))
    if operation.op is not Op.ADD or isinstance(operation.format, FloatFormat):
        return chains(operation, starts, order, terms, totals, from_zero=False)
    exact = totals + np.bincount(targets, terms, len(totals))
    chains(operation, starts, order, terms, totals, from_zero=False)
    largest = operation.format.largest
    return bool(((-largest - 1 <= exact) & (exact <= largest)).all())


def _levels(share: Share, statement: Scatter, points: Values, places: Values) -> list[Values]:
    """Each term's turn in each nested sum, from the outermost in. The last orders a core's own."""
    placement, grid, requests = share.placement, statement.reads[0].grid, statement.requests
    if placement is None:
        return []
    summed, crossing, at = [], [], np.unravel_index(places, requests)
    for axis in (1, 2):
        held, wanting = (placement.split(axis, own[axis]) for own in (grid, requests))
        if wanting.parts > 1 and grid[axis] == 1:
            summed.append(wanting.owners(at[axis]))
        elif wanting.parts > 1 and axis in statement.axes:
            hops = Hops.between(held, wanting, None)
            crossing.append(hops.offsets(held.owners(points[axis]), wanting.owners(at[axis])))
    tour = -crossing[1] if crossing[1:] else np.zeros_like(places)
    return [*summed, *crossing[:1], tour] if summed or crossing else []


def _add_by_levels(
    operation: Operation, keys: list[Values], places: Values, terms: Values, totals: Values
) -> None:
    """`keys` are the terms' points, and then their levels."""
    order = np.lexsort((places, *keys[::-1]))
    keys, terms = [key[order] for key in keys[:-1]], terms[order]
    while keys:
        is_first = np.any([np.diff(key, prepend=-1) != 0 for key in keys], axis=0)
        starts = np.append(np.flatnonzero(is_first), len(terms))
        sums = np.empty(len(starts) - 1, terms.dtype)
        chains(operation, starts, np.arange(len(terms), dtype=np.int32), terms, sums, True)
        targets, keys, terms = keys[0][is_first], [key[is_first] for key in keys[:-1]], sums
    added, every = np.zeros_like(totals), np.arange(len(totals) + 1)
    added[targets] = terms
    chains(operation, every, every.astype(np.int32), added, totals, from_zero=False)


def _starts(targets: Values, count: int) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=count))])
