"""Posterior draws, the checks on them, and the evidence."""
