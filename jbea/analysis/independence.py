"""The exact rate of the single-chain BEA: 1 - evidence / maximum likelihood."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.climbing import CLIMBERS, climb
from jbea.analysis.settling import affordable
from jbea.analysis.subject import Subject
from jbea.engine.ensemble import Ensemble
from jbea.engine.kernel import Kernel
from jbea.engine.pytree import PyTree, name_of, pytree
from jbea.engine.starts import as_starts
from jbea.engine.vectors import flat
from jbea.results.errors import InputError
from jbea.results.estimate import Estimate, mean_of, with_error
from jbea.results.result import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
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


def _log_weight(kernel: Any, position: PyTree) -> Array:
    """ln(target / proposal), which for the single-chain BEA is the log likelihood."""
    proposal = kernel.log_proposal(position, position)
    return jnp.where(proposal > -jnp.inf, kernel.log_density(position) - proposal, -jnp.inf)


@pytree
class _Draws:
    """Independent proposals, each with its weight as a share of the largest."""

    kernel: Any
    top: float

    def init(self, position: PyTree, key: Array) -> PyTree:
        return position

    def step(self, position: PyTree, key: Array) -> PyTree:
        return self.kernel.proposal.propose(position, key, 1.0)[0]

    def observe(self, position: PyTree) -> Array:
        return jnp.nan_to_num(jnp.exp(_log_weight(self.kernel, position) - self.top))


def independence_rate(kernel: Kernel, *, key: Any) -> IndependenceRate:
    """Finds the maximum likelihood by local searches, and the evidence by draws from the prior."""
    return independence_rate_of(Subject(kernel, None, None, key))


def independence_rate_of(subject: Subject) -> IndependenceRate:
    kernel, settings = subject.kernel, subject.settings()
    if subject.kind != "independent":
        raise InputError(f"`{name_of(kernel)}` does not propose from the prior")
    weight = jax.tree_util.Partial(_log_weight, kernel)

    def draws(top: float) -> Ensemble:
        starts = as_starts(subject.like, None, 4096)
        return Ensemble(_Draws(kernel, top), starts, key=subject.seed, dtype="float64")

    ensemble = draws(0.0)
    ensemble.advance(1, label="evidence")
    x = flat(ensemble.state, 1)
    spread = np.median(np.abs(x - np.median(x, 0)))
    x = x[np.argsort(-subject.evaluate(weight, x))[: 4 * CLIMBERS : 4]]
    x, early = climb(subject, weight, x, spread)
    x, late = climb(subject, weight, x, 1e-3 * (spread + np.abs(x).max(1)))
    top, peak = late.max(), x[late.argmax()]
    # At a pole, or on the way to infinity, the value never levels off.
    nudges = (
        1e-9 * (np.abs(peak) + spread * 1e-3) * subject.random(7).standard_normal((64, subject.dim))
    )
    nearby = subject.evaluate(weight, peak + nudges).max()
    if not top - early.max() < 0.5 or top - nearby > 0.5 or np.abs(peak).max() > 1e12 * spread:
        message = "The likelihood is unbounded, so the chain sticks ever longer at its best points."
        return IndependenceRate(bounded=False, message=message, settings=settings)

    ensemble = draws(float(top))
    steps = min(max(affordable(ensemble.work, ensemble.chains), 4), 1024)
    gap = mean_of(ensemble.advance(steps, label="evidence").moments.mean)
    if not gap.stderr < 0.1 * gap.value:
        message = (
            f"The rate is within {max(10 * gap.value, 100 / (4096 * steps)):.1g} of 1: too few "
            "draws from the prior reach the posterior to measure it. Use a local proposal."
        )
        return IndependenceRate(
            status="unconverged", bounded=True, message=message, settings=settings
        )
    rate = with_error(1 - gap.value, gap.stderr, math.inf)
    return IndependenceRate(bounded=True, rate=rate, gap=gap, settings=settings)
