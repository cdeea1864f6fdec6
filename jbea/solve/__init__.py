"""Fitting, sampling and minimizing, with the same kernels."""
