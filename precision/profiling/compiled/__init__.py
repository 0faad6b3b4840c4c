"""Profiling C, C++ and Fortran: their LLVM IR is rewritten to round, count and carry shadows."""
