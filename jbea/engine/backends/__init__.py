"""All that depends on the hardware."""
