"""One file for each sampler, named as the function that makes it."""
