"""The command line of the blast wave and the shock tube."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

import emu
from apps.common import FormatName, ReferenceOptions
from apps.sedov.grades import GRADES

MAX_EXTENT = 10**5


class Options(ReferenceOptions):
    """Solve the Euler equations on the unit square, on an emulated machine."""

    nx: int = Field(128, ge=1, le=MAX_EXTENT, description="Cells along x.")
    ny: int = Field(128, ge=1, le=MAX_EXTENT, description="Cells along y.")
    case: Literal["sedov", "sod"] = Field(
        "sedov", description="A blast wave, or a shock tube along x."
    )
    cutoff: int | None = Field(
        None,
        ge=0,
        le=GRADES,
        description="Keep this many of the top grades of blocks in full precision, and all "
        "storage. The other blocks compute in --format.",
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

    @model_validator(mode="after")
    def _needs_both(self) -> Self:
        if (self.cutoff is None) != (self.reduced is None):
            raise emu.WaferbenchError(
                "--cutoff says which blocks are reduced, and --format to what. Give both, as in "
                "--cutoff 2 --format bf16."
            )
        return self
