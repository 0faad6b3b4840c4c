"""The command line of a covariance."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

import emu
from apps.common import ArrayOptions, FormatName, MethodName, spell
from precision.products.methods import NAMES, OZAKI

Solver = Literal["normal", "tsqr"]

MAX_ROWS, MAX_COLUMNS = 10**12, 1 << 18

_COUNT = r"\d{1,13}|\d{1,6}(?:\.\d{1,6})?[eE]\+?\d{1,2}"


class Settings(ArrayOptions):
    """Those of a covariance, wherever its samples come from."""

    drop_missing: bool = Field(False, description="Leave out the rows that lack a value.")
    ddof: int = Field(1, ge=0, description="The divisor is the rows, less this.")
    method: MethodName = Field("native", description=f"Of the products: {', '.join(NAMES)}.")
    accumulate: FormatName = Field(
        None, description="The format of a native product's sums. By default f32 or wider."
    )
    chunk: int | None = Field(
        None, ge=1, lt=2**31, description="Rows at a time. By default, as many as suit the machine."
    )
    panel: int | None = Field(
        None, ge=1, description="Columns at a time. By default all, if the covariance fits."
    )

    @model_validator(mode="after")
    def _check_sums(self) -> Self:
        if self.accumulate and self.method != "native":
            raise emu.WaferbenchError(f"{self.method} has its own sums. Leave out --accumulate.")
        return self


class Options(Settings):
    """Covariance, principal components and regression of a tall matrix, on an emulated machine."""

    positional: ClassVar[str | None] = "file"
    alternatives = (("file",), ("shape",))

    file: Path | None = Field(
        None, description="FILE or FILE:NAME, a row for each sample. It needs no --file."
    )
    shape: str | None = Field(None, description="ROWSxCOLUMNS of random samples, such as 1e9x1e4.")
    components: int | None = Field(
        None, ge=1, description="Find so many leading eigenvectors, and project onto them."
    )
    standardize: bool = Field(False, description="Take the eigenvectors of the correlation.")
    target: str | None = Field(
        None, description="Regress this column on the others: its name, or its number from 0."
    )
    solver: Solver = Field("normal", description="By the normal equations, or stably by QR.")
    compare: bool = Field(False, description="Also give the error and the cost of every method.")

    @model_validator(mode="before")
    @classmethod
    def _leave_f64_to_ozaki(cls, values: Any) -> Any:
        """His schemes take the samples in f64 anyway, which the machine may lack."""
        if not isinstance(values, dict):
            return values
        method, format = (str(values.get(key)).strip().lower() for key in ("method", "format"))
        return values | {"format": None} if method in OZAKI and format == "f64" else values

    @field_validator("target", "solver", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return str(value).strip() if isinstance(value, int | str) else value

    @field_validator("shape", mode="before")
    @classmethod
    def _spell_shape(cls, shape: Any) -> str | None:
        if shape is None:
            return None
        text = spell(shape) if isinstance(shape, tuple | list) else str(shape)
        text = text.replace("10^", "1e").strip("()[] ")
        parts = re.split(r"\s*[xX,\N{MULTIPLICATION SIGN}]\s*", text)
        if len(parts) != 2 or not all(map(_is_count, parts, (MAX_ROWS, MAX_COLUMNS))):
            raise ValueError(
                f"should be up to 1e12 rows by up to {MAX_COLUMNS} columns, such as 100000x50"
            )
        return spell(int(Decimal(each)) for each in parts)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.file and self.shape:
            raise emu.WaferbenchError("Give a FILE or --shape, not both.")
        if not self.file and (self.drop_missing or self.fill is not None):
            raise emu.WaferbenchError("--drop-missing and --fill are for a FILE. Give one.")
        if self.solver != "normal" and self.target is None:
            raise emu.WaferbenchError("--solver is for a regression. Give --target too.")
        return self


def _is_count(text: str, most: int) -> bool:
    return bool(re.fullmatch(_COUNT, text)) and 1 <= Decimal(text) <= most and not Decimal(text) % 1
