"""Where chains and densities are probed, and what single steps from there show."""
