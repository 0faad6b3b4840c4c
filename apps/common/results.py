"""Device arrays on their way to `result.h5`, and their errors. Only rank 0 opens the file."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import emu
from waferio.array_files import Box
from waferio.checkpoint import read_slab
from waferio.labels import NO_LABELS, Labels
from waferio.result_file import DatasetSpec, ResultWriter
from waferio.run_folder import RESULT_FILE

Parts = emu.Array | emu.Complex


@dataclass(frozen=True)
class Error:
    """`relative_max` is `max` over the reference's greatest magnitude."""

    relative_l2: float
    max: float
    relative_max: float

    @classmethod
    def of(cls, values: NDArray[Any], reference: NDArray[Any]) -> "Error":
        difference, size = _Norms(), _Norms()
        difference.add(values - reference)
        size.add(reference)
        return difference.beside(size)

    def __str__(self) -> str:
        return self.against("f64")

    def against(self, reference: str) -> str:
        sizes = f"{self.relative_l2:.2g} relative in L2, {self.max:.2g} at most"
        return f"error against {reference}: {sizes}"


class Results:
    """`add` arrays within a `with` block. Leaving it runs the device and completes the file.

    An estimate is charged for the transfers, and writes no file.
    """

    def __init__(self, device: emu.Device) -> None:
        self._device = device
        self._layouts: dict[str, DatasetSpec] = {}
        self._means: dict[str, Any] = defaultdict(float)
        self._errors: list[float] = []
        self._maps: list[emu.ErrorMap] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error is not None:
            self._discard(error)
            return
        try:
            self._device.run()
            if not self._device.options.estimate:
                self._device.on_root(lambda: self._writer.commit())
        except BaseException as failure:
            self._discard(failure)
            raise

    def add(self, name: str, array: Parts, labels: Labels = NO_LABELS, scale: float = 1.0) -> None:
        """The file gets `scale * array`, in f64. Add all arrays before the device runs."""
        self._layouts[name] = DatasetSpec(array.shape, isinstance(array, emu.Complex), labels)

        def take(box: Box, values: NDArray[Any]) -> None:
            self._writer[name][box] = scaled = values * np.float64(scale)
            self._means[name] += (scaled / math.prod(self._layouts[name].shape)).sum()

        _stream(self._device, array, take)

    def declare(self, name: str, shape: tuple[int, ...], labels: Labels = NO_LABELS) -> None:
        """An array that rank 0 will `put`. Declare all before any values come."""
        self._layouts[name] = DatasetSpec(shape, False, labels)

    def put(self, name: str, box: Box, values: NDArray[Any]) -> None:
        self._writer[name][box] = values

    def mean(self, name: str) -> Any:
        """After the block."""
        return self._device.on_root(lambda: self._means[name])

    def error(self, name: str, host: emu.Device, reference: Parts) -> Error:
        """After the block: the written array against its like on `host`, a slab at a time."""
        path, difference, size = self._path, _Norms(), _Norms()
        self._maps.append(where := emu.ErrorMap.blank(name, reference.shape))

        def take(box: Box, values: NDArray[Any]) -> None:
            written = read_slab(path, name, box)
            difference.add(written - values)
            size.add(values)
            where.add(written, values, box[0].start if box else 0)

        _stream(host, reference, take)
        host.run()
        error = host.on_root(lambda: difference.beside(size))
        self._errors.append(error.relative_max)
        return error

    def finish(self, result: Mapping[str, Any], remarks: Mapping[str, str]) -> emu.Summary:
        """The device's, with the errors that have been taken."""
        worst = max(self._errors, default=None)
        return self._device.finish(result, remarks, error=worst, error_maps=self._maps)

    def verdict(
        self, reference: Callable[[emu.Device], Parts], why_not: str | None, name: str = "f64"
    ) -> tuple[dict[str, float] | None, str]:
        """The error of "result" for the summary, and in words. `reference` records it in f64."""
        if why_not:
            return None, why_not
        host = emu.Device("host")
        error = self.error("result", host, reference(host))
        return asdict(error), error.against(name)

    @property
    def _path(self) -> Path:
        return self._device.folder / RESULT_FILE

    @cached_property
    def _writer(self) -> ResultWriter:
        return ResultWriter(self._path, self._layouts)

    def _discard(self, cause: BaseException) -> None:
        if "_writer" in vars(self):
            self._writer.discard(cause)


def save_arrays(device: emu.Device, arrays: Mapping[str, tuple[Any, Labels]]) -> None:
    """Write arrays that rank 0 holds as the whole of `result.h5`."""

    def put_all() -> None:
        for name, (values, _) in arrays.items():
            results.put(name, (), values)

    with Results(device) as results:
        for name, (values, labels) in arrays.items():
            results.declare(name, np.shape(values), labels)
        device.on_root(put_all)


class _Norms:
    """The L2 norm is kept in units of the largest magnitude, so that no square overflows."""

    largest = scaled_l2 = 0.0

    def add(self, values: NDArray[Any]) -> None:
        magnitudes = np.abs(values).astype(np.float64)
        if largest := max(self.largest, float(magnitudes.max())):
            added = math.sqrt(np.square(magnitudes / largest).sum())
            self.scaled_l2 = math.hypot(self.scaled_l2 * (self.largest / largest), added)
            self.largest = largest

    def beside(self, reference: "_Norms") -> Error:
        relative_max = _ratio(self.largest, reference.largest)
        relative_l2 = relative_max * _ratio(self.scaled_l2, reference.scaled_l2 or 1.0)
        return Error(relative_l2, self.largest, relative_max)


def _stream(
    device: emu.Device,
    array: Parts,
    take: Callable[[Box, NDArray[Any]], None],
) -> None:
    def sink(rows: slice, real: NDArray[Any], imaginary: NDArray[Any] | None = None) -> None:
        values = real if imaginary is None else real + 1j * imaginary
        take((rows,) if values.ndim else (), values)

    device.write(array, sink)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.inf if part else 0.0
