"""The emulator beside times that were measured on real machines."""

from apps.validation.comparison import compare, errors

__all__ = ["compare", "errors"]
