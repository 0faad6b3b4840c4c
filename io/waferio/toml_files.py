"""Versioned TOML files, checked against pydantic models, with one-line complaints."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli_w
from pydantic import BaseModel, ValidationError

from waferio.errors import WaferbenchError, unknown_name
from waferio.files import check_version, explaining, replacing

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 1 << 20


def read_toml(path: Path, version: int) -> dict[str, Any]:
    """A file that states no version is of version 1."""
    with explaining("read", path), path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise WaferbenchError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a TOML file.")
    try:
        content = tomllib.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise WaferbenchError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
        raise WaferbenchError(f"{path} is not valid TOML: {error}.") from None
    check_version(path, content.setdefault("version", 1), version)
    return content


def write_toml(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(tomli_w.dumps(content), encoding="utf-8")


def as_number(value: Any) -> Any:
    """So that a whole number may be typed as 1e5."""
    try:
        return float(value) if isinstance(value, str) and "e" in value.lower() else value
    except ValueError:
        return value


def validate(model: type[Model], content: Mapping[str, Any], label: Callable[[str], str]) -> Model:
    """`label` says where the user wrote a key, such as in which file or as which flag."""
    try:
        return model.model_validate(content)
    except ValidationError as invalid:
        errors = invalid.errors()
    # A misspelt key is also a missing one, and the misspelling is the better clue.
    error = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
    path = [str(part) for part in error["loc"]]
    where = label(".".join(path))
    if error["type"] == "extra_forbidden":
        known = _fields_at(model, path[:-1])
        raise WaferbenchError(f"{where}: {unknown_name('key', path[-1], known)}")
    if error["type"] == "missing":
        raise WaferbenchError(f"{where} is missing. Add it.")
    rule = error["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    rule = rule.partition(", unable to parse")[0]
    if error["type"] == "model_type":
        rule = f"should be a table of {', '.join(_fields_at(model, path))}"
    raise WaferbenchError(f"{where} is {error['input']!r}, but {rule}.")


def _fields_at(model: Any, path: list[str]) -> list[str]:
    for part in path:
        model = model.model_fields[part].annotation
    return list(model.model_fields)
