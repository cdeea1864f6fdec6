"""What changes with a constant: derivatives, sweeps and tuning."""
