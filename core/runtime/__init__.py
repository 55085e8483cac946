"""Compilation with numba and its cache, SIMD vectors, and threads."""
