"""The command line of a matrix product."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from apps.common import ArrayOptions, ShapeText


class Options(ArrayOptions):
    """A product of two matrices, or of a matrix and a vector, on an emulated machine."""

    alternatives = (("a", "b"), ("shape",))

    a: Path | None = Field(None, description="The left factor: FILE, or FILE:NAME.")
    b: Path | None = Field(None, description="The right factor. Either may be a vector.")
    shape: ShapeText = Field(
        None, description="MxKxN: random factors in [0, 1). MxK is a matrix times a vector."
    )
    algorithm: Literal["auto", "summa", "cannon", "two-phase", "chain", "tree"] = Field(
        "auto",
        description="summa (the default) or cannon. With a vector, the all-reduce: two-phase (the "
        "default), chain or tree.",
    )
    group: int | None = Field(
        None, ge=1, description="Cores in each group of two-phase. By default about the root."
    )
    accumulate: str | None = Field(None, description="The format of the sums. By default --format.")
    method: Literal["native"] = Field("native", description="The machine's own multiply-add.")
