"""Sampling by small populations that follow the gradient, as a model of many parameters needs."""

import jax
import numpy as np

from jbea.core.draws import Key, seed_of
from jbea.core.precision import cast, working_in
from jbea.core.vectors import shaped
from jbea.engine.batching.once import compiled, probe
from jbea.inference.islands import first_draws, no_likelihood_error
from jbea.inference.sampling.bridge_sampling import bridge_sampling, pooled
from jbea.inference.sampling.differences import drifting
from jbea.inference.sampling.draws import PosteriorDraws, SampleOptions, about_nan, check_edges
from jbea.inference.sampling.gradient_smc import (
    PATH_LENGTH,
    TARGET_ACCEPTANCE,
    GradientSMC,
    Snapshots,
    adapted,
    hmc_settings,
    temper,
)
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.supports import Chart
from jbea.numerics.bounds import Ends
from jbea.numerics.preconditioning import widest
from jbea.results import Fault, PyTree, Status, count
from jbea.smc.hamiltonian import HMCSettings, UnconstrainedPosterior

_STRETCHES = (4, 8, 32, 32, 64, 128, 256)  # paths, for each of `passes`
_LEAST_ESS = 8  # independent draws in a chain's stretch, so that it has long forgotten its start
_DIVERGENT = 5e-4  # the share of paths that may diverge. Each shows a place that none can enter
_SLOWER, _SLOWEST = 0.6, 0.1  # factors on the step size against divergences: each time, and in all
_MOST_LEAPFROG_STEPS = 128
_FUNNEL = (
    "of the gradient paths diverged, even with short steps: the posterior has a funnel or a hard "
    "edge. In a hierarchy, write each effect as mean + scale * z with a standard normal z. For an "
    "edge, give the prior that bound, or use moves='differences'."
)

_POPULATION = 32  # individuals, each of which gives as many draws
_NEAR = 0.25  # of their median: draws of one sign that come this near to 0 may have a bound there


def settle(
    smc: GradientSMC, settings: HMCSettings, passes: int, names: list[str]
) -> tuple[Snapshots, str]:
    """Moves the populations for ever longer stretches, and adapts the moves only between those.

    Returns the last stretch, and a message if it is no sample of the posterior.
    """
    root, step_size = np.asarray(settings.root), float(settings.step_size)
    length, slowdown = PATH_LENGTH, 1.0
    for steps in _STRETCHES:
        settings = hmc_settings(1.0, root, step_size, length, _MOST_LEAPFROG_STEPS)
        stretch = smc.move(settings, passes * steps, "moving at the final target")
        diverging = stretch.divergent > _DIVERGENT
        failure = (
            f"{stretch.divergent:.2%} {_FUNNEL}" if diverging else check_mixing(stretch, names)
        )
        if (not failure and steps > _STRETCHES[0]) or (diverging and slowdown < _SLOWEST):
            break
        if _ess(stretch).min() * _STRETCHES[-1] / steps < _LEAST_ESS:  # the longest would not do
            break
        root = smc.preconditioner(stretch.u, stretch.gradient)
        length = PATH_LENGTH * max(widest(stretch.u.reshape(-1, len(names)), root), 1)
        if diverging:
            slowdown, step_size = slowdown * _SLOWER, step_size * _SLOWER
        if slowdown == 1 or stretch.accepted < TARGET_ACCEPTANCE:
            step_size = adapted(step_size, stretch.accepted)
    return stretch, failure


def _chains(stretch: Snapshots) -> np.ndarray:
    """Returns the coordinates and the log density, with the axes (chain, snapshot, column)."""
    both = np.concatenate([stretch.u, stretch.log_density[..., None]], -1)
    return both.reshape(-1, *both.shape[2:])


def _ess(stretch: Snapshots) -> np.ndarray:
    """Returns the effective size of one chain, for each coordinate and for the log density."""
    chains = _chains(stretch)
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(chains.var((0, 1)) / chains.mean(1).var(0), nan=1))


def check_mixing(stretch: Snapshots, names: list[str]) -> str:
    """Returns a message if the chains mix too slowly, or if their law still changes."""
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


def by_gradients(model: Model, chart: Chart, options: SampleOptions, key: Key) -> PosteriorDraws:
    """Tempers the populations to the posterior, and takes the draws from their last moves."""
    chains, given = options.chains, options.population
    size = _POPULATION if given is None else count("population", given, 8)
    x, like = first_draws(model, chains * size, key)
    surface = Surface(model, like, x.std(0), with_prior=True)
    posterior = UnconstrainedPosterior(model, options.power, like, *_bounds(surface, x))
    smc = GradientSMC(posterior, x.reshape(chains, size, -1), key)
    if not np.isfinite(smc.state.log_density).any():
        raise no_likelihood_error(model, len(x))
    random, names = np.random.default_rng(seed_of(key)), chart.names(like)
    settings, stretch, failure = temper(smc, options.passes, random)
    if not failure:
        stretch, failure = settle(smc, settings, options.passes, names)

    kept = slice(None) if given is None else slice(-1, None)  # a given population is the draws
    u = stretch.u[:, :, kept].swapaxes(1, 2).reshape(chains, -1, len(names))
    densities = stretch.log_density[:, :, kept].swapaxes(1, 2).reshape(chains, -1)
    with np.errstate(over="ignore"):
        x = posterior.bijector.constrain(u)
    fault = check_edges(x, surface, chart)
    if failure and not fault:
        fault = Fault(Status.UNCONVERGED, failure)

    def log_density(u: np.ndarray) -> np.ndarray:
        with working_in("float64"):
            return np.asarray(_densities(cast(posterior, "float64"), u))

    evidence, remark = None, ""
    if not fault and model.prior.proper and u.shape[1] > 2 * len(names):
        evidence, remark = pooled(bridge_sampling(u, densities, log_density, random), None)
    return PosteriorDraws(
        moves="gradients",
        x=x,
        like=like,
        population=size,
        evaluations=smc.gradients * model.rows,
        generations=smc.ensemble.steps,
        fault=fault,
        evidence=evidence,
        remarks=(remark, about_nan(smc.invalid)),
        strands=size,
    )


@compiled
def _densities(posterior: UnconstrainedPosterior, u: jax.Array) -> jax.Array:
    origin, gain = jax.lax.map(posterior.scores, u, batch_size=_POPULATION)
    return jax.numpy.where(origin + gain < np.inf, origin + gain, -np.inf)


@probe
def _supported(model: Model, parameters: PyTree) -> jax.Array:
    return jax.vmap(model.prior.log_prob)(parameters) > -np.inf


def _bounds(surface: Surface, x: np.ndarray) -> Ends:
    """Returns the prior's bounds, with 0 for a positive coordinate that declares none.

    A user's own prior has no bounds to read. If all draws of a coordinate are positive and come
    near to 0, the nearest one is mirrored, to test whether the support ends there.
    """
    low, positive = surface.low.copy(), (x > 0).all(0) & (x.min(0) < _NEAR * np.median(x, 0))
    if len(axes := np.flatnonzero(positive & (low == -np.inf))):
        mirrored = x[x[:, axes].argmin(0)] * (1 - 2 * np.eye(len(low))[axes])
        low[axes[~_supported(surface.model, shaped(mirrored, surface.like))]] = 0
    return low, surface.high
