"""How fast the paths of a kernel that commutes with scaling grow, and how fast their moments do."""
