"""Sampling by small populations that follow the gradient, as a model of many parameters needs.

They are tempered from the origin to the posterior. There each individual goes on as a chain of its
own, in doubling stretches, of which only the last is kept.
"""

import bisect
import math
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import softmax

from jbea.core.draws import Key, seed_of
from jbea.core.precision import cast, working_in
from jbea.core.vectors import shaped
from jbea.engine.backends.backend import local_backend
from jbea.engine.compile.once import compiled, probe
from jbea.engine.compile.plan import planned
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.inference.islands import MOST_GENERATIONS, first_draws, nowhere
from jbea.inference.sampling.bridge_sampling import bridged, pooled
from jbea.inference.sampling.drawn import Asked, Drawn, about_nan
from jbea.inference.sampling.edges import crowding
from jbea.inference.sampling.metric import root_from, widest
from jbea.inference.sampling.relaxation import drifting
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.ranges import Ends
from jbea.models.supports import Chart
from jbea.results import Fault, InputError, PyTree, count
from jbea.smc.guided import GuidedMoves, Opened, Paths
from jbea.smc.tempering import KEPT

_POPULATION, _SNAPSHOTS = 32, 32  # individuals, and the draws of each that are kept
_DENSE = 400  # coordinates, past which a full preconditioner costs more than a gradient
_ACCEPTED = 0.85  # the share of paths that the step size aims at
_LENGTH = 3.0  # of the longest path, in sd: half a period of a normal, and a quarter on average
_EARLY_LEAPS, _MOST_LEAPS = 12, 128
_STRETCHES = (4, 8, 32, 32, 64, 128, 256)  # paths, for each of `passes`
_WORTH = 8  # independent draws in a chain's stretch, so that it has long forgotten its start
_DIVERGENT = 5e-4  # the share of paths that may diverge. Each shows a place that none can enter
_SLOWER, _SLOWEST = 0.6, 0.1  # factors on the step size against divergences: each time, and in all
_GRAIN = 0.01  # of the logarithm of an increment
_NEAR = 0.25  # of their median: draws of one sign that come this near to 0 may have a bound there
_FUNNEL = (
    "of the gradient paths diverged, even with short steps: the posterior has a funnel or a hard "
    "edge. In a hierarchy, write each effect as mean + scale * z with a standard normal z. For an "
    "edge, give the prior that bound, or use moves='differences'."
)


class NoGradientError(InputError):
    """JAX cannot differentiate the model."""


class _Stretch(NamedTuple):
    """The axes are (population, individual, snapshot, ...)."""

    u: np.ndarray
    gradient: np.ndarray
    log_density: np.ndarray
    accepted: float
    divergent: float


