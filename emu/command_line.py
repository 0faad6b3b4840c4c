"""Options from flags and files. tyro splits the flags, and pydantic checks every value."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict, field, make_dataclass
from io import StringIO
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import tyro
from pydantic.fields import FieldInfo

from emu.machines.catalogue import is_machine_file
from emu.mpi.process import world
from emu.options import Options
from waferio.errors import WaferbenchError, unknown_name
from waferio.run_folder import RUN_FILE_VERSION
from waferio.toml_files import as_number, read_toml, validate

Kind = TypeVar("Kind", bound=Options)

_FLAG_OR_PATH = bool | Path


def parse_options(kind: type[Kind], argv: list[str] | None, defaults: Path | None) -> Kind:
    world()  # From here on, one rank speaks for all.
    fields = {info.alias or name: info for name, info in kind.model_fields.items()}
    description = " ".join((kind.__doc__ or "").split())
    flags = _read_flags(
        fields, sys.argv[1:] if argv is None else argv, description, kind.positional
    )
    values: dict[str, Any] = {}
    labels: dict[str, str] = {}
    for path in (Path(each) for each in (defaults, flags.get("config")) if each is not None):
        content = _read_file(path, fields)
        _merge(values, content, kind)
        labels |= {key: f"{path}: {key}" for key in content}
    _merge(values, flags, kind)
    labels |= {key: _flag(key) for key in flags}
    return validate(kind, values, lambda key: labels.get(key.split(".")[0], _flag(key)))


def split_arguments() -> tuple[list[str], list[str]]:
    """A command's own, and those after `--`, which are for the program that it runs."""
    own = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    return own, sys.argv[len(own) + 2 :]


def _merge(values: dict[str, Any], newer: dict[str, Any], kind: type[Options]) -> None:
    """Overrides of the same machine add up; everything else is replaced."""
    if newer.get("machine", values.get("machine")) != values.get("machine"):
        values.pop("set", None)
    if chosen := [group for group in kind.alternatives if newer.keys() & group]:
        for key in (key for group in kind.alternatives if group not in chosen for key in group):
            values.pop(key, None)
    earlier = values.get("set")
    values.update(newer)
    if isinstance(earlier, list) and isinstance(newer.get("set"), list):
        values["set"] = earlier + newer["set"]


def _read_flags(
    fields: dict[str, FieldInfo], argv: list[str], description: str, positional: str | None
) -> dict[str, Any]:
    """The flags that were given, still as text."""
    mirror = make_dataclass("Flags", [_mirror(key, info) for key, info in fields.items()])
    parsed: Any
    with _usage_errors():
        parsed, unknown = tyro.cli(
            mirror,
            args=argv,
            prog=_program_name(),
            description=description,
            return_unknown_args=True,
            console_outputs=world().rank == 0,
        )
    if positional and unknown and not (unknown[0].startswith("-") or getattr(parsed, positional)):
        setattr(parsed, positional, unknown.pop(0))
    if unknown and not unknown[0].startswith("-"):
        raise WaferbenchError(f"{unknown[0]!r} follows no option that takes it. See --help.")
    if unknown:
        raise unknown_name("option", unknown[0].split("=")[0], map(_flag, fields))
    flags = {key: value for key, value in asdict(parsed).items() if value not in (None, [])}
    for key, value in flags.items():
        if value in ("", ("",)):
            raise WaferbenchError(f"{_flag(key)} is empty. Give it a value, or leave it out.")
        if fields[key].annotation is int:
            flags[key] = as_number(value)
        if fields[key].annotation == _FLAG_OR_PATH:
            if len(value) > 1:
                raise WaferbenchError(f"{_flag(key)} takes one folder or none, not {len(value)}.")
            flags[key] = Path(value[0]) if value else True
    return flags


def _mirror(key: str, info: FieldInfo) -> tuple[str, Any, Any]:
    kind, default = info.annotation, info.get_default(call_default_factory=True)
    shown = not (info.is_required() or default in (None, ()) or isinstance(default, bool))
    hint = f"(default: {default})" if shown else ""
    text = tyro.conf.arg(
        metavar=_placeholder(key, kind), help=info.description or "", help_behavior_hint=hint
    )
    if kind == _FLAG_OR_PATH:
        raw: Any = tuple[str, ...] | None
    elif get_origin(kind) in (tuple, list):
        appended = Annotated[list[str], tyro.conf.UseAppendAction, text]
        return key, appended, field(default_factory=list)
    else:
        raw = (bool if kind is bool else str) | None
    return key, Annotated[raw, tyro.conf.DisallowNone, text], field(default=None)


def _placeholder(key: str, kind: Any) -> str | None:
    if get_origin(kind) is Literal:
        return "|".join(map(str, get_args(kind)))
    return {bool: None, _FLAG_OR_PATH: "[DIR]", int: "N", Path | None: "PATH"}.get(
        kind, key.upper()
    )


@contextmanager
def _usage_errors() -> Iterator[None]:
    """Turn tyro's boxed complaint into a message like all others."""
    complaint = StringIO()
    try:
        with redirect_stderr(complaint):
            yield
    except SystemExit as stop:
        if not stop.code:
            raise
        lines = [line.strip("│ ") for line in complaint.getvalue().splitlines() if "─" not in line]
        cause = next(filter(None, lines), "The options cannot be read").rstrip(".")
        raise WaferbenchError(f"{cause}. See --help.") from None


def _read_file(path: Path, fields: dict[str, FieldInfo]) -> dict[str, Any]:
    """Keys may be spelt as the flags are. Paths are relative to the file."""
    content: dict[str, Any] = {}
    for spelling, value in read_toml(path, RUN_FILE_VERSION).items():
        key = spelling.lower().replace("-", "_")
        if key not in fields and key.removeprefix("no_") in fields and isinstance(value, bool):
            key, value = key.removeprefix("no_"), not value
        if key in content:
            raise WaferbenchError(f"{path} gives {key} twice, in two spellings. Remove one.")
        if isinstance(value, bool) and key in fields and fields[key].annotation in (int, float):
            raise WaferbenchError(f"{path}: {key} is true or false, but should be a number.")
        if key == "set" and isinstance(value, dict):
            value = [f"{name}={each}" for name, each in value.items()]
        if isinstance(value, str) and key in fields and _is_path(key, fields[key], value):
            value = str(path.parent / Path(value).expanduser())
        content[key] = value
    if "config" in content:
        raise WaferbenchError(f"{path} names another config file. Merge the two.")
    return {key: value for key, value in content.items() if key not in ("version", "app")}


def _is_path(key: str, info: FieldInfo, value: str) -> bool:
    takes_path = Path in (info.annotation, *get_args(info.annotation))
    return takes_path or (key == "machine" and is_machine_file(value))


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _program_name() -> str:
    module = getattr(sys.modules["__main__"].__spec__, "name", None)
    if module is None:
        return f"python {Path(sys.argv[0]).name}"
    return f"python -m {module.removesuffix('.__main__')}"
