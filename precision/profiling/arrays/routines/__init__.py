"""Compiled routines of NumPy and SciPy, written out so that each of their steps is rounded."""
