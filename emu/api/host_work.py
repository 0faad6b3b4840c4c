"""Values that the host makes while a program runs: chunks, blocks, and declared work."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import precision
from emu.api.array import Array
from emu.api.recording.shapes import Shape, checked_axis, checked_shape
from emu.api.workspace import Workspace
from emu.ir.operations import Source
from precision.arrays import real_array
from precision.formats import BlockFormat, Format
from waferio.errors import WaferbenchError


def chunks(
    workspace: Workspace[Array], source: Any, shape: Any, rows: int, format: Format
) -> Iterator[tuple[int, Callable[[], Any]]]:
    """For the whole chunks and then the rest: how many there are, and what records a reading."""
    if not isinstance(source, tuple):
        yield from _chunks(workspace, source, shape, rows, format)
        return
    shapes = shape if isinstance(shape, Sequence) else ()
    if len(shapes) != len(source) or len({tuple(np.ravel(own)[:1]) for own in shapes}) != 1:
        raise WaferbenchError(
            f"stream got {len(source)} sources, and shapes {shape}. Give a shape for each, with "
            "as many rows as the others."
        )
    streams = (_chunks(workspace, *pair, rows, format) for pair in zip(source, shapes, strict=True))
    for parts in zip(*streams, strict=True):
        yield parts[0][0], partial(_read_all, [read for _, read in parts])


def _read_all(readings: Sequence[Callable[[], Array]]) -> tuple[Array, ...]:
    return tuple(read() for read in readings)


def _chunks(
    workspace: Workspace[Array], source: Source, shape: Shape, rows: int, format: Format
) -> Iterator[tuple[int, Callable[[], Array]]]:
    if not callable(source):
        raise WaferbenchError("stream needs a function of slices, such as array.__getitem__.")
    total, *others = (shape,) if isinstance(shape, Integral) else tuple(shape) or (0,)  # type: ignore[arg-type]
    if not all(isinstance(n, Integral) and int(n) > 0 for n in (total, rows)):
        raise WaferbenchError(f"{total!r} rows cannot be streamed {rows!r} at a time. Give counts.")

    def reading(starts: range, length: int) -> Array:
        passes = first = 0

        def advance() -> None:
            nonlocal passes, first
            passes, first = passes + 1, starts[passes % len(starts)]

        def chunk(box: tuple[slice, ...]) -> ArrayLike:
            return source((slice(first + box[0].start, first + box[0].stop), *box[1:]))

        return workspace.load(chunk, (length, *others), format, "periodic", advance)

    whole, rest = divmod(int(total), rows)
    if whole:
        yield whole, partial(reading, range(0, whole * rows, rows), rows)
    if rest:
        yield 1, partial(reading, range(whole * rows, whole * rows + 1), rest)


def in_blocks(source: Source, shape: Shape, format: BlockFormat, axis: int) -> Source:
    """A source that rounds to `format`. It reads whole blocks, so no value depends on the ranks."""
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
    workspace: Workspace[Array],
    function: Callable[..., Any],
    arrays: Sequence[Array],
    shapes: Sequence[Shape],
    format: Format,
) -> tuple[Array, ...]:
    name = _name(function)
    if not (isinstance(shapes, Sequence) and shapes):
        raise WaferbenchError(
            f"on_host got shapes={shapes!r} for {name}. Give a list, with one shape for each "
            "result. For output alone, use device.write."
        )
    wanted = list(map(checked_shape, shapes))
    call, results = _sent_to(workspace, function, arrays), list[NDArray[Any]]()

    def checked() -> list[NDArray[Any]]:
        returned = call()
        values = list(map(real_array, returned if isinstance(returned, tuple) else [returned]))
        if (found := [value.shape for value in values]) != wanted:
            raise WaferbenchError(f"{name} returned shapes {found}; on_host was told {wanted}.")
        return values

    def prepare() -> None:
        results[:] = workspace.session.setup.world.on_root("on_host", checked)

    return tuple(
        workspace.load(
            partial(_part, results, n), shape, format, "periodic", None if n else prepare
        )
        for n, shape in enumerate(wanted)
    )


def run_now(
    workspace: Workspace[Array], function: Callable[..., Any], arrays: Sequence[Array]
) -> Any:
    workspace.require_top_level("on_host without shapes=")
    call = _sent_to(workspace, function, arrays)
    if arrays:
        workspace.run()
    setup = workspace.session.setup
    return setup.world.on_root("on_host", call) if setup.computes_values else None


def require_function(function: object, call: str) -> None:
    if not callable(function):
        raise WaferbenchError(f"{call} got {function!r}. Give it a function.")


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "function")


def _sent_to(
    workspace: Workspace[Array], function: Callable[..., Any], arrays: Sequence[Array]
) -> Callable[[], Any]:
    """Record the transfers, and give what calls the function on rank 0 once they are done."""
    require_function(function, "on_host")
    slabs: list[list[NDArray[Any]]] = [[] for _ in arrays]

    def call() -> Any:
        pairs = zip(slabs, arrays, strict=True)
        arguments = [np.concatenate(parts).reshape(array.shape) for parts, array in pairs]
        for parts in slabs:
            parts.clear()
        return function(*arguments)

    for parts, array in zip(slabs, arrays, strict=True):
        workspace.write([array], partial(_keep, parts))
    workspace.host_work.append(_name(function))
    return call


def _keep(parts: list[NDArray[Any]], rows: slice, slab: NDArray[Any]) -> None:
    parts.append(slab.reshape(-1))


def _part(results: list[NDArray[Any]], number: int, box: tuple[slice, ...]) -> ArrayLike:
    return results[number][box]
