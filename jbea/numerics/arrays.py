"""What lets one function serve NumPy arrays on the host and JAX arrays under a trace."""

import jax
import jax.numpy as jnp
import numpy as np

from jbea.results import PyTree


def array_module(*arrays: PyTree) -> PyTree:
    """Returns `jax.numpy` if any of the arrays is JAX's, traced or not, and otherwise `numpy`."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
