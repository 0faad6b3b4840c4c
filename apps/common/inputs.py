"""Where an application's arrays come from: a user's files, or a shape and the seed."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import emu
from apps.common.options import ArrayOptions
from precision.counter_random import fractions, random_bits, seed_key
from waferio.array_files import ArrayFile, Box, open_array
from waferio.readers.selection import NoSuchColumnError
from waferio.readers.store import Store
from waferio.run_folder import is_run_file

T = TypeVar("T")
Source = Callable[[Box], NDArray[Any]]

_DIGITS = 53
_QUICKLY_SCANNED_POINTS = 1 << 26


def on_root(work: Callable[[], T]) -> T:
    """As `device.on_root`, before there is a device."""
    return emu.Device("host").on_root(work)


def require_kept(spec: Path, options: emu.Options) -> None:
    if options.force and options.out is not None and is_run_file(spec, options.out):
        raise emu.WaferbenchError(
            f"--force would delete {spec}, which is an input. Choose another --out."
        )


def open_inputs(specs: Sequence[Path], options: ArrayOptions) -> list[ArrayFile]:
    """Rank 0 opens them, and all ranks get the same. `check_inputs` looks at their values.

    A choice of columns is for each file that has those columns, and one file must.
    """

    def open_all() -> list[ArrayFile]:
        files, refusals = [], []
        for spec in specs:
            try:
                files.append(open_array(spec, options.fill, **options.selection))
            except NoSuchColumnError as refusal:
                refusals.append(refusal)
                if len(refusals) == len(specs):
                    raise refusals[0] from None
                files.append(open_array(spec, options.fill, header=options.header))
        return files

    for spec in specs:
        require_kept(spec, options)
    return on_root(open_all)


def add_inputs(stores: Sequence[Store], result: dict[str, Any], remarks: dict[str, str]) -> None:
    """Have a run's summary say what it read from each file, and what it left out."""
    result["read"] = [
        {"input": x.origin, "format": x.format, "shape": x.shape, "notes": x.notes} for x in stores
    ]
    if stores:
        remarks["Read"] = "\n".join(map(str, stores))


def require_fit_to_scan(
    device: emu.Device | emu.Options, points: int, record: Callable[[emu.Device], object]
) -> None:
    """Refuse a program that does not fit, before a long look at its input's `points`."""
    if points > _QUICKLY_SCANNED_POINTS:
        emu.require_fit(device, record)


def check_inputs(
    device: emu.Device,
    files: Sequence[ArrayFile],
    options: ArrayOptions,
    record: Callable[[emu.Device], object],
) -> None:
    """Except for an estimate, check every value of the files that the program `record` reads.

    That is done before --force clears the folder, and so that the place named is the first.
    """
    if options.estimate:
        return
    require_fit_to_scan(device, sum(math.prod(file.shape) for file in files), record)
    for file in files if options.fill is None else ():
        on_root(file.largest)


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
