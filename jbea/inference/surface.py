"""What a fit maximizes, as a function of flat vectors on the host."""

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.border.functions import blame
from jbea.core.precision import cast, working_in
from jbea.core.vectors import flat, shaped
from jbea.engine.backends.backend import local_backend
from jbea.engine.compile.once import compiled
from jbea.models.model import Model
from jbea.models.priors import Distribution
from jbea.results import Function, PyTree

CLEARLY = 100  # times a tolerance or a rounding, which chance does not reach
_NEGLIGIBLE = 1e-4  # of the log likelihood: a hundredth of a standard error from the optimum


@compiled
def _parts(model: Model, population: PyTree) -> tuple[Array, Array, Array]:
    prior, origin = (jax.vmap(part.log_prob)(population) for part in (model.prior, model.origin))
    return prior, origin, model.totals(population, model.rows)


@compiled
def _derivatives(
    model: Model, population: PyTree, prior_weight: Array | None
) -> tuple[Array, Array]:
    def one(parameters: PyTree) -> tuple[Array, Array]:
        x, unravel = ravel_pytree(parameters)
        with blame("the polish (switch it off for a model without derivatives)"):
            gradient, curvature = model.derivatives(x, unravel)
            if prior_weight is None:
                return gradient, curvature
            slope = jax.grad(lambda x: model.prior.log_prob(unravel(x)))
            bend = jax.jacfwd(slope)(x)
            return gradient + prior_weight * slope(x), curvature - prior_weight * bend

    return jax.vmap(one)(population)


class Surface:
    """The log likelihood, plus the log prior for a MAP; -inf outside the prior's support.

    Attributes:
        like: One set of parameters, for its shape.
        low, high: The box around the prior's support.
        spread: Of each coordinate under the starting distribution.
    """

    def __init__(self, model: Model, like: PyTree, spread: np.ndarray, *, with_prior: bool) -> None:
        self.model, self.like, self.spread, self.with_prior = model, like, spread, with_prior
        with working_in("float64"):
            self._placed = jax.device_put(
                cast(model, "float64"), local_backend(float64=True).devices[0]
            )
            self.low, self.high = map(flat, _bounds(self._placed.prior, like))

    def _batched(
        self, function: Function, x: np.ndarray, size: int, *args: PyTree
    ) -> list[np.ndarray]:
        """In batches of one size, so that nothing compiles twice."""
        padded = np.resize(x, (-(-len(x) // size), size, x.shape[-1]))
        with working_in("float64"):
            outs = [function(self._placed, shaped(part, self.like), *args) for part in padded]
        return [np.concatenate(parts)[: len(x)] for parts in zip(*outs, strict=True)]

    def parts(self, x: np.ndarray, batch: int = 32) -> list[np.ndarray]:
        """The log densities of the prior and of the origin, and the log likelihood."""
        prior, origin, likelihood = self._batched(_parts, x, batch)
        return [prior, origin, np.where(likelihood < np.inf, likelihood, -np.inf)]

    def __call__(self, x: np.ndarray, batch: int = 32) -> np.ndarray:
        prior, _, likelihood = self.parts(x, batch)
        return np.where(prior > -np.inf, likelihood + (prior if self.with_prior else 0), -np.inf)

    def derivatives(self, x: np.ndarray) -> list[np.ndarray]:
        """The gradient and minus the Hessian, with zeros where they do not exist."""
        found = self._batched(_derivatives, x, 4, np.float64(1) if self.with_prior else None)
        return [np.nan_to_num(part, nan=0, posinf=0, neginf=0) for part in found]

    def unit(self, value: float) -> float:
        """The factor that turns differences near `value` into differences of log likelihood."""
        return float(self.model.unit_power(value, self.model.rows))

    def tolerance(self, value: float) -> float:
        """Two values that differ by less are equally good."""
        return _NEGLIGIBLE / self.unit(value) + CLEARLY * self.model.rounding(value)


@compiled
def _bounds(prior: Distribution, like: PyTree) -> PyTree:
    return prior.bounds(like)
