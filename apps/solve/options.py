"""The command line of a linear solve."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

import emu
from apps.common import ArrayOptions, ShapeText

MOST_ITERATIONS = 10**8


class Options(ArrayOptions):
    """A x = b on an emulated machine: the iterations, the true residual, and the time to it."""

    positional: ClassVar[str | None] = "file"
    alternatives = (("file",), ("shape",), ("size",))

    file: Path | None = Field(
        None, description="The matrix, sparse or dense: FILE or FILE:NAME. It needs no --file."
    )
    shape: ShapeText = Field(
        None, description="Poisson's equation on this grid, such as 64x64, with zero on the walls."
    )
    size: int | None = Field(
        None, ge=1, le=1 << 20, description="A dense, diagonally dominant matrix of so many rows."
    )
    rhs: Path | None = Field(
        None,
        description="b, as FILE or FILE:NAME. By default A times ones for a FILE, else random.",
    )
    method: Literal["auto", "cg", "bicgstab", "multigrid", "lu"] = Field(
        "auto", description="By default lu for --size, cg if A is symmetric, and else bicgstab."
    )
    tolerance: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="For |b - A x| / |b|; by default 1e-6. With lu, for the backward error: 1e-15.",
    )
    iterations: int | None = Field(
        None,
        ge=1,
        le=MOST_ITERATIONS,
        description="At most so many in all: by default 10,000, or 100 V-cycles, or 30 solves with "
        "LU's factors. An estimate takes exactly so many.",
    )
    refine: bool = Field(
        True, description="Keep x wider than --format, and start again from its true residual."
    )
    precondition: Literal["jacobi", "none"] = Field(
        "jacobi", description="For cg and bicgstab on a FILE: scale A by its diagonal."
    )
    levels: int | None = Field(
        None, ge=1, le=30, description="Multigrid's grids. By default, down to 8 points a side."
    )
    panel: int = Field(64, ge=1, le=256, description="The columns in each block of LU.")
    pivot: Literal["auto", "on", "off"] = Field(
        "auto", description="Partial pivoting in LU. By default, unless A is diagonally dominant."
    )

    @model_validator(mode="after")
    def _take_one_problem(self) -> Self:
        if sum(own is not None for own in (self.file, self.shape, self.size)) > 1:
            raise emu.WaferbenchError("Give one of a FILE, --shape and --size.")
        if self.method == "multigrid" and (self.file or self.size):
            raise emu.WaferbenchError("Multigrid needs a grid. Give --shape, or another --method.")
        if self.levels and self.method != "multigrid":
            raise emu.WaferbenchError(
                "--levels is for --method multigrid. Add that, or leave it out."
            )
        return self
