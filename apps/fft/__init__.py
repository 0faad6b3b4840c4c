"""Fourier transforms in one to three dimensions."""

from apps.fft.run import record

__all__ = ["record"]
