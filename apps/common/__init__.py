"""What the applications share: options, inputs, results and their errors."""

from apps.common.inputs import (
    Source,
    check_inputs,
    on_root,
    open_input,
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
    "check_inputs",
    "discard",
    "extents",
    "on_root",
    "open_input",
    "options_for",
    "parts_of",
    "require_fit_to_scan",
    "require_kept",
    "require_kind",
    "save_arrays",
    "spell",
    "uniform",
]
