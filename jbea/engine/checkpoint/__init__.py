"""Saving a computation as it goes, and resuming it."""
