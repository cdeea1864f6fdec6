"""How soon a chain forgets its start."""
