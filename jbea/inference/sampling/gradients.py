"""Sampling by small populations that follow the gradient, as a model of many parameters needs."""

import jax
import numpy as np

from jbea.core.draws import Key, seed_of
from jbea.core.precision import cast, working_in
from jbea.core.vectors import shaped
from jbea.engine.batching.once import compiled, probe
from jbea.inference.islands import first_draws, nowhere
from jbea.inference.sampling.bridge_sampling import bridged, pooled
from jbea.inference.sampling.differences import drifting
from jbea.inference.sampling.draws import Asked, Drawn, about_nan, crowding
from jbea.inference.sampling.gradient_smc import (
    ACCEPTED,
    LENGTH,
    GradientSMC,
    Stretch,
    adapted,
    paths_of,
    temper,
    widest,
)
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.parameters import Ends
from jbea.models.supports import Chart
from jbea.results import Fault, PyTree, Status, count
from jbea.smc.hamiltonian import Paths, UnconstrainedPosterior

_STRETCHES = (4, 8, 32, 32, 64, 128, 256)  # paths, for each of `passes`
_LEAST_ESS = 8  # independent draws in a chain's stretch, so that it has long forgotten its start
_DIVERGENT = 5e-4  # the share of paths that may diverge. Each shows a place that none can enter
_SLOWER, _SLOWEST = 0.6, 0.1  # factors on the step size against divergences: each time, and in all
_MOST_LEAPS = 128
_FUNNEL = (
    "of the gradient paths diverged, even with short steps: the posterior has a funnel or a hard "
    "edge. In a hierarchy, write each effect as mean + scale * z with a standard normal z. For an "
    "edge, give the prior that bound, or use moves='differences'."
)

_POPULATION = 32  # individuals, each of which gives as many draws
_NEAR = 0.25  # of their median: draws of one sign that come this near to 0 may have a bound there


def settle(smc: GradientSMC, paths: Paths, passes: int, names: list[str]) -> tuple[Stretch, str]:
    """Nothing adapts within a stretch."""
    root, step_size, length, caution = np.asarray(paths.root), float(paths.step_size), LENGTH, 1.0
    for steps in _STRETCHES:
        paths = paths_of(1.0, root, step_size, length, _MOST_LEAPS)
        stretch = smc.move(paths, passes * steps, "moving at the final target")
        diverging = stretch.divergent > _DIVERGENT
        doubt = f"{stretch.divergent:.2%} {_FUNNEL}" if diverging else _unsettled(stretch, names)
        if (not doubt and steps > _STRETCHES[0]) or (diverging and caution < _SLOWEST):
            break
        if _ess(stretch).min() * _STRETCHES[-1] / steps < _LEAST_ESS:  # the longest would not do
            break
        root = smc.shape(stretch.u, stretch.gradient)
        length = LENGTH * max(widest(stretch.u.reshape(-1, len(names)), root), 1)
        if diverging:
            caution, step_size = caution * _SLOWER, step_size * _SLOWER
        if caution == 1 or stretch.accepted < ACCEPTED:
            step_size = adapted(step_size, stretch.accepted)
    return stretch, doubt


def _chains(stretch: Stretch) -> np.ndarray:
    both = np.concatenate([stretch.u, stretch.log_density[..., None]], -1)
    return both.reshape(-1, *both.shape[2:])


def _ess(stretch: Stretch) -> np.ndarray:
    """Of one chain, in independent draws of each coordinate and of the log density."""
    chains = _chains(stretch)
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(chains.var((0, 1)) / chains.mean(1).var(0), nan=1))


def _unsettled(stretch: Stretch, names: list[str]) -> str:
    chains, ess, names = _chains(stretch), _ess(stretch), [*names, "the log density"]
    if ess.min() < min(_LEAST_ESS, chains.shape[1] / 2):
        return (
            f"In {names[ess.argmin()]}, an individual's last stretch was worth only "
            f"{ess.min():.1f} independent draws. It mixes slowly, as in a funnel, or there are "
            "several modes. Raise passes, write a hierarchy's effects as mean + scale * z, or for "
            "modes use moves='differences'."
        )
    if name := drifting(chains[:, 0], chains[:, -1], names):
        return f"Further moves still changed the law of {name}. Raise passes."
    return ""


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
