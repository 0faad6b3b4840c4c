"""What the applications that take arrays and give arrays share."""

from apps.common.inputs import (
    ArrayOptions,
    ShapeText,
    Source,
    extents,
    on_root,
    open_input,
    parts_of,
    require_kept,
    uniform,
)
from apps.common.recording import discard, options_for, require_kind
from apps.common.results import Error, Results, save_arrays

__all__ = [
    "ArrayOptions",
    "Error",
    "Results",
    "ShapeText",
    "Source",
    "discard",
    "extents",
    "on_root",
    "open_input",
    "options_for",
    "parts_of",
    "require_kept",
    "require_kind",
    "save_arrays",
    "uniform",
]
