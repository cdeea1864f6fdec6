"""How soon a chain has mixed: the L-lag coupling bound of Biswas, Jacob and Vanetti (2019).

X runs L steps ahead of Y, and then both move by a coupled step until they meet at time tau:
TV(t) <= E max(0, ceil((tau - L - t) / L)).
"""

import math
from dataclasses import field
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jbea.analysis.estimation.controller import until_stopped
from jbea.analysis.estimation.pilot import PILOT, Pilot
from jbea.core.border.functions import blame
from jbea.core.border.naming import name_of
from jbea.core.constants import PROBABILITY, constant
from jbea.core.draws import Key, branch
from jbea.core.kernel import Kernel, Transition
from jbea.core.precision import DType
from jbea.core.pytree import Bound, pytree, select
from jbea.core.vectors import flat
from jbea.engine.backends.cost import Budget
from jbea.engine.checkpoint.resumable import resumable
from jbea.engine.compile.plan import begin
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.stopping import Clocked, Stopping
from jbea.results import Document, Estimate, InputError, PyTree, Result, count, result, with_error

CHAINS = 32768
_WIDEST = 30  # how much more widely than the chains the dispersed starts are spread
_MET = 0.99  # twice this quantile of the meeting times is a lag that leaves the bound tight
_FEWEST = 2048  # pairs, however long the lag
_BUDGETS, _LEAST_WAIT = 4, 1024  # after so many budgets, and steps, the first pairs are given up
_OUTLIER = 16  # times the longest of their waits, after which a later pair is


@result
class Mixing(Result):
    """An upper bound on the total variation distance from the stationary distribution.

    Attributes:
        total_variation: The bound's `Estimate` at each step from 0; empty unless all pairs met.
        mixing_time: The first step at which it is below the threshold.
        lag: L.
        unmet: Pairs that had not met when the run ended.
    """

    question = "mixing"

    total_variation: list[Estimate] = field(default_factory=list)
    mixing_time: int | None = None
    lag: int | None = None
    unmet: int = 0


@pytree
class Lagged(Stopping):
    """A leader, and a follower that waits for `lag` steps."""

    lag: ArrayLike

    def begin(self, position: PyTree, key: Array) -> PyTree:
        keys = jax.random.split(key)
        return tuple(begin(self.kernel, x, k) for x, k in zip(position, keys, strict=True))

    def move(self, state: Clocked, key: Array) -> PyTree:
        with blame(f"the coupled step of `{self.name}`", users=False):
            leader, follower = self.kernel.coupling().step(state.inner[0], state.inner[1], key)
        return leader, select(state.steps < self.lag, state.inner[1], follower)


def _met(lag: Array, kernel: Transition, pair: PyTree, steps: Array) -> Array:
    same = jax.tree.map(lambda a, b: jnp.all(a == b), *map(kernel.position, pair))
    return jnp.array(jax.tree.leaves(same)).all() & (steps >= lag)


def lagged(kernel: Transition, lag: int) -> Lagged:
    return Lagged(kernel, Bound(_met, steps := np.array(lag, np.int32)), steps)


