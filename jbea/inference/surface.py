"""What a fit maximizes, as a function of flat vectors on the host."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.probing import is_ours
from jbea.core.precision import cast, working_in
from jbea.core.vectors import flat, shaped
from jbea.engine.backend import local_backend
from jbea.engine.batching.once import compiled, program_of
from jbea.engine.questions import recalled
from jbea.models.distribution import Distribution
from jbea.models.model import Model
from jbea.models.priors import Flat, Uniform
from jbea.models.regression import Regression
from jbea.numerics.batches import in_batches
from jbea.results import Arrays, Function, PyTree

SAFETY_FACTOR = 100  # a difference of so many tolerances or rounding errors is no accident
_NEGLIGIBLE = 1e-4  # of the log likelihood: a hundredth of a standard error from the optimum
_SLIGHT = 0.01  # the same for a tenth. Past this, rounding gets less than the whole safety factor
_LEAST_SAFETY_FACTOR = 2
_SAME = 1e-12  # relatively: values from batches of two sizes may differ by a rounding
_EPS = float(np.finfo(float).eps)
_FEW_ROWS = 256  # of a curve, up to which a call for its derivatives costs more than they do
_MANY_ROWS = 10**5  # from which the points that only fill a batch cost more than its call
_SPACINGS = 10  # of the floats, that a spread must cover to pass for continuous
_TRIAL_STEPS = 4.0 ** np.arange(16)  # in spacings: a parameter that feels none has digits to spare


class LogDensities(NamedTuple):
    """The log densities at some points. The origin is the distribution of a search's starts."""

    prior: np.ndarray
    origin: np.ndarray
    likelihood: np.ndarray


class Rounding(NamedTuple):
    """What float64 resolves about an optimum, in differences of the surface's values."""

    error: float  # about how far rounding moves a value
    tolerance: float  # two values that differ by less are equally good


