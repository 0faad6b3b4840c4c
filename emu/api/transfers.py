"""The calls on a device that move values between it and the host."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from emu.api import host_work
from emu.api.arrangements import Arrangements
from emu.api.array import Array
from emu.api.complex import Complex, is_complex
from emu.api.merged_axes import merging_source
from emu.api.nesting import leaves
from emu.api.recording.shapes import Shape
from emu.api.sparse import Sparse
from emu.ir.boundaries import BoundarySpec, boundary_parts
from emu.ir.operations import Load, Sink, Source
from precision.arrays import real_array
from precision.formats import F32, BlockFormat, HeldBlock, any_format, storage_format

T = TypeVar("T")


class Transfers(Arrangements):
    """The part of `Device` that reads, writes and keeps checkpoints."""

    def array(
        self,
        values: ArrayLike,
        *,
        format: str | None = None,
        boundary: BoundarySpec = "periodic",
        constant: bool = False,
    ) -> Any:
        """A copy of host values, which every rank must hold. For large data, use `read`.

        Complex values give an `emu.Complex`. In the body of `repeat` they are sent in every pass,
        or if they are `constant`, once before the loop.
        """
        if is_complex(values):
            parts = zip((np.real(values), np.imag(values)), boundary_parts(boundary), strict=True)
            return Complex(
                *(self.array(x, format=format, boundary=e, constant=constant) for x, e in parts)
            )
        held = real_array(values).copy()
        format = format or ("bool" if held.dtype == bool else None)
        if constant:
            stored = storage_format(self._stored_as(format))
            return self._workspace.load(held.__getitem__, held.shape, stored, boundary, None, True)
        return self.read(held.__getitem__, held.shape, format=format, boundary=boundary)

    def read(
        self,
        source: Source,
        shape: Shape,
        *,
        format: str | None = None,
        boundary: BoundarySpec = "periodic",
        block_axis: int = -1,
    ) -> Array:
        """An array of which each rank asks `source(slices)` for its own slabs.

        Values in a block format are rounded in blocks along `block_axis`. A machine with a
        matrix engine keeps them in that format; any other holds them in f32.
        """
        stored = any_format(self._stored_as(format))
        if isinstance(stored, BlockFormat):
            setup = self._workspace.session.setup
            setup.require_formats(stored)
            source = host_work.in_blocks(source, shape, stored, block_axis)
            stored = HeldBlock.of(stored) if setup.family and setup.family.matrix_engine else F32
        return self._workspace.load(source, shape, stored, boundary)

    def sparse(self, matrix: Any, *, format: str | None = None) -> Sparse:
        """A left factor for `matmul`, from SciPy's sparse or a dense matrix on every rank.

        For an estimate, an `emu.SparsePattern` will do.
        """
        return Sparse(self._workspace, matrix, self._stored_as(format))

    def write(self, arrays: Array | Sequence[Array], sink: Sink, *, margin: int = 0) -> None:
        """Have rank 0 call `sink(rows, *slabs)` for each slab of the first axis, in order.

        Each slab has `margin` more rows at each end, which wrap around. Like all else, this
        happens when the program runs; in the body of `repeat`, on every pass.
        """
        self._workspace.write(leaves(arrays), sink, margin)

    def stream(
        self,
        source: Source | tuple[Source, ...],
        shape: Shape | Sequence[Shape],
        rows: int,
        body: Callable[[Any, T], T],
        state: T,
        *,
        format: str | None = None,
    ) -> T:
        """`state = body(chunk, state)` for each chunk of `rows` rows, read as `read` does.

        The last chunk may be shorter; the body is then recorded a second time. With a tuple of
        sources, and a shape for each, the chunk is a tuple too.
        """
        stored = storage_format(self._stored_as(format))
        for count, chunk in host_work.chunks(self._workspace, source, shape, rows, stored):
            state = self.repeat(count, lambda _, held, load=chunk: body(load(), held), state)  # type: ignore[misc]
        return state

    def on_host(
        self,
        function: Callable[..., Any],
        *arrays: Array,
        shapes: Sequence[Shape] | None = None,
        format: str | None = None,
    ) -> Any:
        """Have rank 0 call `function` on whole arrays. It returns a tuple of arrays, of `shapes`.

        Without `shapes` it runs now, and every rank gets what it returns; in an estimate, None.
        The summary names it. Its transfers are charged, and its own time is not.
        """
        if shapes is None:
            return host_work.run_now(self._workspace, function, arrays)
        stored = storage_format(self._stored_as(format))
        return host_work.declare(self._workspace, function, arrays, shapes, stored)

    def save(self, arrays: Array | Sequence[Array], sink: Sink, *, margin: int = 0) -> None:
        """As `write`, for a checkpoint: it runs now, and costs the machine nothing.

        The slabs are of each array's `saved_dtype`, which `restore` takes back.
        """
        self._workspace.require_values("save()")
        self._workspace.write(leaves(arrays), sink, margin, is_checkpoint=True)
        self._workspace.run()

    def replaying(self) -> AbstractContextManager[None]:
        """Record work that an earlier run has done: it counts in the report, but is not done.

        Afterwards, `restore` the arrays that are still needed.
        """
        return self._workspace.session.replaying()

    def restore(self, array: Array, source: Source) -> None:
        """Give an array that was made while `replaying` its values, at no cost to the machine."""
        variable = self._workspace.variable(array)
        with self._workspace.recorder.call(before_loops=True) as builder:
            builder.emit(
                Load((), (variable,), merging_source(source, variable), is_checkpoint=True)
            )
