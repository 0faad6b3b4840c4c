"""Stencils: heat, seismic waves, or a user's own kernel, stepped in time."""

from apps.stencil.run import record

__all__ = ["record"]
