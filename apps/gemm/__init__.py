"""Products of two matrices, or of a matrix and a vector."""

from apps.gemm.run import record

__all__ = ["record"]