class Surface:
    """The log likelihood, plus the log prior for a MAP. Outside the prior's support it is -inf.

    Points are the rows of a NumPy array.

    Attributes:
        like: One set of parameters, for its shape.
        low, high: The box around the prior's support.
        spread: The width of each coordinate under the starting distribution.
        evaluations: How often one row of data has been evaluated at one point.
    """

    def __init__(self, model: Model, like: PyTree, spread: np.ndarray, *, with_prior: bool) -> None:
        self.model, self.like, self.spread, self.with_prior = model, like, spread, with_prior
        self.evaluations, self._programs = 0, dict[tuple[Function, int], Function]()
        self._batch = 32 if isinstance(model, Regression) and model.rows <= _FEW_ROWS else 4
        self._most = 4 if model.rows > _MANY_ROWS else 2**31  # points in a call for their values
        with working_in("float64"):
            device = local_backend("float64").devices[0]
            self._placed = jax.device_put(cast(model, "float64"), device)
            self._like = jax.device_put(cast(like, "float64"), device)
            self.low, self.high = map(flat, _bounds(self._placed.prior, like))
        # Where the prior is only a box, the programs need none of it, and are much smaller.
        self._boxed = not with_prior and _is_a_box(model.prior)
        self._needed = self._placed
        if self._boxed:
            self._needed = copy.copy(self._placed)
            self._needed.prior, self._needed.initial = Distribution(Flat(), "prior"), None

    def _batched(
        self, function: Function, model: Model, size: int, *arrays: np.ndarray, shared: PyTree = ()
    ) -> PyTree:
        """Calls `function(model, like, points, *others, *shared)` on batches of the arrays."""

        def on_batch(x: np.ndarray, *others: np.ndarray) -> PyTree:
            given = model, self._like, x, *others, *shared
            if (function, size) not in self._programs:
                self._programs[function, size] = program_of(function, given)
            return self._programs[function, size](*given)

        self.evaluations += len(arrays[0]) * self.model.rows
        with working_in("float64"):
            return in_batches(on_batch, size, *arrays)

    def log_densities(self, x: np.ndarray, batch: int = 32) -> LogDensities:
        """A likelihood that is NaN or infinite counts as 0."""
        size = min(batch, self._most)
        prior, origin, likelihood = self._batched(_log_densities, self._placed, size, x)
        return LogDensities(prior, origin, _finite_above(likelihood))

    def log_likelihoods(self, x: np.ndarray, batch: int = 32) -> np.ndarray:
        if not self._boxed:
            return self.log_densities(x, batch).likelihood
        return _finite_above(self._batched(_totals, self._needed, min(batch, self._most), x))

    def log_likelihood_at(self, point: np.ndarray) -> float:
        return float(self.log_likelihoods(point[None])[0])

    def __call__(self, x: np.ndarray, batch: int = 32) -> np.ndarray:
        if self._boxed:
            inside = ((self.low <= x) & (x <= self.high)).all(1)
            return np.where(inside, self.log_likelihoods(x, batch), -np.inf)
        prior, _, likelihood = self.log_densities(x, batch)
        possible = (prior > -np.inf) & (likelihood > -np.inf)
        added = np.where(possible & self.with_prior, prior, 0)
        return np.where(possible, likelihood + added, -np.inf)

    def derivatives(self, x: np.ndarray, bases: np.ndarray | None = None) -> list[np.ndarray]:
        """Returns the gradient and minus the Hessian, with zeros where they do not exist.

        Args:
            bases: A matrix for each point, along whose columns they are taken.
        """
        bases = np.eye(x.shape[1])[None].repeat(len(x), 0) if bases is None else bases
        prior_weight = np.float64(1) if self.with_prior else None

        def by(method: Function) -> PyTree:
            return self._batched(
                method, self._needed, self._batch, x, bases, shared=(prior_weight,)
            )

        found = by(_ordinary_derivatives)
        if not all(np.isfinite(part).all() for part in found):
            found = by(_robust_derivatives)
        return [np.nan_to_num(part, nan=0, posinf=0, neginf=0) for part in found]

    def searched(self, what: str, given: list[PyTree], search: Callable[[], Arrays]) -> Arrays:
        """Returns `search()`, which a checkpoint keeps while its points `x` have their `values`.

        Args:
            given: All that the search depends on, with the surface's values where it begins.
        """
        before = self.evaluations

        def counted() -> Arrays:
            self.evaluations = before
            return search() | {"evaluations": np.array(self.evaluations - before)}

        def holds(found: Arrays) -> bool:
            x, values = found["x"], found["values"]
            return not len(x) or np.allclose(self(x), values, _SAME, 0)

        found = recalled(what, [*given, self.low, self.high], counted, holds)
        self.evaluations = before + int(found["evaluations"])
        return found

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Returns whether each coordinate is strictly inside the box."""
        return np.asarray((self.low < x) & (x < self.high))

    def unit_power(self, value: PyTree) -> PyTree:
        """Returns the factor that turns differences near `value` into those of a log likelihood.

        It is 1, unless the surface is a sum of squares whose errors have an unknown size.
        """
        return self.model.unit_power(value, self.model.rows)

    def rounding_error(self, value: PyTree, spacing: PyTree) -> PyTree:
        """Returns about how far rounding moves a value, that of the parameters included.

        Args:
            spacing: The distance to the next floats of the parameters, in units in which the
                surface falls by distance^2 / 2.
        """
        first_order = spacing * self.unit_power(value) ** -0.5
        return self.model.rounding(value) + first_order + (_SPACINGS * spacing) ** 2

    def rounding(self, point: np.ndarray) -> Rounding:
        """Measures rounding about an optimum. It needs no derivative.

        Along each coordinate, a step grows from one spacing of the floats until the log likelihood
        falls by a half. That tells what share of a standard error one spacing is.
        """
        value, dim = self.log_likelihood_at(point), len(point)
        unit = self.unit_power(value)
        steps = _TRIAL_STEPS[:, None, None] * np.diag(_EPS * np.abs(point))
        sides = [self.log_likelihoods((point + sign * steps).reshape(-1, dim)) for sign in (1, -1)]
        falls = unit * (value - np.maximum(*sides)).reshape(len(_TRIAL_STEPS), dim)
        felt = (falls > 0.5) & (falls < np.inf)
        first = felt.argmax(0)
        fall = np.where(felt.any(0), falls[first, range(dim)], 0)
        spacings = np.sqrt(2 * fall) / _TRIAL_STEPS[first]  # in standard errors
        error = self.rounding_error(value, float(np.linalg.norm(spacings)) / unit**0.5)
        margin = np.clip(_SLIGHT / unit, _LEAST_SAFETY_FACTOR * error, SAFETY_FACTOR * error)
        return Rounding(error, _NEGLIGIBLE / unit + float(margin))


@compiled
def _bounds(prior: Distribution, like: PyTree) -> PyTree:
    return prior.bounds(like)


def _is_a_box(prior: Distribution) -> bool:
    """Whether its density is positive exactly between its ends, which belong to it."""
    parts = prior.parts.values() if isinstance(prior.parts, dict) else [prior.parts]
    return all(isinstance(part, Uniform) and is_ours(part) for part in parts)


def _finite_above(log_likelihoods: np.ndarray) -> np.ndarray:
    return np.where(log_likelihoods < np.inf, log_likelihoods, -np.inf)


def _totals(model: Model, like: PyTree, x: Array) -> Array:
    return model.totals(shaped(x, like), model.rows)


def _log_densities(model: Model, like: PyTree, x: Array) -> tuple[Array, Array, Array]:
    population = shaped(x, like)
    prior, origin = (jax.vmap(part.log_prob)(population) for part in (model.prior, model.origin))
    return prior, origin, model.totals(population, model.rows)


def _derivatives(
    model: Model,
    like: PyTree,
    points: Array,
    bases: Array,
    prior_weight: Array | None,
    *,
    robust: bool,
) -> tuple[Array, Array]:
    def at_one(parameters: PyTree, basis: Array) -> tuple[Array, Array]:
        x, unravel = ravel_pytree(parameters)

        def moved(z: Array) -> PyTree:
            return unravel(x + basis @ z)

        zero = jnp.zeros_like(x)
        with attributing_errors("the polish (switch it off for a model without derivatives)"):
            gradient, curvature = model.derivatives(zero, moved, robust=robust)
            if prior_weight is None:
                return gradient, curvature
            prior_gradient = jax.grad(lambda z: model.prior.log_prob(moved(z)))
            prior_hessian = jax.jacfwd(prior_gradient)(zero)
            gradient += prior_weight * prior_gradient(zero)
            return gradient, curvature - prior_weight * prior_hessian

    return jax.vmap(at_one)(shaped(points, like), bases)


def _ordinary_derivatives(*arguments: PyTree) -> tuple[Array, Array]:
    return _derivatives(*arguments, robust=False)


def _robust_derivatives(*arguments: PyTree) -> tuple[Array, Array]:
    """They are slower, but stay finite where a formula passes through 0 or infinity."""
    return _derivatives(*arguments, robust=True)
