"""A function of a pytree, as one of rows of numbers: in compiled code, or on the host."""

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.audit import PastTheEndError
from jbea.core.adapters.functions import ScalarFunction, attributing_errors, noise_of
from jbea.core.precision import working_in
from jbea.core.pytree import pytree
from jbea.core.vectors import flat, shaped
from jbea.results import InputError, PyTree


@pytree
class Objective:
    function: ScalarFunction
    like: PyTree

    def traced(self, x: Array, *keys: Array) -> Array:
        """A function that declares its noise also takes a key for each row."""
        unravel = ravel_pytree(self.like)[1]
        return jax.vmap(lambda row, *key: self.function(unravel(row), *key))(x, *keys)

    def on_host(self, row: np.ndarray) -> float:
        with attributing_errors(self.function.label):
            value = np.asarray(self.function.function(shaped(row.copy(), self.like)))
        if value.size != 1 or value.dtype.kind not in "biuf":
            found = f"shape {value.shape}" if value.size != 1 else repr(value.item())
            raise InputError(f"{self.function.label} must return one real number, got {found:.60}")
        return float(value.item())

    def needs_host(self, host: bool | None) -> bool:
        """Returns `host` if it is given, and else whether JAX cannot trace the function.

        A function that fails for another reason will fail again, with its cause, on the host.
        """
        if noise_of(self.function):
            if host:
                raise InputError(
                    "es.noisy draws its noise from a JAX key, so it cannot have host=True"
                )
            return False
        if host is not None:
            return host
        try:
            with working_in("float64"):
                jax.eval_shape(lambda x: self.traced(x), flat(self.like)[None])
        except PastTheEndError:
            raise
        except InputError:
            return True
        return False
