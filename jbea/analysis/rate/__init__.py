"""How fast a strategy converges, and whether it has a rate at all."""
