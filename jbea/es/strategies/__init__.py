"""One file for each strategy, named as the function that makes it."""
