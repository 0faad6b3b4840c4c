"""The precision profiler, in the manner of RAPTOR: for kernels, and for ordinary NumPy code."""
