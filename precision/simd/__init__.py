"""Correctly rounded SIMD arithmetic, as emitters of LLVM IR."""
