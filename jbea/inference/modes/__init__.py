"""A search for the modes of a density, apart from any chain or population that samples it."""
