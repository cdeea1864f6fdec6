"""Runs any kernel as an ensemble of independent chains. Knows no algorithm."""
