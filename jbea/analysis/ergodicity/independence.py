"""The exact rate of the single-chain BEA: 1 - evidence / maximum likelihood."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.ergodicity.hypotheses import established, log_weight, proposed
from jbea.analysis.ergodicity.probes.mode_search import CLIMBERS, climb
from jbea.analysis.target import COPIES, Target
from jbea.core.adapters.naming import name_of
from jbea.core.draws import Key
from jbea.core.kernel import Kernel, Transition
from jbea.core.proposal import IndependentDraws, rests_on
from jbea.core.pytree import Bound, pytree
from jbea.core.streams import Stream
from jbea.core.tracing import public
from jbea.core.vectors import flat
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import as_starts
from jbea.results import Estimate, InputError, PyTree, Result, Status, mean_of, result, with_error

_RISING = 0.5  # of the log likelihood: at a maximum, a second search or a nudge changes it by less
_GONE = 1e12  # spreads of the prior, past which a search is on its way to infinity
_ROUGH = 0.1  # a relative error above this means that a few draws carry the evidence


@result
class IndependenceRate(Result):
    """The factor by which each step shrinks the total variation from the worst start.

    Attributes:
        bounded: Whether the likelihood is. If not, the chain is not geometrically ergodic.
        rate: 1 - `gap`.
        gap: The evidence over the maximum likelihood, both at the kernel's temperature.
    """

    question = "independence_rate"

    bounded: bool
    rate: Estimate | None = None
    gap: Estimate | None = None


@pytree
class Draws(Transition[PyTree]):
    """Independent proposals, each with its weight as a share of the largest."""

    kernel: Transition
    top: float

    def init(self, position: PyTree, key: Array) -> PyTree:
        return position

    def step(self, state: PyTree, key: Array) -> PyTree:
        return proposed(self.kernel, state, key)

    def observe(self, state: PyTree) -> Array:
        return jnp.nan_to_num(jnp.exp(log_weight(self.kernel, state) - self.top))


@public
def independence_rate(kernel: Kernel, *, key: Key) -> IndependenceRate:
    """Finds the maximum likelihood by local searches, and the evidence by draws from the prior."""
    target = Target(kernel, None, None, key)
    if not rests_on(established(target), IndependentDraws):
        raise InputError(f"`{name_of(kernel)}` does not propose from the prior and test that")
    return independence_rate_of(target)


def independence_rate_of(target: Target) -> IndependenceRate:
    kernel, settings = target.kernel, target.settings()
    weight = Bound(log_weight, kernel)

    def draws(top: float) -> Ensemble:
        starts = as_starts(target.like, None, COPIES)
        return Ensemble(Draws(kernel, top), starts, key=target.seed, dtype="float64")

    ensemble = draws(0.0)
    ensemble.advance(1, label="evidence")
    x = flat(ensemble.state, 1)
    spread = np.median(np.abs(x - np.median(x, 0)))
    x = x[np.argsort(-target.evaluate(weight, x))[: 4 * CLIMBERS : 4]]
    x, early = climb(target, weight, x, spread)
    x, late = climb(target, weight, x, 1e-3 * (spread + np.abs(x).max(1)))
    top, peak = late.max(), x[late.argmax()]
    # At a pole, or on the way to infinity, the value never levels off.
    nudges = (
        1e-9
        * (np.abs(peak) + spread * 1e-3)
        * target.random(Stream.NUDGES).standard_normal((64, target.dim))
    )
    nearby = target.evaluate(weight, peak + nudges).max()
    if (
        not top - early.max() < _RISING
        or top - nearby > _RISING
        or np.abs(peak).max() > _GONE * spread
    ):
        message = "The likelihood is unbounded, so the chain sticks ever longer at its best points."
        return IndependenceRate(bounded=False, message=message, settings=settings)

    ensemble = draws(float(top))
    steps = min(max(ensemble.budget.over(ensemble.chains), 4), 1024)
    gap = mean_of(ensemble.advance(steps, label="evidence").moments.mean)
    if not gap.stderr < _ROUGH * gap.value:
        message = (
            f"The rate is within {max(10 * gap.value, 100 / (COPIES * steps)):.1g} of 1: too few "
            "draws from the prior reach the posterior to measure it. Use a local proposal."
        )
        return IndependenceRate(
            status=Status.UNCONVERGED, bounded=True, message=message, settings=settings
        )
    rate = with_error(1 - gap.value, gap.stderr, math.inf)
    return IndependenceRate(bounded=True, rate=rate, gap=gap, settings=settings)
