"""The command line of a matrix product."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from apps.common import ArrayOptions, MethodName, ShapeText
from precision.formats import F64, FloatFormat, any_format
from precision.products.methods import NAMES, OZAKI
from waferio.errors import WaferbenchError


class Options(ArrayOptions):
    """A product of two matrices, or of a matrix and a vector, on an emulated machine."""

    alternatives = (("a", "b"), ("shape",))

    a: Path | None = Field(None, description="The left factor: FILE, or FILE:NAME.")
    b: Path | None = Field(None, description="The right factor. Either may be a vector.")
    shape: ShapeText = Field(
        None, description="MxKxN: random factors in [0, 1). MxK is a matrix times a vector."
    )
    algorithm: Literal["auto", "summa", "cannon", "stationary", "two-phase", "chain", "tree"] = (
        Field(
            "auto",
            description="summa (the default), cannon or stationary. With a vector, the all-reduce: "
            "two-phase, chain or tree; by default the fastest.",
        )
    )
    group: int | None = Field(
        None, ge=1, description="Cores in each group of two-phase. By default about the root."
    )
    factors: str | None = Field(
        None,
        description="The format of the factors, which may be a block format or int8. By default "
        "--format; f32 for splitting, and f64 for Ozaki's schemes.",
    )
    accumulate: str | None = Field(
        None, description="The format of the sums and the result. By default as --format."
    )
    method: MethodName = Field("native", description=f"One of {', '.join(NAMES)}.")
    unit: str | None = Field(
        None, description="The format of Ozaki's slices. By default f16 on a wafer, int8 on host."
    )
    slices: int | None = Field(None, description="For ozaki1. By default, what the factors need.")
    moduli: int | None = Field(None, description="For ozaki2. By default, what the factors need.")
    bits: int | None = Field(
        None, description="The accuracy that Ozaki's count is chosen for. By default the result's."
    )

    @model_validator(mode="before")
    @classmethod
    def _take_the_factors_format(cls, values: Any) -> Any:
        """A --format that has no arithmetic on the machine can only be meant for the factors."""
        if not isinstance(values, dict) or values.get("format") is None:
            return values
        format = any_format(values["format"])
        is_emulated = format == F64 and str(values.get("method")).strip().lower() in OZAKI
        if isinstance(format, FloatFormat) and not is_emulated:
            return values
        if values.get("factors") and any_format(values["factors"]) != format:
            raise WaferbenchError(
                f"--format {format.name} can only be that of the factors, but --factors gives "
                f"{values['factors']}. Leave out one."
            )
        return values | {"format": None, "factors": format.name}

    @field_validator("factors", "unit")
    @classmethod
    def _spell_other_formats(cls, name: str | None) -> str | None:
        return name and any_format(name).name
