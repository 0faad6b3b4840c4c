"""Options that several applications have, and how they are spelled."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

import emu
from precision.formats import float_format
from precision.products.methods import method_name
from waferio.array_files import MAX_AXES, MAX_EXTENT
from waferio.readers.selection import Header


def spell(shape: Iterable[object]) -> str:
    return "x".join(map(str, shape))


def extents(shape: str) -> tuple[int, ...]:
    """Of an option that is a `ShapeText`."""
    return tuple(map(int, shape.split("x")))


def _spell_shape(shape: Any) -> str | None:
    if shape is None:
        return None
    text = spell(shape) if isinstance(shape, tuple | list) else str(shape)
    parts = re.split(r"\s*[xX,\N{MULTIPLICATION SIGN}]\s*", text.strip("()[], "))
    whole = all(re.fullmatch(r"[1-9][0-9]{0,9}", x) and int(x) <= MAX_EXTENT for x in parts)
    if not whole or len(parts) > MAX_AXES:
        raise ValueError("should be one to three whole numbers from 1 to 2^31 - 1, such as 64x64x8")
    return spell(parts)


def _spell_format(name: str | None) -> str | None:
    return name and float_format(name).name


def _spell_header(answer: Any) -> Any:
    return {"true": "yes", "false": "no"}.get(text := str(answer).lower(), answer and text)


def _spell_columns(columns: Any) -> str | None:
    """A file of options may give a list."""
    listed = columns if isinstance(columns, tuple | list) else [columns]
    return None if columns is None else ",".join(map(str, listed))


ColumnList = Annotated[str | None, BeforeValidator(_spell_columns)]
ShapeText = Annotated[str | None, BeforeValidator(_spell_shape)]
FormatName = Annotated[str | None, AfterValidator(_spell_format)]
MethodName = Annotated[str, AfterValidator(method_name)]


class ReferenceOptions(emu.Options):
    reference: bool = Field(True, description="Also run in f64, and report the error.")

    def why_no_reference(self, *, is_f64: bool) -> str | None:
        """`is_f64` says that the run computes in plain f64 alone."""
        if self.estimate:
            return "Not checked: an estimate computes no values."
        if is_f64 and self.rounding == "nearest-even" and self.policy is None:
            return "This run is itself the f64 reference."
        return None if self.reference else "Not checked: the run was made with --no-reference."


class TableOptions(emu.Options):
    """What a user may say about the tables among the input files."""

    header: Annotated[Header, BeforeValidator(_spell_header)] = Field(
        None, description="Whether a text table's first row names its columns."
    )
    columns: ColumnList = Field(
        None, description="Read only these: names, numbers from 0 or ranges, such as u,v,4:7."
    )
    skip_columns: ColumnList = Field(None, description="Leave out these columns.")

    @property
    def selection(self) -> dict[str, Any]:
        """As keywords for the readers of files."""
        columns, skipped = self.columns or (), self.skip_columns or ()
        return {"header": self.header, "columns": columns, "skip_columns": skipped}


class ArrayOptions(ReferenceOptions, TableOptions):
    fill: float | None = Field(
        None, description="A value for the points of a file that are missing or not finite."
    )
