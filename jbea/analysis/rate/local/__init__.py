"""The rate near a minimum of a smooth function."""
