"""Burn-in, measurement and stopping, for any stationary average."""
