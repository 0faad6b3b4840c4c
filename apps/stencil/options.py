"""The command line of a stencil run."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

import emu
from apps.common import ArrayOptions, ShapeText
from waferio.files import split_name

UNNAMED = ""


def _spell_entries(given: Any) -> Any:
    """A file of options may give one entry, a list of them, or a table by name."""
    if isinstance(given, dict):
        given = [f"{name}={value}" for name, value in given.items()]
    listed = given if isinstance(given, tuple | list) else [given]
    return tuple(str(each).strip() for each in listed)


Entries = Annotated[tuple[str, ...], BeforeValidator(_spell_entries)]


class Options(ArrayOptions):
    """Step a stencil in time on an emulated machine: a built-in one, or your own."""

    kernel: str = Field(
        "heat", description="heat, heat3, heat5, heat7, heat9, wave25, or FILE.py:FUNCTION."
    )
    input: Entries = Field(
        (),
        description="FILE for the first field; NAME=FILE or NAME=NUMBER for any array. Repeatable.",
    )
    shape: ShapeText = Field(
        None, description="The grid, such as 64x256x256. Arrays with no --input are then random."
    )
    steps: int = Field(100, ge=0, le=2**31 - 1, description="Time steps.")
    boundary: Entries = Field(
        (),
        description="periodic (the default), fixed, a number, reflect, odd or outflow; or one for "
        "each axis, between commas. NAME=... is for one array. Repeatable.",
    )
    parameter: Entries = Field(
        (), description="NAME=VALUE: a scalar argument of the kernel. Repeatable."
    )

    @property
    def inputs(self) -> dict[str, str]:
        # A file may have = in its name.
        is_file = [os.path.exists(split_name(Path(x))[0]) for x in self.input]  # noqa: PTH110
        pairs = zip(self.input, is_file, strict=True)
        return _by_name("--input", ((UNNAMED, x) if whole else _split(x) for x, whole in pairs))

    @property
    def boundaries(self) -> dict[str, str]:
        # fixed=300 is a value, and names no array.
        plain = (re.sub(r"\bfixed\s*[=:]", "", each) for each in self.boundary)
        return _by_name("--boundary", map(_split, plain))

    @property
    def parameters(self) -> dict[str, str]:
        return _by_name("--parameter", map(_split, self.parameter))

    @property
    def kernel_file(self) -> tuple[Path, str] | None:
        """The file and the function's name, unless the kernel is built in."""
        parts = re.fullmatch(r"(.+\.py)(?::+(\w*))?|(.+):(\w+)", self.kernel)
        return parts and (_expanded(parts[1] or parts[3]), parts[2] or parts[4] or "")

    def anchored(self, folder: Path) -> "Options":
        """With its relative paths taken from `folder`."""
        inputs = {
            name: text if as_number(text) is not None else str(folder / _expanded(text))
            for name, text in self.inputs.items()
        }
        file = self.kernel_file
        kernel = f"{folder / file[0]}:{file[1]}".rstrip(":") if file else self.kernel
        return self.model_copy(update={"kernel": kernel, "input": _entries(inputs)})


def parse(argv: list[str] | None = None) -> Options:
    """Flags replace a file's inputs, boundaries and parameters name by name."""
    options = Options.from_args(argv)
    if options.config is None:
        return options
    written = Options.from_args([], defaults=options.config)
    saved = written.anchored(options.config.parent)
    inputs = saved.inputs if options.input == written.input else options.inputs
    update: dict[str, Any] = {"input": _entries(inputs)}
    if options.kernel == written.kernel:
        update = {
            "kernel": saved.kernel,
            "input": _entries(saved.inputs | inputs),
            "boundary": _entries(saved.boundaries | options.boundaries),
            "parameter": _entries(saved.parameters | options.parameters),
        }
    return options.model_copy(update=update)


def as_number(text: str) -> float | None:
    """None unless it is finite. A whole number stays an int, so that it can be an offset."""
    if re.fullmatch(r"[-+]?[0-9]{1,9}", text):
        return int(text)
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def _split(entry: str) -> tuple[str, str]:
    name, sign, value = (each.strip() for each in entry.partition("="))
    return (name, value) if sign and name.isidentifier() else (UNNAMED, entry)


def _by_name(flag: str, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if not value:
            raise emu.WaferbenchError(f"{flag} {name}{'=' * bool(name)} is empty. Give it a value.")
        if name in found:
            axes = ", or join the axes' boundaries with commas" * (flag == "--boundary")
            raise emu.WaferbenchError(
                f"{flag} gives both {found[name]} and {value} for {name or 'one thing'}. Give each "
                f"a name of its own, as in {flag} NAME={value}{axes}."
            )
        found[name] = value
    return found


def _entries(values: dict[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}={value}" if name else value for name, value in values.items())
