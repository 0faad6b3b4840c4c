"""Linear systems, by conjugate gradients, BiCGStab, multigrid or LU, with iterative refinement."""

from apps.solve.run import record

__all__ = ["record"]
