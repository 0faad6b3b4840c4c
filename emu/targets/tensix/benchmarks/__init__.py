"""Tenstorrent's published benchmarks, each as the kernels that its cores run."""
