"""Families of problems with known answers, for `trials.py`. Each takes a generator and a key."""
