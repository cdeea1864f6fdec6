"""Sampling by small populations that follow the gradient, as a model of many parameters needs."""

import jax
import numpy as np

from jbea.core.draws import Key, seed_of
from jbea.core.precision import cast, working_in
from jbea.core.vectors import shaped
from jbea.engine.batching.once import compiled, probe
from jbea.inference.islands import first_draws, nowhere
from jbea.inference.sampling.bridge_sampling import bridged, pooled
from jbea.inference.sampling.drawn import Asked, Drawn, about_nan
from jbea.inference.sampling.edges import crowding
from jbea.inference.sampling.gradient_smc import (
    GradientSMC,
    temper,
)
from jbea.inference.sampling.stretches import settle
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.ranges import Ends
from jbea.models.supports import Chart
from jbea.results import Fault, PyTree, Status, count
from jbea.smc.hamiltonian import UnconstrainedPosterior

_POPULATION = 32  # individuals, each of which gives as many draws
_NEAR = 0.25  # of their median: draws of one sign that come this near to 0 may have a bound there


def by_gradients(model: Model, chart: Chart, asked: Asked, key: Key) -> Drawn:
    size = _POPULATION if asked.population is None else count("population", asked.population, 8)
    x, like = first_draws(model, asked.chains * size, key)
    surface = Surface(model, like, x.std(0), with_prior=True)
    posterior = UnconstrainedPosterior(model, asked.power, like, *_ends(surface, x))
    smc = GradientSMC(posterior, x.reshape(asked.chains, size, -1), key)
    if not np.isfinite(smc.state.log_density).any():
        raise nowhere(model, len(x))
    random, names = np.random.default_rng(seed_of(key)), chart.names(like)
    paths, stretch, doubt = temper(smc, asked.passes, random)
    if not doubt:
        stretch, doubt = settle(smc, paths, asked.passes, names)

    kept = slice(None if asked.population is None else -1, None)
    u, densities = (np.swapaxes(part[:, :, kept], 1, 2) for part in stretch[:3:2])
    u, densities = u.reshape(asked.chains, -1, len(names)), densities.reshape(asked.chains, -1)
    x = _closed(posterior, u)
    fault = crowding(x, surface, chart) or (Fault(Status.UNCONVERGED, doubt) if doubt else None)
    evidence, remark = None, ""
    if not fault and model.prior.proper and u.shape[1] > 2 * len(names):

        def log_density(u: np.ndarray) -> np.ndarray:
            with working_in("float64"):
                return np.asarray(_densities(cast(posterior, "float64"), u))

        evidence, remark = pooled(bridged(u, densities, log_density, random), None)
    spent, remarks = (
        (smc.gradients * model.rows, smc.ensemble.steps),
        (remark, *about_nan(smc.invalid)),
    )
    return Drawn("gradients", x, like, size, *spent, fault, size, evidence, remarks)


@probe
def _closed(posterior: UnconstrainedPosterior, u: jax.Array) -> jax.Array:
    return jax.vmap(jax.vmap(posterior.closed))(u)[0]


@compiled
def _densities(posterior: UnconstrainedPosterior, u: jax.Array) -> jax.Array:
    origin, gain = jax.lax.map(posterior.scores, u, batch_size=_POPULATION)
    return jax.numpy.where(origin + gain < np.inf, origin + gain, -np.inf)


@probe
def _supported(model: Model, parameters: PyTree) -> jax.Array:
    return jax.vmap(model.prior.log_prob)(parameters) > -np.inf


def _ends(surface: Surface, x: np.ndarray) -> Ends:
    """The bounds. A user's own prior does not tell that a scale is positive, but it shows."""
    low, positive = surface.low.copy(), (x > 0).all(0) & (x.min(0) < _NEAR * np.median(x, 0))
    if len(axes := np.flatnonzero(positive & (low == -np.inf))):
        mirrored = x[x[:, axes].argmin(0)] * (1 - 2 * np.eye(len(low))[axes])
        low[axes[~_supported(surface.model, shaped(mirrored, surface.like))]] = 0
    return low, surface.high
