"""Versioned JSON files that waferbench wrote itself."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter

from waferio.errors import WaferbenchError
from waferio.files import check_version, explaining, replacing

T = TypeVar("T")


def read_json(path: Path, kind: type[T], version: int, version_key: str = "version") -> T:
    with explaining("read", path):
        raw = path.read_bytes()
    try:
        content = json.loads(raw)
        check_version(path, content[version_key], version)
        return TypeAdapter(kind).validate_python(content)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise WaferbenchError(
            f"{path} is damaged, or not waferbench's. Remove it, and run again what made it."
        ) from None


def write_json(path: Path, content: BaseModel) -> None:
    with replacing(path) as draft:
        draft.write_text(content.model_dump_json(indent=2) + "\n", encoding="utf-8")
