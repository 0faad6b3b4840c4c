"""The planes and accumulators of the MXM, and the checksum on their products."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.targets.common.probes import Upset
from emu.targets.lpu.chip import PLANES, SIDES, Chip
from emu.targets.lpu.cycle.streams import Vectors
from emu.targets.lpu.instructions import Instruction, Kind, MatrixOp, Unit
from precision.wide_sums import add_wide_products
from waferio.errors import ChecksumError, ConflictError

_PRIME = (1 << 24) - 3
_LEAST_F16 = 2.0**-24


class MatrixUnits:
    """A chip's MXMs. Codes of one byte are int8, on one plane; of two, f16 on both planes.

    An `upset` flips a bit of one weight at each install, after the checksum has been taken.
    """

    def __init__(self, chip: Chip, upset: Upset | None) -> None:
        self._chip, self._upset = chip, upset
        self._held: dict[Unit, Vectors] = {}
        self._checksums: dict[Unit, NDArray[np.int64]] = {}
        self._widths: dict[Unit, int] = {}  # By accumulator: the bytes in each of its factors.
        self.was_upset = False
        self.failure: ChecksumError | None = None

    def execute(self, instruction: Instruction, taken: list[Vectors]) -> list[Vectors]:
        first, last = instruction.units[0], instruction.units[-1]
        match instruction.detail:
            case MatrixOp.LOAD_WEIGHTS | MatrixOp.LOAD_SUMS:
                self._held[first] = taken[0].copy()
            case MatrixOp.INSTALL_WEIGHTS:
                loaded = self._get(first._replace(kind=Kind.WEIGHTS), instruction)
                if loaded.itemsize != sum(unit.kind is Kind.PLANE for unit in instruction.units):
                    raise ConflictError(
                        f"`{instruction.cycle}: {instruction.name}` finds weights of another type. "
                        "Install them as they were loaded."
                    )
                self._install(first, loaded)
            case MatrixOp.MULTIPLY:
                self._multiply(first, last, self._get(first, instruction), taken[0])
            case MatrixOp.TAKE_SUMS:
                sums = self._get(first, instruction)
                del self._held[first]
                self._widths.pop(first, None)
                return [sums]
        return []

    def _get(self, unit: Unit, instruction: Instruction) -> Vectors:
        if unit not in self._held:
            raise ConflictError(
                f"`{instruction.cycle}: {instruction.name}` finds nothing in {unit}. Load weights, "
                "install them, multiply and take the sums, in that order."
            )
        return self._held[unit]

    def _install(self, plane: Unit, loaded: Vectors) -> None:
        for number in range(PLANES):  # Weights of the other type lose a plane.
            other = self._held.get(plane._replace(number=number))
            if other is not None and other.dtype != loaded.dtype:
                del self._held[plane._replace(number=number)]
        self._held[plane] = weights = loaded.copy()
        if self._chip.parameters.checksum.value:
            self._checksums[plane] = _residues(weights).sum(axis=1) % _PRIME
        if self._upset and self._upset.term < len(weights):
            term, column, bit = self._upset
            if column < weights.shape[1] and bit < 8 * weights.itemsize:
                weights[term, column] ^= 1 << bit
                self.was_upset = True

    def _multiply(self, plane: Unit, accumulator: Unit, weights: Vectors, vectors: Vectors) -> None:
        rows = vectors[:, : len(weights)]
        sums = self._held.setdefault(accumulator, np.zeros(vectors.shape, np.uint32))
        width = self._widths.setdefault(accumulator, rows.itemsize)
        if not (weights.itemsize == rows.itemsize == width) or len(sums) != len(rows):
            raise ConflictError(
                f"What streams into {plane} does not match its weights' type, or the type or "
                f"number of vectors in {accumulator}. Install other weights, or take the sums "
                "out first."
            )
        if weights.itemsize == 1:
            left, right = (codes.view(np.int8).astype(np.int32) for codes in (rows, weights))
            sums += (left @ right).view(np.uint32)
        else:
            factors = rows.view(np.float16), weights.view(np.float16)
            add_wide_products(sums.view(np.float32), *factors, self._chip.terms)
        if plane in self._checksums and self.failure is None:
            self._check(plane, rows, weights)

    def _check(self, plane: Unit, rows: Vectors, weights: Vectors) -> None:
        """A row's exact products must add up to its product with the weights' own sums."""
        left = _residues(rows)
        totals = (left @ _residues(weights) % _PRIME).sum(axis=1)
        if wrong := np.count_nonzero((totals - left @ self._checksums[plane]) % _PRIME):
            self.failure = ChecksumError(
                f"The checksum of MXM {SIDES[plane.side]} failed for {wrong} of {len(rows)} rows "
                "of a product: a weight has changed since it was installed. No result is given; "
                "leave out --upset."
            )


def _residues(codes: Vectors) -> NDArray[Any]:
    """The values as integers modulo the prime.

    An f16 counts in units of its least subnormal, and a non-finite one as twice the largest.
    """
    if codes.itemsize == 1:
        return codes.view(np.int8).astype(np.int64) % _PRIME
    with np.errstate(invalid="ignore"):
        values = codes.view(np.float16).astype(np.float64)
    whole = np.where(np.isfinite(values), values, 2.0**17) / _LEAST_F16
    return whole.astype(np.int64) % _PRIME
