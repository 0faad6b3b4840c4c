"""Kernels: traced into a graph, rewritten, and compiled or evaluated."""
