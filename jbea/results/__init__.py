"""What every answer is made of. Imports no JAX."""
