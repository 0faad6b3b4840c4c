"""What the applications share: options, inputs, results and their errors."""

from apps.common.alignment import as_right_factor, on_grid_of
from apps.common.inputs import (
    Source,
    add_inputs,
    check_inputs,
    on_root,
    open_inputs,
    parts_of,
    require_fit_to_scan,
    require_kept,
    uniform,
)
from apps.common.options import (
    ArrayOptions,
    FormatName,
    MethodName,
    ReferenceOptions,
    ShapeText,
    TableOptions,
    extents,
    spell,
)
from apps.common.recording import discard, options_for, require_kind
from apps.common.results import Error, Parts, Results, save_arrays

__all__ = [
    "ArrayOptions",
    "Error",
    "FormatName",
    "MethodName",
    "Parts",
    "ReferenceOptions",
    "Results",
    "ShapeText",
    "Source",
    "TableOptions",
    "add_inputs",
    "as_right_factor",
    "check_inputs",
    "discard",
    "extents",
    "on_grid_of",
    "on_root",
    "open_inputs",
    "options_for",
    "parts_of",
    "require_fit_to_scan",
    "require_kept",
    "require_kind",
    "save_arrays",
    "spell",
    "uniform",
]
