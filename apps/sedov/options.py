"""The command line of the blast wave and the shock tube."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

import emu
from apps.common import FormatName, ReferenceOptions
from apps.sedov.amr.geometry import Geometry
from apps.sedov.grades import GRADES

MAX_EXTENT = 10**5
MAX_LEVELS = 15  # No more fit in that many cells.

_REFINE_ABOVE = 0.4
_ADAPTIVE_EXTENT = 256  # The RAPTOR paper's: six levels of blocks of 8 x 8.


class Options(ReferenceOptions):
    """Solve the Euler equations on the unit square, on an emulated machine."""

    nx: int = Field(
        128,
        ge=1,
        le=MAX_EXTENT,
        description="Cells along x. With --levels, those of the finest level, and by default 256.",
    )
    ny: int = Field(128, ge=1, le=MAX_EXTENT, description="Cells along y, likewise.")
    case: Literal["sedov", "sod"] = Field(
        "sedov", description="A blast wave, or a shock tube along x."
    )
    levels: int | None = Field(
        None, ge=1, le=MAX_LEVELS, description="Refine the mesh adaptively, on this many levels."
    )
    refine_above: float = Field(
        _REFINE_ABOVE,
        ge=0,
        le=1,
        description="With --levels, the roughness from which a block is refined.",
    )
    blocks: int | None = Field(
        None, ge=1, description="With --levels, the blocks to make room for at the start."
    )
    cutoff: int | None = Field(
        None,
        ge=0,
        description="Keep this many of the finest levels in full precision, and all storage. The "
        "other blocks compute in --format. Without --levels, it counts grades of roughness.",
    )
    reduced: FormatName = Field(
        None,
        description="With --cutoff, the same as --format, which then names the full precision.",
    )
    reference: bool = Field(True, description="Also run in f64, and report the error in density.")

    @model_validator(mode="before")
    @classmethod
    def _take_the_reduced_format(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("cutoff") is None or values.get("reduced"):
            return values
        return values | {"reduced": values.get("format"), "format": None}

    @model_validator(mode="before")
    @classmethod
    def _take_the_adaptive_grid(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("levels") is None:
            return values
        return dict.fromkeys(("nx", "ny"), _ADAPTIVE_EXTENT) | values

    @model_validator(mode="after")
    def _suits_the_mesh(self) -> Self:
        if self.levels is not None:
            Geometry.of((self.ny, self.nx), self.levels)
        elif self.blocks or self.refine_above != _REFINE_ABOVE:
            raise emu.WaferbenchError(
                "--blocks and --refine-above describe an adaptive mesh. Give --levels too."
            )
        most, kind = (self.levels, "levels") if self.levels else (GRADES, "grades")
        if (self.cutoff or 0) > most:
            raise emu.WaferbenchError(
                f"--cutoff {self.cutoff} is more than the {most} {kind}. Give 0 to {most}."
            )
        return self

    @model_validator(mode="after")
    def _needs_both(self) -> Self:
        if (self.cutoff is None) != (self.reduced is None):
            raise emu.WaferbenchError(
                "--cutoff says which blocks are reduced, and --format to what. Give both, as in "
                "--cutoff 2 --format bf16."
            )
        return self
