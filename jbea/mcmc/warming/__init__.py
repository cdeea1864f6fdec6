"""The warm-up: chains find the mass and its shape, and then the sampler is tuned on their draws."""
