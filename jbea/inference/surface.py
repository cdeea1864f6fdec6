"""What a fit maximizes, as a function of flat vectors on the host."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import attributing_errors
from jbea.core.precision import cast, working_in
from jbea.core.vectors import flat, shaped
from jbea.engine.backend import local_backend
from jbea.engine.batching.once import compiled
from jbea.models.distribution import Distribution
from jbea.models.model import Model
from jbea.models.regression import Regression
from jbea.numerics.batches import in_batches
from jbea.results import Function, PyTree

CLEARLY = 100  # times a tolerance or a rounding, which chance does not reach
_NEGLIGIBLE = 1e-4  # of the log likelihood: a hundredth of a standard error from the optimum
_SLIGHT = 0.01  # the same for a tenth, past which rounding gets less margin than `CLEARLY`
_CLEAR = 2  # and this much at least
_EPS = float(np.finfo(float).eps)
_FEW_ROWS = 256  # of a curve, up to which a call for its derivatives costs more than they do
_GRAINS = 10  # spacings of the floats that a spread must cover to pass for continuous
_RUNGS = 4.0 ** np.arange(16)  # in spacings: a parameter that feels none has digits to spare


@compiled
def _parts(model: Model, population: PyTree) -> tuple[Array, Array, Array]:
    prior, origin = (jax.vmap(part.log_prob)(population) for part in (model.prior, model.origin))
    return prior, origin, model.totals(population, model.rows)


def _derivatives(
    model: Model, population: PyTree, bases: Array, prior_weight: Array | None, *, robust: bool
) -> tuple[Array, Array]:
    def one(parameters: PyTree, basis: Array) -> tuple[Array, Array]:
        x, unravel = ravel_pytree(parameters)

        def placed(z: Array) -> PyTree:
            return unravel(x + basis @ z)

        here = jnp.zeros_like(x)
        with attributing_errors("the polish (switch it off for a model without derivatives)"):
            gradient, curvature = model.derivatives(here, placed, robust=robust)
            if prior_weight is None:
                return gradient, curvature
            slope = jax.grad(lambda z: model.prior.log_prob(placed(z)))
            bend = jax.jacfwd(slope)(here)
            return gradient + prior_weight * slope(here), curvature - prior_weight * bend

    return jax.vmap(one)(population, bases)


@compiled
def _plain(*arguments: PyTree) -> tuple[Array, Array]:
    return _derivatives(*arguments, robust=False)


@compiled
def _wary(*arguments: PyTree) -> tuple[Array, Array]:
    return _derivatives(*arguments, robust=True)


class Rounding(NamedTuple):
    """What float64 resolves about an optimum. All is in differences of the surface."""

    error: float  # about how far rounding moves a value
    tolerance: float  # two values that differ by less are equally good


class Surface:
    """The log likelihood, plus the log prior for a MAP; -inf outside the prior's support.

    Attributes:
        like: One set of parameters, for its shape.
        low, high: The box around the prior's support.
        spread: Of each coordinate under the starting distribution.
    """

    def __init__(self, model: Model, like: PyTree, spread: np.ndarray, *, with_prior: bool) -> None:
        self.model, self.like, self.spread, self.with_prior = model, like, spread, with_prior
        self.evaluations = 0  # of one row at one point
        self._batch = 32 if isinstance(model, Regression) and model.rows <= _FEW_ROWS else 4
        with working_in("float64"):
            self._placed = jax.device_put(
                cast(model, "float64"), local_backend("float64").devices[0]
            )
            self.low, self.high = map(flat, _bounds(self._placed.prior, like))

    def _batched(self, function: Function, size: int, *arrays: np.ndarray) -> list[np.ndarray]:
        """Calls `function(model, points, *others)` in batches. The points are the first array."""

        def on_batch(x: np.ndarray, *others: np.ndarray) -> PyTree:
            return function(self._placed, shaped(x, self.like), *others)

        self.evaluations += len(arrays[0]) * self.model.rows
        with working_in("float64"):
            return list(in_batches(on_batch, size, *arrays))

    def parts(self, x: np.ndarray, batch: int = 32) -> list[np.ndarray]:
        """The log densities of the prior and of the origin, and the log likelihood."""
        prior, origin, likelihood = self._batched(_parts, batch, x)
        return [prior, origin, np.where(likelihood < np.inf, likelihood, -np.inf)]

    def __call__(self, x: np.ndarray, batch: int = 32) -> np.ndarray:
        prior, _, likelihood = self.parts(x, batch)
        return np.where(prior > -np.inf, likelihood + (prior if self.with_prior else 0), -np.inf)

    def derivatives(self, x: np.ndarray, bases: np.ndarray | None = None) -> list[np.ndarray]:
        """The gradient and minus the Hessian, with zeros where they do not exist.

        They are along the columns of `bases`, one matrix for each point.
        """
        bases = np.eye(x.shape[1])[None].repeat(len(x), 0) if bases is None else bases
        weight = np.float64(1) if self.with_prior else None
        found = self._batched(lambda *args: _plain(*args, weight), self._batch, x, bases)
        if not all(np.isfinite(part).all() for part in found):
            found = self._batched(lambda *args: _wary(*args, weight), self._batch, x, bases)
        return [np.nan_to_num(part, nan=0, posinf=0, neginf=0) for part in found]

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Whether each coordinate is strictly inside the box."""
        return np.asarray((self.low < x) & (x < self.high))

    def unit(self, value: PyTree) -> PyTree:
        """The factor that turns differences near `value` into differences of log likelihood."""
        return self.model.unit_power(value, self.model.rows)

    def error(self, value: PyTree, grain: PyTree) -> PyTree:
        """About how far rounding moves a value. The parameters' own rounding counts too.

        Args:
            grain: The root of twice what it costs to move them by one spacing of the floats.
        """
        return (
            self.model.rounding(value) + grain * self.unit(value) ** -0.5 + (_GRAINS * grain) ** 2
        )

    def rounding(self, x: np.ndarray) -> Rounding:
        """About one point, from steps along each coordinate. It needs no derivative."""
        value = float(self.parts(x[None])[2][0])
        unit, spacings = self.unit(value), _EPS * np.abs(x)
        steps = _RUNGS[:, None, None] * np.diag(spacings)
        sides = (self.parts((x + sign * steps).reshape(-1, len(x)))[2] for sign in (1, -1))
        costs = unit * (value - np.maximum(*sides)).reshape(len(_RUNGS), len(x))
        felt = (costs > 0.5) & (costs < np.inf)
        first = felt.argmax(0)
        cost = np.where(felt.any(0), costs[first, range(len(x))], 0)
        shares = np.sqrt(2 * cost) / _RUNGS[first]  # one spacing, in standard errors
        error = self.error(value, float(np.linalg.norm(shares)) / unit**0.5)
        margin = np.clip(_SLIGHT / unit, _CLEAR * error, CLEARLY * error)
        return Rounding(error, _NEGLIGIBLE / unit + float(margin))


@compiled
def _bounds(prior: Distribution, like: PyTree) -> PyTree:
    return prior.bounds(like)
