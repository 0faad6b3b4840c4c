"""The emulator beside times that were measured on real machines."""

from apps.validation.comparison import compare, errors
from apps.validation.plot import require_picture, save_plot

__all__ = ["compare", "errors", "require_picture", "save_plot"]