class _Swarms:
    def __init__(self, posterior: Opened, x: np.ndarray, key: Key) -> None:
        self.dense, self.invalid, self.gradients = x.shape[-1] <= _DENSE, 0, 0
        kernel, starts = GuidedMoves(posterior, self.dense), Starts(None, x.mT, None, len(x))
        try:
            planned(kernel, starts, None, "float64", local_backend("float64"))
        except InputError as error:
            raise NoGradientError(str(error)) from error
        self.ensemble = Ensemble(kernel, starts, key=key, dtype="float64")
        self.ensemble.advance(1, thin=1, label="scoring")  # as later, to share a program
        self.state: PyTree = self.ensemble.state

    def shape(self, u: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        rows = (x.reshape(-1, x.shape[-1]) for x in (u, gradient))
        return root_from(*rows, dense=self.dense)

    def move(self, paths: Paths, steps: int, label: str) -> _Stretch:
        chains, size = self.state.gain.shape
        each = jax.tree.map(lambda x: np.broadcast_to(x, (chains, *np.shape(x))), paths)
        self.ensemble.state = self.state._replace(paths=each)
        window = self.ensemble.advance(steps, thin=max(steps // _SNAPSHOTS, 1), label=label)
        self.state, total = self.ensemble.state, steps * chains * size
        self.gradients += total * (int(paths.leaps) + 1)
        shares = (window.health[name].sum() / total for name in ("accepted", "divergent"))
        self.invalid = int(window.health["nan"].sum())
        return _Stretch(*(np.moveaxis(x, -1, 1) for x in window.trace), *shares)


def by_gradients(model: Model, chart: Chart, asked: Asked, key: Key) -> Drawn:
    size = _POPULATION if asked.population is None else count("population", asked.population, 8)
    x, like = first_draws(model, asked.chains * size, key)
    surface = Surface(model, like, x.std(0), with_prior=True)
    posterior = Opened(model, asked.power, like, *_ends(surface, x))
    swarms = _Swarms(posterior, x.reshape(asked.chains, size, -1), key)
    if not np.isfinite(swarms.state.log_density).any():
        raise nowhere(model, len(x))
    random, names = np.random.default_rng(seed_of(key)), chart.names(like)
    paths, stretch, doubt = _temper(swarms, asked.passes, random)
    if not doubt:
        stretch, doubt = _settle(swarms, paths, asked.passes, names)

    kept = slice(None if asked.population is None else -1, None)
    u, densities = (np.swapaxes(part[:, :, kept], 1, 2) for part in stretch[:3:2])
    u, densities = u.reshape(asked.chains, -1, len(names)), densities.reshape(asked.chains, -1)
    x = _closed(posterior, u)
    fault = crowding(x, surface, chart) or (Fault("unconverged", doubt) if doubt else None)
    evidence, remark = None, ""
    if not fault and model.prior.proper and u.shape[1] > 2 * len(names):

        def log_density(u: np.ndarray) -> np.ndarray:
            with working_in("float64"):
                return np.asarray(_densities(cast(posterior, "float64"), u))

        evidence, remark = pooled(bridged(u, densities, log_density, random), None)
    spent, remarks = (
        (swarms.gradients * model.rows, swarms.ensemble.steps),
        (remark, *about_nan(swarms.invalid)),
    )
    return Drawn("gradients", x, like, size, *spent, fault, size, evidence, remarks)


@probe
def _closed(posterior: Opened, u: jax.Array) -> jax.Array:
    return jax.vmap(jax.vmap(posterior.closed))(u)[0]


@compiled
def _densities(posterior: Opened, u: jax.Array) -> jax.Array:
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


def _temper(
    swarms: _Swarms, passes: int, random: np.random.Generator
) -> tuple[Paths, _Stretch, str]:
    """Each generation goes as far as leaves `KEPT` of all individuals effective."""
    state, share, accepted = swarms.state, 0.0, 1.0
    u = state.position.mT
    root, step_size = swarms.shape(u, 0 * u) / u.shape[-1], 1.0
    for _ in range(MOST_GENERATIONS):
        if accepted > _ACCEPTED / 2:  # else the moves are first made to work
            state, before = swarms.state, share
            gains = np.where(np.isfinite(state.log_density), state.gain, -np.inf)
            share = _raised(gains, share)
            swarms.state = state._replace(
                position=_selected(state.position, (share - before) * gains, random)
            )
        paths = _paths(share, root, step_size, _LENGTH, _EARLY_LEAPS)
        stretch = swarms.move(paths, passes, "tempering")
        accepted, root = stretch.accepted, swarms.shape(stretch.u, stretch.gradient)
        step_size = _adapted(step_size, accepted)
        if share == 1:
            return _paths(1.0, root, step_size, _LENGTH, _EARLY_LEAPS), stretch, ""
    seen = f"The populations had not taken in the data after {MOST_GENERATIONS} generations"
    return paths, stretch, f"{seen}. Give the prior or `initial` a scale nearer the posterior's."


def _paths(share: float, root: np.ndarray, step_size: float, length: float, most: int) -> Paths:
    parts: PyTree = share, root, step_size, np.int32(min(math.ceil(length / step_size), most))
    return Paths(*parts)


def _adapted(step_size: float, accepted: float) -> float:
    return float(np.clip(step_size * math.exp(1.5 * (accepted - _ACCEPTED)), 1e-12, 1.5))


def _raised(gains: np.ndarray, share: float) -> float:
    gaps = (possible := gains[np.isfinite(gains)]) - possible.max()

    def bearable(log_amount: float) -> bool:
        return bool(1 / np.sum(softmax(math.exp(log_amount) * gaps) ** 2) >= KEPT * len(gaps))

    logs = np.arange(math.log(1 - share), math.log(np.finfo(float).tiny), -_GRAIN)
    first = bisect.bisect_left(logs, True, hi=len(logs) - 1, key=bearable)
    return share + math.exp(logs[first]) if first else 1.0


def _selected(u: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Systematic selection within each population. One that has died out takes another's."""
    size, alive = u.shape[-1], np.isfinite(weights).any(1)
    chosen = []
    for island in np.where(alive, np.arange(len(u)), alive.argmax()):
        ends = np.cumsum(softmax(weights[island]))
        marks = (np.arange(size) + random.uniform()) / size * ends[-1]
        chosen.append(u[island][:, np.searchsorted(ends, marks, "right").clip(max=size - 1)])
    return np.array(chosen)


def _settle(swarms: _Swarms, paths: Paths, passes: int, names: list[str]) -> tuple[_Stretch, str]:
    """Nothing adapts within a stretch."""
    root, step_size, length, caution = np.asarray(paths.root), float(paths.step_size), _LENGTH, 1.0
    for steps in _STRETCHES:
        paths = _paths(1.0, root, step_size, length, _MOST_LEAPS)
        stretch = swarms.move(paths, passes * steps, "moving at the final target")
        diverging = stretch.divergent > _DIVERGENT
        doubt = f"{stretch.divergent:.2%} {_FUNNEL}" if diverging else _unsettled(stretch, names)
        if (not doubt and steps > _STRETCHES[0]) or (diverging and caution < _SLOWEST):
            break
        root = swarms.shape(stretch.u, stretch.gradient)
        length = _LENGTH * max(widest(stretch.u.reshape(-1, len(names)), root), 1)
        if diverging:
            caution, step_size = caution * _SLOWER, step_size * _SLOWER
        if caution == 1 or stretch.accepted < _ACCEPTED:
            step_size = _adapted(step_size, stretch.accepted)
    return stretch, doubt


def _unsettled(stretch: _Stretch, names: list[str]) -> str:
    both = np.concatenate([stretch.u, stretch.log_density[..., None]], -1)
    chains, names = both.reshape(-1, *both.shape[2:]), [*names, "the log density"]
    with np.errstate(all="ignore"):
        worth = np.nan_to_num(chains.var((0, 1)) / chains.mean(1).var(0))
    if worth.min() < min(_WORTH, chains.shape[1] / 2):
        return (
            f"In {names[worth.argmin()]}, an individual's last stretch was worth only "
            f"{worth.min():.1f} independent draws. It mixes slowly, as in a funnel, or there are "
            "several modes. Raise passes, write a hierarchy's effects as mean + scale * z, or for "
            "modes use moves='differences'."
        )
    if name := drifting(chains[:, 0], chains[:, -1], names):
        return f"Further moves still changed the law of {name}. Raise passes."
    return ""
