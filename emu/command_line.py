"""Options from flags and files. argparse splits the flags, and pydantic checks every value."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from emu.machines.catalogue import is_machine_file
from emu.mpi.process import world
from waferio.errors import WaferbenchError, unknown_name
from waferio.run_folder import RUN_FILE_VERSION
from waferio.toml_files import as_number, read_toml, validate

Kind = TypeVar("Kind", bound=BaseModel)

_FLAG_OR_PATH = bool | Path


def parse_options(kind: type[Kind], argv: list[str] | None, defaults: Path | None) -> Kind:
    """Parse the fields of `kind`, a subclass of `emu.Options`."""
    world()  # From here on, one rank speaks for all.
    fields = {info.alias or name: info for name, info in kind.model_fields.items()}
    flags = _read_flags(kind, fields, sys.argv[1:] if argv is None else argv)
    values: dict[str, Any] = {}
    labels: dict[str, str] = {}
    for path in (Path(name) for name in (defaults, flags.get("config")) if name is not None):
        content = _read_file(path, fields)
        _merge(values, content, kind)
        labels |= {key: f"{path}: {key}" for key in content}
    _merge(values, flags, kind)
    labels |= {key: _flag(key) for key in flags}
    return validate(kind, values, lambda key: labels.get(key.split(".")[0], _flag(key)))


def split_arguments() -> tuple[list[str], list[str]]:
    """A command's own arguments, and those after `--`, which are for the program that it runs."""
    own = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    return own, sys.argv[len(own) + 2 :]


def _merge(values: dict[str, Any], newer: dict[str, Any], kind: type[Any]) -> None:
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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WaferbenchError(f"{message[0].upper()}{message[1:]}. See --help.")

    def print_help(self, file: Any = None) -> None:
        if world().rank == 0:
            super().print_help(file)


def _read_flags(kind: type[Any], fields: dict[str, FieldInfo], argv: list[str]) -> dict[str, Any]:
    """The flags that were given, still as text."""
    parser = _Parser(
        _program_name(),
        usage="%(prog)s [OPTIONS]",
        description=kind.__doc__,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for key, info in fields.items():
        parser.add_argument(_flag(key), dest=key, help=_help(info), **_action(info.annotation))
    parsed, unknown = parser.parse_known_args(_respelled(argv))
    flags = vars(parsed)
    if kind.positional and unknown and not (unknown[0].startswith("-") or kind.positional in flags):
        flags[kind.positional] = unknown.pop(0)
    if unknown and not unknown[0].startswith("-"):
        raise WaferbenchError(f"{unknown[0]!r} follows no option that takes it. See --help.")
    if unknown:
        error = unknown_name("option", unknown[0].split("=")[0], map(_flag, fields))
        raise WaferbenchError(f"{error} {kind.other_flags}".rstrip())
    for key, value in flags.items():
        if value == "":
            raise WaferbenchError(f"{_flag(key)} is empty. Give it a value, or leave it out.")
        if fields[key].annotation is int:
            flags[key] = as_number(value)
        if fields[key].annotation == _FLAG_OR_PATH and value is not True:
            flags[key] = Path(value)
    return flags


def _respelled(argv: list[str]) -> list[str]:
    """Take `--a_b` for `--a-b`, and any negative number, such as -1e5, for a flag's value."""
    words: list[str] = []
    for word in argv:
        name, equals, value = word.partition("=")
        if words and re.fullmatch(r"--[^=]+", words[-1]) and re.match(r"-(\.?\d|inf)", word):
            words[-1] += f"={word}"
        else:
            words.append(name.replace("_", "-") + equals + value if word[:2] == "--" else word)
    return words


def _action(annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"action": argparse.BooleanOptionalAction}
    if annotation == _FLAG_OR_PATH:
        return {"nargs": "?", "const": True, "metavar": "DIR"}
    if get_origin(annotation) is Literal:
        return {"metavar": "|".join(map(str, get_args(annotation)))}
    action = "append" if get_origin(annotation) in (tuple, list) else "store"
    return {"action": action, "metavar": {int: "N", Path | None: "PATH"}.get(annotation)}


def _help(info: FieldInfo) -> str:
    default = info.get_default(call_default_factory=True)
    is_shown = not (info.is_required() or default in (None, ()) or isinstance(default, bool))
    text = f"{info.description or ''} (default: {default})" if is_shown else info.description
    return (text or "").replace("%", "%%")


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
            value = [f"{name}={setting}" for name, setting in value.items()]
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
