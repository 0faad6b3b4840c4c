"""Judging the points that release 0.1.0 ran, which have no record of what they read."""

import re
from pathlib import Path

from jobs.freshness import named_files
from jobs.targets import Target, flags_in

# By application and flag: the formats in which the default is still that of the release.
_CHANGED_DEFAULTS = {"swe": {"--form": ("f64",)}}


def likely_inputs(named: list[Path]) -> list[Path]:
    """The files that a point's options name, and those beside its Python code."""
    folders = (path.parent for path in named if path.suffix == ".py")
    beside = [path for folder in folders for path in folder.iterdir() if path.is_file()]
    return [path for path in (*named, *beside) if path.suffix != ".toml"]


def changed_option(
    target: Target, arguments: list[str], directory: Path, format_name: str | None
) -> str | None:
    """An option whose file is gone, or that is left to a default which has changed."""
    for argument in arguments:
        looks_like_file = re.search(r"=.*[=,].*\.[A-Za-z]", argument)
        if looks_like_file and not any(named_files([argument], directory)):
            return argument
    defaults = {} if target.script else _CHANGED_DEFAULTS.get(target.name, {})
    for flag, unchanged_formats in defaults.items():
        if flag not in flags_in(arguments) and format_name not in unchanged_formats:
            return f"the default of {flag}"
    return None
