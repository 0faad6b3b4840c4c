"""What the applications that take arrays and give arrays share."""

from apps.common.inputs import ArrayOptions, ShapeText, extents, on_root, open_input, uniform
from apps.common.results import Error, Results

__all__ = [
    "ArrayOptions",
    "Error",
    "Results",
    "ShapeText",
    "extents",
    "on_root",
    "open_input",
    "uniform",
]
