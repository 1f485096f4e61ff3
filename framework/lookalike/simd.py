"""Vector instructions for numba kernels."""
