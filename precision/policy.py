"""Which arithmetic applies where: by default, and in files, functions, regions and lines."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

from precision.formats import FloatFormat, Rounding, float_format, rounding_mode
from waferio.errors import WaferbenchError, unknown_name

VERSION = 1

Kind = Literal["line", "function", "region", "file"]
Spec = str | Mapping[str, str]  # A format, or a table of format, rounding and storage.

KINDS: tuple[Kind, ...] = ("line", "function", "region", "file")
_FIELDS = ("format", "rounding", "storage")


class Setting(NamedTuple):
    """What is None is left to the scope around."""

    format: FloatFormat | None = None
    rounding: Rounding | None = None
    storage: FloatFormat | None = None

    @classmethod
    def named(cls, format: str | None, rounding: str | None, storage: str | None) -> Setting:
        return cls(
            None if format is None else float_format(format),
            None if rounding is None else rounding_mode(rounding),
            None if storage is None else float_format(storage),
        )

    def within(self, outer: Setting) -> Setting:
        return Setting(
            self.format or outer.format,
            self.rounding or outer.rounding,
            self.storage or outer.storage,
        )

    def names(self) -> dict[str, str]:
        values = (
            self.format and self.format.name,
            self.rounding,
            self.storage and self.storage.name,
        )
        return {key: str(value) for key, value in zip(_FIELDS, values, strict=True) if value}


class Scope(NamedTuple):
    """A line's name is FILE:NUMBER, where FILE is the end of its path and may be left out."""

    kind: Kind
    name: str

    def __str__(self) -> str:
        return self.name if self.kind == "line" else f"{self.kind} {self.name}"


@dataclass(frozen=True)
class _Rule:
    setting: Setting
    text: str | None = None  # Of a line. It finds the line again after the file is edited.


class Policy:
    """Operations run in `format`. What is assigned is rounded to `storage`, by default the same.

    `functions`, `regions`, `lines` and `files` map names to a format, or to a table of the first
    three arguments. Scopes nest, calls included, and the innermost wins.
    """

    def __init__(
        self,
        format: str | None = None,
        rounding: str | None = None,
        storage: str | None = None,
        *,
        functions: Mapping[str, Spec] | None = None,
        regions: Mapping[str, Spec] | None = None,
        lines: Mapping[Any, Spec] | None = None,
        files: Mapping[str, Spec] | None = None,
    ) -> None:
        self.default = Setting.named(format, rounding, storage)
        self._rules = {
            Scope(kind, str(name).strip()): _rule(Scope(kind, str(name)), spec)
            for kind, table in zip(KINDS, (lines, functions, regions, files), strict=True)
            for name, spec in _table(f"{kind}s", table or {}).items()
        }
        self._used: set[Scope] = set()
        self._lines: dict[str, dict[int, Scope]] = {}

    @classmethod
    def load(cls, path: str | Path) -> Policy:
        from waferio.toml_files import read_toml  # pydantic: only its users pay for it.

        content = {str(k).lower(): v for k, v in read_toml(Path(path), VERSION).items()}
        del content["version"]
        try:
            return cls(**_table("the file", content, (*_FIELDS, *(f"{kind}s" for kind in KINDS))))
        except WaferbenchError as error:
            raise WaferbenchError(f"{path}: {error}") from None

    def save(self, path: str | Path) -> None:
        from waferio.toml_files import write_toml

        write_toml(Path(path), {"version": VERSION, **self.content()})

    def content(self) -> dict[str, Any]:
        """The arguments that make it."""
        content: dict[str, Any] = self.default.names()
        for scope, rule in self._rules.items():
            spec = rule.setting.names() | ({"text": rule.text} if rule.text else {})
            content.setdefault(f"{scope.kind}s", {})[scope.name] = spec
        return content

    def __repr__(self) -> str:
        return f"Policy({', '.join(f'{key}={value!r}' for key, value in self.content().items())})"

    def __bool__(self) -> bool:
        return bool(self._rules) or any(self.default)

    @property
    def has_rules(self) -> bool:
        return bool(self._rules)

    @property
    def formats(self) -> set[FloatFormat]:
        """Every format that it names, for arithmetic or for storage."""
        settings = [self.default, *(rule.setting for rule in self._rules.values())]
        return {format for one in settings for format in (one.format, one.storage) if format}

    def setting(self, scope: Scope) -> Setting:
        if scope not in self._rules:
            return Setting()
        self._used.add(scope)
        return self._rules[scope].setting

    def of_line(self, file: str, number: int) -> Setting:
        if file not in self._lines:
            self._lines[file] = dict(self._lines_in(file))
        scope = self._lines[file].get(number)
        return self.setting(scope) if scope else Setting()

    def of_file(self, file: str) -> Setting:
        """The rule that names most of the file's path."""
        named = [x for x in self._rules if x.kind == "file" and _ends_with(file, x.name)]
        return self.setting(max(named, key=lambda x: len(x.name))) if named else Setting()

    def unused(self) -> list[str]:
        """A sentence for each rule that no operation has met."""
        unmet = (scope for scope in self._rules if scope not in self._used)
        return [f"No operation ran under the policy's rule for {scope}." for scope in unmet]

    def _lines_in(self, file: str) -> Iterator[tuple[int, Scope]]:
        for scope, rule in self._rules.items():
            path, _, number = scope.name.rpartition(":")
            if scope.kind == "line" and (not path or _ends_with(file, path)):
                yield _found_again(file, int(number), rule.text), scope


def _ends_with(file: str, end: str) -> bool:
    parts = PurePath(end).parts
    return PurePath(file).parts[-len(parts) :] == parts


def short_path(file: str) -> str:
    """Below the working folder or the import path, so that it means the same on another machine."""
    path = Path(file).absolute()
    folders = (Path(each).absolute() for each in (*sys.path, "."))
    below = [path.relative_to(each) for each in folders if path.is_relative_to(each)]
    return str(min(below, key=lambda each: len(each.parts), default=file))


def _table(what: str, table: object, keys: tuple[str, ...] | None = None) -> Mapping[Any, Any]:
    if not isinstance(table, Mapping):
        raise WaferbenchError(
            f'In a policy, {what} is {table!r}. Give a table, as in {{x = "f16"}}.'
        )
    for key in table:
        if keys and key not in keys:
            raise unknown_name(f"key of {what}", str(key), keys)
    return table


def _rule(scope: Scope, spec: Spec) -> _Rule:
    if scope.kind == "line" and not scope.name.rpartition(":")[2].strip().isdecimal():
        raise WaferbenchError(f"{scope.name!r} names no line. Write it as FILE.py:NUMBER.")
    keys = (*_FIELDS, "text") if scope.kind == "line" else _FIELDS
    fields = _table(str(scope), {"format": spec} if isinstance(spec, str) else spec, keys)
    return _Rule(Setting.named(*map(fields.get, _FIELDS)), fields.get("text"))


def _found_again(file: str, number: int, text: str | None) -> int:
    if not text:
        return number
    lines = enumerate(linecache.getlines(file), 1)
    if not (found := [n for n, line in lines if line.split() == str(text).split()]):
        raise WaferbenchError(
            f"The policy has a rule for the line {text!r}, which {short_path(file)} no longer has. "
            "Search again, or edit the rule."
        )
    return min(found, key=lambda n: abs(n - number))


NO_POLICY = Policy()
