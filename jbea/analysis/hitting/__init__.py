"""How many steps a kernel takes to reach a set."""