@resumable("mixing")
def mixing(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    threshold: float = 0.01,
    lag: int | None = None,
    chains: int | None = None,
    steps: int | None = None,
    dtype: DType = "float64",
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Mixing:
    """Bounds the total variation at each step, for a kernel with a `coupled_step`.

    Pairs from one start would all meet inside one mode. So chains are first coupled with others
    from overdispersed starts, and must meet those too. A mode that no start reaches stays unseen.

    Args:
        start, starts: As in `jbea.run`; several starts stand for their mixture.
        threshold: The total variation that counts as mixed.
        lag: L; by default twice the time by which 99% of those first pairs have met.
        chains: Pairs; by default 32,768, or fewer if the lag is long.
        steps: After which to give up on a pair; by default, some seconds of work.

    >>> from jbea import bea
    >>> 25 <= mixing(bea.random_walk(bea.normal_target, 2.4), 10.0, key=0).mixing_time < 35
    True
    """
    threshold = constant("threshold", threshold, PROBABILITY)
    lag, steps = (
        None if n is None else count(name, n) for name, n in (("lag", lag), ("steps", steps))
    )
    fewest = math.ceil(4 / threshold)  # or not even a bound of 0 would be below the threshold
    chains = None if chains is None else count("chains", chains, least=fewest, most=10**30)
    pilot = Pilot(kernel, start, starts, key)
    if not pilot.kernel.coupling().meets:
        raise InputError(
            f"`{name_of(pilot.kernel)}` has no coupled_step(first, second, key): supply one, "
            "or use jbea.decay, which needs none"
        )
    settings = pilot.settings() | {"threshold": threshold, "dtype": dtype}
    far = pilot.dispersed(2 * PILOT, _WIDEST, 8)
    waits, unmet, budget = _meet(pilot, _starts(pilot, 2 * PILOT, 9), far, 0, steps, dtype)
    if unmet:
        return _void(unmet, waits, "from overdispersed starts", lag, settings)
    lag = lag or max(2 * int(np.quantile(waits, _MET)), 1)
    size = chains or max(min(CHAINS, budget.over(2 * lag)), _FEWEST, 8 * fewest)
    pilot.chains.require_memory(4 * size)
    own = _starts(pilot, size, 10)
    others = pilot.random(10).permutation(own)  # independent draws of the same start
    waits, unmet, _ = _meet(pilot, own, others, lag, steps or _OUTLIER * int(waits.max()), dtype)
    settings["chains"] = size
    if unmet:
        return _void(unmet, waits, "from the start", lag, settings)

    bounds = _bounds(waits, lag)
    return Mixing(
        total_variation=bounds,
        mixing_time=next(t for t, bound in enumerate(bounds) if bound.value < threshold),
        lag=lag,
        nature="bound",
        message="An upper bound, from coupled chains. A mode that no start reaches cannot be seen.",
        settings=settings,
    )


def _starts(pilot: Pilot, size: int, part: int) -> np.ndarray:
    return flat(pilot.kernel.position(pilot.ensemble(pilot.starts(size), part).state), 1)


def _meet(
    pilot: Pilot, x: np.ndarray, y: np.ndarray, lag: int, most: int | None, dtype: DType
) -> tuple[np.ndarray, int, Budget]:
    """tau - L for each pair, how many have not met, and the budget for such pairs."""
    starts = Starts(None, (pilot.positions(x), pilot.positions(y)), None, len(x))
    ensemble = Ensemble(
        lagged(pilot.kernel, lag), starts, key=branch(pilot.seed, 11 + lag), dtype=dtype
    )
    most = most or max(_BUDGETS * ensemble.budget.over(len(x)), _LEAST_WAIT)
    pairs = until_stopped(ensemble, lag, lag + most, "coupling")
    return np.asarray(pairs.steps) - lag, int((~pairs.stopped).sum()), ensemble.budget


def _void(unmet: int, waits: np.ndarray, which: str, lag: int | None, settings: Document) -> Mixing:
    message = (
        f"{unmet:,} of {len(waits):,} pairs {which} had not met after {waits.max():,} steps, which "
        "voids the bound. The target may have modes that the chain does not cross between, or "
        "heavy tails. Try a larger scale, or more steps."
    )
    return Mixing(
        status="stuck", message=message, unmet=unmet, lag=lag, nature="bound", settings=settings
    )


def _bounds(waits: np.ndarray, lag: int) -> list[Estimate]:
    values, counts = np.unique(waits, return_counts=True)
    size, bounds = len(waits), []
    for step in range(int(values[-1]) + 1):
        terms = np.maximum(np.ceil((values - step) / lag), 0)
        mean = counts @ terms / size
        # Two pairs more than were seen, so that a mean of 0 keeps an interval.
        stderr = math.sqrt(counts @ (terms - mean) ** 2 + 2) / size
        low, high = with_error(mean, stderr).interval
        bounds.append(Estimate(min(mean, 1.0), stderr, (min(max(low, 0.0), 1.0), min(high, 1.0))))
    return bounds
