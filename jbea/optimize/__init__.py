"""Minimizing a function."""
