"""Where sampling begins: draws from the model's origin, and the coordinates to move in."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from jbea.core.adapters.functions import attributing_errors, require_same_shapes
from jbea.core.draws import Key, fold, key_words, wrap
from jbea.core.pytree import as_floats
from jbea.core.streams import round_of
from jbea.core.vectors import flat, shaped
from jbea.engine.batching.once import probe
from jbea.engine.starts import as_starts
from jbea.inference.islands import dimension, first_draws, no_likelihood_error
from jbea.inference.modes.cancellation import is_spoiled
from jbea.inference.modes.density import Density
from jbea.models.model import Model, parameter_shapes
from jbea.models.supports import Chart, freed
from jbea.numerics.bijectors import TailBijector
from jbea.numerics.bounds import Ends
from jbea.numerics.preconditioning import typical_sizes
from jbea.results import Function, InputError, PyTree
from jbea.smc.posterior import FlatPosterior

_DRAWS, _ROUNDS = 2048, 16  # from the origin at a time, and times that they may be drawn
_CENTRED = 64  # draws, whose median is an ordinary place
_NEAR = 0.25  # of their median: draws of one sign that come this near to 0 may have a bound there
_UNDEFINED = 0.9  # the share of draws without a finite gradient, from which the model has none


class Origin(NamedTuple):
    """The start of a run.

    Attributes:
        bounds: Of the model's flat coordinates.
        u: Draws from the origin that the data do not rule out, in the sampler's coordinates.
        possible: Their share of all draws.
        has_gradient: Whether JAX gives the posterior a finite gradient.
    """

    posterior: FlatPosterior
    density: Density
    bounds: Ends
    u: np.ndarray
    possible: float
    has_gradient: bool

    def spoiled(self, u: np.ndarray) -> np.ndarray:
        """Returns at which rows rounding has made the density meaningless."""
        return is_spoiled(self.density, u, np.median(self.u[:_CENTRED], 0))

    def compressed(self, tails: TailBijector) -> "Origin":
        """Returns the same start, in coordinates with shorter tails."""
        posterior, u = dataclasses.replace(self.posterior, tails=tails), tails.compress(self.u)
        return self._replace(
            posterior=posterior, density=Density(posterior, u[0], scale=typical_sizes(u)), u=u
        )


def flat_posterior(model: Model, power: float, *, unbounded: bool) -> tuple[FlatPosterior, Ends]:
    """Also returns the bounds that the prior declares. With `unbounded` they lie at infinity."""
    like = jax.tree.map(lambda x: np.zeros(x.shape), parameter_shapes(model))
    low, high = map(flat, _declared_bounds(model, like))
    ends = (low, high) if unbounded and np.isfinite([low, high]).any() else None
    return FlatPosterior(model, power, like, ends), (low, high)


def origin_of(
    posterior: FlatPosterior, declared: Ends, size: int, key: Key, *, unbounded: bool
) -> Origin:
    """Draws at least `size` points. The first two arguments are those of `flat_posterior`."""
    model = posterior.model
    density = Density(posterior, declared[0], scale=np.ones_like(declared[0]))  # which compiles
    x, like = first_draws(model, _DRAWS, round_of(key, 0))
    bounds = _bounds(model, x[np.isfinite(x).all(1)], like, declared)
    with np.errstate(all="ignore"):
        if unbounded and not np.array_equal(bounds, declared):
            posterior = dataclasses.replace(posterior, ends=bounds)
            density = Density(posterior, x[0], scale=density.scale)
        u = posterior.unconstrain(x)
        density.scale = typical_sizes(np.nan_to_num(u))
        kept, rounds = [_possible(density, u[np.isfinite(x).all(1)])], 1
        while sum(map(len, kept)) < size and rounds < _ROUNDS + size // _DRAWS:
            x, rounds = first_draws(model, _DRAWS, round_of(key, rounds))[0], rounds + 1
            u = posterior.unconstrain(x)
            kept.append(_possible(density, u[np.isfinite(x).all(1)]))
    if not len(u := np.vstack(kept)):
        raise no_likelihood_error(model, rounds * _DRAWS)
    has_gradient = density.differentiable and bool(
        np.mean(~np.isfinite(density.with_gradient(u[:256])[1]).all(1)) < _UNDEFINED
    )
    return Origin(posterior, density, bounds, u, len(u) / (rounds * _DRAWS), has_gradient)


def _possible(density: Density, u: np.ndarray) -> np.ndarray:
    return u[np.isfinite(density(u))] if len(u) else u


def free_starts(starts: PyTree, model: Model, chart: Chart, key: Key) -> np.ndarray:
    """Returns a user's starts as rows, in the flat coordinates of the freed model."""
    if starts is None:
        return np.empty((0, dimension(freed(model, volume=True))))
    given = as_starts(None, starts, None)
    points = given.points
    if given.draw:
        points = _drawn(given.draw, fold(key_words(key), np.arange(given.chains)).T)
    free, log_priors = _free_points(model, chart, points)
    if not (inside := (log_priors > -np.inf) & np.isfinite(flat(free, 1)).all(1)).all():
        raise InputError(f"start {inside.argmin()} of starts lies outside the prior's support")
    return flat(free, 1)


@probe
def _drawn(draw: Function, words: jax.Array) -> PyTree:
    with attributing_errors("starts"):
        return jax.vmap(lambda each: draw(wrap(each)))(words)


@probe
def _free_points(model: Model, chart: Chart, points: PyTree) -> PyTree:
    like = parameter_shapes(model)

    def one(point: PyTree) -> PyTree:
        if isinstance(like, dict) and isinstance(point, dict):  # draws may hold more
            point = {name: x for name, x in point.items() if name in like}
        require_same_shapes(like, point, "each of starts must have the shape {}, got {}")
        return chart.free(as_floats(point)), model.prior.log_prob(as_floats(point))

    return jax.vmap(one)(points)


@probe
def _declared_bounds(model: Model, like: PyTree) -> PyTree:
    return model.prior.bounds(like)


@probe
def _supported(model: Model, parameters: PyTree) -> jax.Array:
    return jax.vmap(model.prior.log_prob)(parameters) > -np.inf


def _bounds(model: Model, x: np.ndarray, like: PyTree, declared: Ends) -> Ends:
    """Returns the prior's bounds, with 0 for a positive coordinate that declares none.

    A user's own prior has no bounds to read. If all draws of a coordinate are positive and come
    near to 0, the nearest one is mirrored, to test whether the support ends there.
    """
    low, high = declared[0].copy(), declared[1]
    if not len(x):
        raise no_likelihood_error(model, _DRAWS)
    positive = (x > 0).all(0) & (x.min(0) < _NEAR * np.median(x, 0))
    if len(axes := np.flatnonzero(positive & (low == -np.inf))):
        mirrored = x[x[:, axes].argmin(0)] * (1 - 2 * np.eye(len(low))[axes])
        low[axes[~_supported(model, shaped(mirrored, like))]] = 0
    return low, high
