"""Fitting and sampling a model."""
