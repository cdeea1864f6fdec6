"""Small populations with gradient moves, and their way from the origin to the posterior.

For a normal target the positions have the covariance C, and the gradients C^-1. The geometric mean
of the two estimates is exact with as many draws as dimensions, as in nutpie.
"""

import bisect
import math
from typing import NamedTuple

import jax
import numpy as np
import scipy

from jbea.core.draws import Key
from jbea.engine.backend import local_backend
from jbea.engine.batching.plan import planned
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.inference.islands import MOST_GENERATIONS
from jbea.numerics.effective_size import kish_ess
from jbea.results import InputError, PyTree
from jbea.smc.hamiltonian import HamiltonianMoves, Paths, UnconstrainedPosterior
from jbea.smc.tempering import KEPT

_OUTLYING = 12  # median deviations, which are 8 sd of a normal: such an individual is in a funnel
_RIDGE = 1e-9  # on each standardized covariance, for the directions that no draw has explored
_PLAIN = 2.0  # a variance within this factor of the diagonal's is taken for noise

_DENSE = 400  # coordinates, past which a full preconditioner costs more than a gradient
ACCEPTED = 0.85  # the share of paths that the step size aims at
LENGTH = 3.0  # of the longest path, in sd: half a period of a normal, and a quarter on average
_GRAIN = 0.01  # of the logarithm of an increment
_EARLY_LEAPS = 12  # in a path, at most: on the way, a population need only keep up
_SNAPSHOTS = 32  # of a stretch


def _standardized(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gaps = x - np.median(x, 0)
    return gaps, np.median(np.abs(gaps), 0)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(values, _RIDGE**2) ** exponent @ axes.T)


def root_from(x: np.ndarray, gradient: np.ndarray, *, dense: bool) -> np.ndarray:
    """L, such that L @ L.T stands for the covariance; or its diagonal. Draws are in rows."""
    (x, width), (gradient, steepness) = _standardized(x), _standardized(gradient)
    width = np.where(width > 0, width, np.maximum(np.abs(x).max(0), 1e-100))
    with np.errstate(divide="ignore"):
        scales = np.minimum(np.sqrt(width / steepness), _OUTLYING * width)
    if not dense:
        return np.asarray(scales)
    usual = np.all((abs(x) <= _OUTLYING * width) & (abs(gradient) <= _OUTLYING * steepness), 1)
    if usual.sum() < len(x) / 4:
        return np.diag(scales)
    ridge = _RIDGE * np.eye(len(scales))
    places, slopes = (np.cov(z[usual].T) + ridge for z in (x / scales, gradient * scales))
    half = _power(slopes, 0.5)
    inverse = np.linalg.inv(half)
    variances, axes = np.linalg.eigh(inverse @ _power(half @ places @ half, 0.5) @ inverse)
    variances = np.clip(variances, _RIDGE, 1 / _RIDGE)
    marked = (variances > _PLAIN) | (variances < 1 / _PLAIN)
    return np.asarray(scales[:, None] * axes * np.where(marked, variances, 1) ** 0.5)


def widest(x: np.ndarray, root: np.ndarray) -> float:
    """The largest standard deviation of a coordinate, in units of what the root gives it."""
    return float(np.max(x.std(0) / (np.linalg.norm(root, axis=1) if root.ndim == 2 else root)))


class NoGradientError(InputError):
    """JAX cannot differentiate the model."""


class Stretch(NamedTuple):
    """The axes are (population, individual, snapshot, ...)."""

    u: np.ndarray
    gradient: np.ndarray
    log_density: np.ndarray
    accepted: float
    divergent: float


class GradientSMC:
    def __init__(self, posterior: UnconstrainedPosterior, x: np.ndarray, key: Key) -> None:
        self.dense, self.invalid, self.gradients = x.shape[-1] <= _DENSE, 0, 0
        kernel, starts = HamiltonianMoves(posterior, self.dense), Starts(None, x.mT, None, len(x))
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

    def move(self, paths: Paths, steps: int, label: str) -> Stretch:
        chains, size = self.state.gain.shape
        each = jax.tree.map(lambda x: np.broadcast_to(x, (chains, *np.shape(x))), paths)
        self.ensemble.state = self.state._replace(paths=each)
        window = self.ensemble.advance(steps, thin=max(steps // _SNAPSHOTS, 1), label=label)
        self.state, total = self.ensemble.state, steps * chains * size
        self.gradients += total * (int(paths.leaps) + 1)
        shares = (window.health[name].sum() / total for name in ("accepted", "divergent"))
        self.invalid = int(window.health["nan"].sum())
        return Stretch(*(np.moveaxis(x, -1, 1) for x in window.trace), *shares)


def temper(
    smc: GradientSMC, passes: int, random: np.random.Generator
) -> tuple[Paths, Stretch, str]:
    """Each generation goes as far as leaves `KEPT` of all individuals effective."""
    state, share, accepted = smc.state, 0.0, 1.0
    u = state.position.mT
    root, step_size = smc.shape(u, 0 * u) / u.shape[-1], 1.0
    for _ in range(MOST_GENERATIONS):
        if accepted > ACCEPTED / 2:  # else the moves are first made to work
            state, before = smc.state, share
            gains = np.where(np.isfinite(state.log_density), state.gain, -np.inf)
            share = _raised(gains, share)
            smc.state = state._replace(
                position=_selected(state.position, (share - before) * gains, random)
            )
        paths = paths_of(share, root, step_size, LENGTH, _EARLY_LEAPS)
        stretch = smc.move(paths, passes, "tempering")
        accepted, root = stretch.accepted, smc.shape(stretch.u, stretch.gradient)
        step_size = adapted(step_size, accepted)
        if share == 1:
            return paths_of(1.0, root, step_size, LENGTH, _EARLY_LEAPS), stretch, ""
    seen = f"The populations had not taken in the data after {MOST_GENERATIONS} generations"
    return paths, stretch, f"{seen}. Give the prior or `initial` a scale nearer the posterior's."


def paths_of(share: float, root: np.ndarray, step_size: float, length: float, most: int) -> Paths:
    parts: PyTree = share, root, step_size, np.int32(min(math.ceil(length / step_size), most))
    return Paths(*parts)


def adapted(step_size: float, accepted: float) -> float:
    return float(np.clip(step_size * math.exp(1.5 * (accepted - ACCEPTED)), 1e-12, 1.5))


def _raised(gains: np.ndarray, share: float) -> float:
    gaps = (possible := gains[np.isfinite(gains)]) - possible.max()

    def bearable(log_amount: float) -> bool:
        return bool(kish_ess(np.exp(math.exp(log_amount) * gaps)) >= KEPT * len(gaps))

    logs = np.arange(math.log(1 - share), math.log(np.finfo(float).tiny), -_GRAIN)
    first = bisect.bisect_left(logs, True, hi=len(logs) - 1, key=bearable)
    return share + math.exp(logs[first]) if first else 1.0


def _selected(u: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Systematic selection within each population. One that has died out takes another's."""
    size, alive = u.shape[-1], np.isfinite(weights).any(1)
    chosen = []
    for island in np.where(alive, np.arange(len(u)), alive.argmax()):
        ends = np.cumsum(scipy.special.softmax(weights[island]))
        marks = (np.arange(size) + random.uniform()) / size * ends[-1]
        chosen.append(u[island][:, np.searchsorted(ends, marks, "right").clip(max=size - 1)])
    return np.array(chosen)
