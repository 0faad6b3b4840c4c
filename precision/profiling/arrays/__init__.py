"""Profiling ordinary NumPy code: its arrays stay f64, and each operation on them is rounded."""
