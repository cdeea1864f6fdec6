"""Numerical pieces that know no kernel: each takes and gives arrays."""
