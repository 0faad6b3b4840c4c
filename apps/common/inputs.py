"""Where an application's arrays come from: a user's files, or a shape and the seed."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

import emu
from precision.counter_random import fractions, random_bits, seed_key
from waferio.array_files import MAX_AXES, MAX_EXTENT, ArrayFile, Box, open_array
from waferio.run_folder import is_run_file

T = TypeVar("T")
Source = Callable[[Box], NDArray[Any]]

_DIGITS = 53


def _spell_shape(shape: Any) -> str | None:
    if shape is None:
        return None
    text = "x".join(map(str, shape)) if isinstance(shape, tuple | list) else str(shape)
    parts = re.split(r"\s*[xX,\N{MULTIPLICATION SIGN}]\s*", text.strip("()[], "))
    whole = all(re.fullmatch(r"[1-9][0-9]{0,9}", x) and int(x) <= MAX_EXTENT for x in parts)
    if not whole or len(parts) > MAX_AXES:
        raise ValueError("should be one to three whole numbers from 1 to 2^31 - 1, such as 64x64x8")
    return "x".join(parts)


ShapeText = Annotated[str | None, BeforeValidator(_spell_shape)]


def extents(shape: str) -> tuple[int, ...]:
    """Of an option that is a `ShapeText`."""
    return tuple(map(int, shape.split("x")))


class ArrayOptions(emu.Options):
    fill: float | None = Field(
        None, description="A value for the points of a file that are missing or not finite."
    )
    reference: bool = Field(True, description="Also run in f64, and report the error.")

    def why_no_reference(self, format: str) -> str | None:
        """`format` is one that the run rounds to: f64 only if it has no other."""
        if self.estimate:
            return "Not checked: an estimate computes no values."
        if (format, self.rounding, self.policy) == ("f64", "nearest-even", None):
            return "This run is itself the f64 reference."
        return None if self.reference else "Not checked: the run was made with --no-reference."


def on_root(work: Callable[[], T]) -> T:
    """As `device.on_root`, before there is a device."""
    return emu.Device("host").on_root(work)


def require_kept(spec: Path, options: emu.Options) -> None:
    if options.force and options.out is not None and is_run_file(spec, options.out):
        raise emu.WaferbenchError(
            f"--force would delete {spec}, which is an input. Choose another --out."
        )


def open_input(spec: Path, options: ArrayOptions) -> ArrayFile:
    """Rank 0 opens it and, except for an estimate, checks every value. All ranks get the same."""

    def checked() -> ArrayFile:
        require_kept(spec, options)
        file = open_array(spec, options.fill)
        if options.fill is None and not options.estimate:
            # Now, before --force clears the folder, and so that the place named is the first.
            file.largest()
        return file

    return on_root(checked)


def parts_of(file: ArrayFile) -> tuple[Source, ...]:
    """The source of its real part, and that of the imaginary one if it is complex."""
    parts = (lambda box: file.read(box).real, lambda box: file.read(box).imag)
    return parts[: 1 + file.is_complex]


def uniform(shape: tuple[int, ...], seed: int, stream: int = 0) -> Source:
    """For `device.read`: f64 values in [0, 1) that depend on neither the ranks nor the format."""

    def source(box: Box) -> NDArray[np.float64]:
        places = np.ix_(*(np.arange(*part.indices(n)) for part, n in zip(box, shape, strict=True)))
        positions = np.asarray(np.ravel_multi_index(places, shape))
        return fractions(random_bits(seed_key(seed), stream, positions), _DIGITS)

    return source
