"""How soon a chain has mixed: the L-lag coupling bound of Biswas, Jacob and Vanetti (2019).

X runs L steps ahead of Y, and then both move by a coupled step until they meet at time tau:
TV(t) <= E max(0, ceil((tau - L - t) / L)).
"""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.settling import affordable
from jbea.analysis.subject import PILOT, Subject
from jbea.engine import chain
from jbea.engine.constants import PROBABILITY, constant
from jbea.engine.draws import branch
from jbea.engine.ensemble import Ensemble
from jbea.engine.functions import blame
from jbea.engine.kernel import Kernel, position_of
from jbea.engine.progress import showing
from jbea.engine.pytree import PyTree, name_of, pytree, select
from jbea.engine.resumable import resumable
from jbea.engine.starts import Starts
from jbea.engine.vectors import flat
from jbea.results.errors import InputError, count
from jbea.results.estimate import Estimate, with_error
from jbea.results.result import Result

CHAINS = 32768
_WIDEST = 30  # how much more widely than the chains the dispersed starts are spread


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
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


class _Pair(NamedTuple):
    position: Array  # the steps so far, until the two have met; then tau
    met: Array
    leader: Any
    follower: Any


@pytree
class _Coupled:
    kernel: Any
    lag: Array

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    def init(self, starts: Any, key: Array) -> _Pair:
        keys = jax.random.split(key)
        states = (chain.begin(self.kernel, x, k) for x, k in zip(starts, keys, strict=True))
        return _Pair(jnp.int32(0), jnp.zeros((), bool), *states)

    def step(self, pair: _Pair, key: Array) -> _Pair:
        with blame(f"the coupled step of `{self.name}`"):
            leader, follower = self.kernel.coupled_step(pair.leader, pair.follower, key)
        follower = select(pair.position < self.lag, pair.follower, follower)
        same = jax.tree.map(
            lambda a, b: jnp.all(a == b), position_of(leader), position_of(follower)
        )
        met = jnp.array(jax.tree.leaves(same)).all() & (pair.position + 1 >= self.lag)
        return _Pair(pair.position + ~pair.met, pair.met | met, leader, follower)

    def observe(self, pair: _Pair) -> Array:
        return pair.met


@resumable
def mixing(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Any,
    starts: Any = None,
    threshold: float = 0.01,
    lag: int | None = None,
    chains: int | None = None,
    steps: int | None = None,
    dtype: Any = "float64",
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
    with showing(progress):
        subject = Subject(kernel, start, starts, key)
        if not getattr(subject.kernel, "coupled_step", None):
            raise InputError(
                f"`{name_of(subject.kernel)}` has no coupled_step(first, second, key): supply one, "
                "or use jbea.decay, which needs none"
            )
        settings = subject.settings() | {"threshold": threshold, "dtype": dtype}
        far = subject.dispersed(2 * PILOT, _WIDEST, 8)
        waits, unmet, work = _meet(subject, _starts(subject, 2 * PILOT, 9), far, 0, steps, dtype)
        if unmet:
            return _void(unmet, waits, "from overdispersed starts", lag, settings)
        lag = lag or max(2 * int(np.quantile(waits, 0.99)), 1)
        size = chains or max(min(CHAINS, affordable(work, 2 * lag)), 2048, 8 * fewest)
        subject.pilot.require_memory(4 * size)
        own = _starts(subject, size, 10)
        others = subject.random(10).permutation(own)  # independent draws of the same start
        waits, unmet, _ = _meet(subject, own, others, lag, steps or 16 * int(waits.max()), dtype)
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


def _starts(subject: Subject, size: int, part: int) -> np.ndarray:
    return flat(position_of(subject.ensemble(subject.starts(size), part).state), 1)


def _meet(
    subject: Subject, x: np.ndarray, y: np.ndarray, lag: int, most: int | None, dtype: Any
) -> tuple[np.ndarray, int, float]:
    """tau - L for each pair, how many have not met, and the work of a step."""
    starts = Starts(None, (subject.positions(x), subject.positions(y)), None, len(x))
    coupled = _Coupled(subject.kernel, np.array(lag, np.int32))  # type: ignore[arg-type]
    ensemble = Ensemble(coupled, starts, key=branch(subject.seed, 11 + lag), dtype=dtype)
    most = lag + (most or max(4 * affordable(ensemble.work, len(x)), 1024))
    while ensemble.steps < most:
        more = min(max(ensemble.steps // 4, lag + 16 - ensemble.steps, 16), most - ensemble.steps)
        if ensemble.advance(more, label="coupling").moments.last.all():
            break
    pairs = ensemble.state
    return pairs.position - lag, int((~pairs.met).sum()), ensemble.work


def _void(unmet: int, waits: np.ndarray, which: str, lag: int | None, settings: Any) -> Mixing:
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
