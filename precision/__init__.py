"""Number formats and correctly rounded arithmetic."""

from precision.arrays import round

__all__ = ["round"]
