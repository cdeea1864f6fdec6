"""The geometric rate: the spectral radius of a kernel, away from the constants."""
