"""How many evaluations a strategy takes to reach a target."""
