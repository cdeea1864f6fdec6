"""How each field of a strategy's state changes with the scale of the problem, found by test."""
