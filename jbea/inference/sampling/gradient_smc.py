"""Small populations with gradient moves, and their way from the origin to the posterior.

The preconditioner is learned as they go. For a normal target the positions have the covariance C,
and the gradients C^-1. The geometric mean of the two estimates of C is exact with as many draws as
dimensions, as in nutpie.
"""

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
from jbea.numerics.preconditioning import covariance_root
from jbea.numerics.resampling import systematic_resampling
from jbea.results import InputError, PyTree
from jbea.smc.hamiltonian import HamiltonianMoves, HMCSettings, UnconstrainedPosterior
from jbea.smc.tempering import largest_increment


_DENSE = 400  # coordinates, past which a full preconditioner costs more than a gradient
TARGET_ACCEPTANCE = 0.85  # the share of paths that the step size aims at
PATH_LENGTH = 3.0  # of the longest path, in sd: half a period of a normal, and a quarter on average
_EARLY_STEPS = 12  # in a path, at most: on the way, a population need only keep up
_SNAPSHOTS = 32  # that are kept of a run of moves


class NoGradientError(InputError):
    """JAX cannot differentiate the model."""


class Snapshots(NamedTuple):
    """The states during a run of moves, with the axes (population, individual, snapshot, ...)."""

    u: np.ndarray  # the unconstrained coordinates
    gradient: np.ndarray
    log_density: np.ndarray
    accepted: float  # the share of all paths
    divergent: float


class GradientSMC:
    """The populations, with their state on the host.

    Attributes:
        invalid: At how many points of the last run of moves the likelihood was NaN.
        gradients: How many have been evaluated in all.
    """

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

    def preconditioner(self, u: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Returns its root, from the individuals of all populations."""
        rows = (x.reshape(-1, x.shape[-1]) for x in (u, gradient))
        return covariance_root(*rows, dense=self.dense)

    def move(self, settings: HMCSettings, steps: int, label: str) -> Snapshots:
        """Takes so many paths from each individual."""
        chains, size = self.state.gain.shape
        each = jax.tree.map(lambda x: np.broadcast_to(x, (chains, *np.shape(x))), settings)
        self.ensemble.state = self.state._replace(settings=each)
        window = self.ensemble.advance(steps, thin=max(steps // _SNAPSHOTS, 1), label=label)
        self.state, paths = self.ensemble.state, steps * chains * size
        self.gradients += paths * (int(settings.leapfrog_steps) + 1)
        shares = (window.health[name].sum() / paths for name in ("accepted", "divergent"))
        self.invalid = int(window.health["nan"].sum())
        return Snapshots(*(np.moveaxis(x, -1, 1) for x in window.trace), *shares)


def temper(
    smc: GradientSMC, passes: int, random: np.random.Generator
) -> tuple[HMCSettings, Snapshots, str]:
    """Raises the inverse temperature from 0 to 1, and resamples and moves after each increment.

    Returns the settings to go on with, the last moves, and a message if it did not arrive.
    """
    inverse_temperature, accepted, u = 0.0, 1.0, smc.state.position.mT
    root, step_size = smc.preconditioner(u, 0 * u) / u.shape[-1], 1.0
    for _ in range(MOST_GENERATIONS):
        if accepted > TARGET_ACCEPTANCE / 2:  # or else the moves are first made to work
            state, before = smc.state, inverse_temperature
            gains = np.where(np.isfinite(state.log_density), state.gain, -np.inf)
            inverse_temperature = next_inverse_temperature(gains, before)
            log_weights = (inverse_temperature - before) * gains
            smc.state = state._replace(position=resampled(state.position, log_weights, random))
        settings = hmc_settings(inverse_temperature, root, step_size, PATH_LENGTH, _EARLY_STEPS)
        moves = smc.move(settings, passes, "tempering")
        accepted, root = moves.accepted, smc.preconditioner(moves.u, moves.gradient)
        step_size = adapted(step_size, accepted)
        if inverse_temperature == 1:
            return hmc_settings(1.0, root, step_size, PATH_LENGTH, _EARLY_STEPS), moves, ""
    seen = f"The populations had not taken in the data after {MOST_GENERATIONS} generations"
    return settings, moves, f"{seen}. Give the prior or `initial` a scale nearer the posterior's."


def hmc_settings(
    inverse_temperature: float, root: np.ndarray, step_size: float, length: float, most_steps: int
) -> HMCSettings:
    """A path has as many leapfrog steps as its `length` takes, up to `most_steps`."""
    steps = np.int32(min(math.ceil(length / step_size), most_steps))
    fields: PyTree = inverse_temperature, root, step_size, steps
    return HMCSettings(*fields)


def adapted(step_size: float, accepted: float) -> float:
    """Returns a step size that brings the share of accepted paths nearer to its target."""
    return float(np.clip(step_size * math.exp(1.5 * (accepted - TARGET_ACCEPTANCE)), 1e-12, 1.5))


def next_inverse_temperature(gains: np.ndarray, present: float) -> float:
    """All populations share it, so their individuals count together."""
    possible = gains[np.isfinite(gains)]
    gaps = possible - possible.max()
    done, increment = largest_increment(lambda amount: amount * gaps, np.float64(1 - present))
    return 1.0 if done else present + float(increment)


def resampled(u: np.ndarray, log_weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Resamples within each population. One that has died out takes the individuals of another.

    Args:
        u: The individuals, with the axes (population, coordinate, individual).
    """
    alive, populations = np.isfinite(log_weights).any(1), []
    for source in np.where(alive, np.arange(len(u)), alive.argmax()):
        chosen = systematic_resampling(
            scipy.special.softmax(log_weights[source]), u.shape[-1], random.uniform()
        )
        populations.append(u[source][:, chosen])
    return np.array(populations)
