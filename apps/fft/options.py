"""The command line of a transform."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from apps.common import ArrayOptions, ShapeText


def _spell_axes(axes: Any) -> str | None:
    if axes is None:
        return None
    parts = re.split(r"\s*[, ]\s*", str(axes).strip("()[], "))
    if not all(re.fullmatch(r"-?[0-9]", each) for each in parts):
        raise ValueError("should be axes' numbers between commas, such as 0,1")
    return ",".join(parts)


class Options(ArrayOptions):
    """A Fourier transform on an emulated machine, with NumPy's conventions."""

    alternatives = (("input", "length"), ("shape",))

    input: Path | None = Field(None, description="The array: FILE, or FILE:NAME.")
    shape: ShapeText = Field(
        None, description="Transform random values; with --real, this is the real array's shape."
    )
    inverse: bool = Field(False, description="From coefficients to values.")
    real: bool = Field(False, description="Values are real, and half the coefficients are kept.")
    length: int | None = Field(
        None, ge=1, description="With --real --inverse: the result's last axis. By default even."
    )
    axes: Annotated[str | None, BeforeValidator(_spell_axes)] = Field(
        None, description="The axes to transform, such as 1,2. By default all."
    )
    norm: Literal["backward", "ortho", "forward"] = Field(
        "backward", description="Which direction is divided by the number of points, as in NumPy."
    )
