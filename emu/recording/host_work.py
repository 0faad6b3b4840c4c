"""Values that the host makes while a program runs: chunks, blocks, and declared work."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import precision
from emu.array import Array
from emu.program import Source
from emu.recording.axes import checked_axis
from emu.recording.recorder import Recorder, checked_shape
from precision.arrays import real_array
from precision.formats import BlockFormat, Format
from waferio.errors import WaferbenchError

Shape = int | Sequence[int]


def chunks(
    recorder: Recorder, source: Source, shape: Shape, rows: int, format: Format
) -> Iterator[tuple[int, Callable[[], Array]]]:
    """For the whole chunks and then the rest: how many there are, and what records a reading."""
    if not callable(source):
        raise WaferbenchError("stream needs a function of slices, such as array.__getitem__.")
    total, *others = (shape,) if isinstance(shape, Integral) else tuple(shape) or (0,)  # type: ignore[arg-type]
    if not all(isinstance(each, Integral) and int(each) > 0 for each in (total, rows)):
        raise WaferbenchError(f"{total!r} rows cannot be streamed {rows!r} at a time. Give counts.")

    def reading(starts: range, length: int) -> Array:
        upcoming, first = cycle(starts), 0

        def advance() -> None:
            nonlocal first
            first = next(upcoming)

        def chunk(box: tuple[slice, ...]) -> ArrayLike:
            return source((slice(first + box[0].start, first + box[0].stop), *box[1:]))

        return recorder.load(chunk, (length, *others), format, "periodic", advance)

    whole, rest = divmod(int(total), rows)
    if whole:
        yield whole, partial(reading, range(0, whole * rows, rows), rows)
    if rest:
        yield 1, partial(reading, range(whole * rows, whole * rows + 1), rest)


def in_blocks(source: Source, shape: Shape, format: BlockFormat, axis: int) -> Source:
    """A slab is widened to whole blocks, so that no value depends on the ranks."""
    extents = checked_shape(shape)
    axis = checked_axis(axis, len(extents))

    def rounded(box: tuple[slice, ...]) -> ArrayLike:
        start, stop = box[axis].start, box[axis].stop
        whole = slice(start - start % format.size, min(stop + -stop % format.size, extents[axis]))
        values = np.moveaxis(real_array(source((*box[:axis], whole, *box[axis + 1 :]))), axis, -1)
        wanted = slice(start - whole.start, stop - whole.start)
        return np.moveaxis(precision.round(values, format.name)[..., wanted], -1, axis)

    return rounded


def declare(
    recorder: Recorder,
    function: Callable[..., Any],
    arrays: Sequence[Array],
    shapes: Sequence[Shape],
    format: Format,
) -> tuple[Array, ...]:
    name = getattr(function, "__name__", "function")
    if not (isinstance(shapes, Sequence) and shapes):
        raise WaferbenchError(
            f"on_host got shapes={shapes!r} for {name}. Give a list, with one shape for each "
            "result. For output alone, use device.write."
        )
    wanted = list(map(checked_shape, shapes))
    slabs: list[list[NDArray[Any]]] = [[] for _ in arrays]
    results: list[NDArray[Any]] = []

    def call() -> list[NDArray[Any]]:
        pairs = zip(slabs, arrays, strict=True)
        arguments = [np.concatenate(parts).reshape(array.shape) for parts, array in pairs]
        for parts in slabs:
            parts.clear()
        returned = function(*arguments)
        values = list(map(real_array, returned if isinstance(returned, tuple) else [returned]))
        if (found := [each.shape for each in values]) != wanted:
            raise WaferbenchError(f"{name} returned shapes {found}; on_host was told {wanted}.")
        return values

    def prepare() -> None:
        results[:] = recorder.runner.world.on_root("on_host", call)

    for parts, array in zip(slabs, arrays, strict=True):
        recorder.write([array], partial(_keep, parts), 0)
    recorder.runner.host_work.append(name)
    return tuple(
        recorder.load(partial(_part, results, n), shape, format, "periodic", None if n else prepare)
        for n, shape in enumerate(wanted)
    )


def _keep(parts: list[NDArray[Any]], rows: slice, slab: NDArray[Any]) -> None:
    parts.append(slab.reshape(-1))


def _part(results: list[NDArray[Any]], number: int, box: tuple[slice, ...]) -> ArrayLike:
    return results[number][box]
