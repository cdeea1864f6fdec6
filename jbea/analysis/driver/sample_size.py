"""How much to measure: the arguments that say so, and the rules that follow from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from jbea.core import limits
from jbea.core.adapters.probing import member
from jbea.core.constants import PROBABILITY, constant
from jbea.engine import deadline
from jbea.results import InputError, PyTree, count, score

PRECISION = 1e-3  # of a rate or a mean, by default: three digits
LEAST_BURN_IN = 64  # steps
LEAST_PATIENCE = 2**13  # steps that a burn-in may take, however dear they are
_SHORTEST = 256  # steps measured
_MARGIN = 1.2  # on the steps that an error predicts, since it is itself an estimate
_ASKED = 16  # budgets that a precision is worth if the user asked for it
_NONZERO = 4  # standard errors from 0, within which no share of a mean can be reached

Samples = dict[int, np.ndarray]  # by point
Excess = Callable[[Samples], float]  # how many times too large the error still is


class SampleSize(NamedTuple):
    """The checked arguments that say how much to measure."""

    chains: int | None
    steps: int | None
    precision: float | None
    max_burn_in: int | None


def as_sample_size(
    chains: int | None,
    steps: int | None,
    precision: float | None = None,
    max_burn_in: int | None = None,
) -> SampleSize:
    if steps is not None and precision is not None:
        raise InputError("give either steps or precision, not both")
    return SampleSize(
        None if chains is None else count("chains", chains, least=2, most=10**30),
        None if steps is None else count("steps", steps),
        None if precision is None else constant("precision", precision, PROBABILITY),
        None if max_burn_in is None else count("max_burn_in", max_burn_in, least=LEAST_BURN_IN),
    )


def about_precision(argument: str) -> str:
    """Returns the remark on a precision that was not reached, which that argument may mend."""
    advice = "" if deadline.has_shortened() else f"; give {argument} to measure more"
    return f"The target precision was not reached{advice}."


def refuse_tracing(name: str, instead: str, *arguments: PyTree) -> None:
    held = [[member(x, "__dict__"), x] for x in jax.tree.leaves(arguments)]
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(held)):
        raise InputError(
            f"{name} cannot be traced, and jax.grad through a ranking or an accept step would "
            f"give a plausible but wrong answer: use jbea.{instead}"
        )


def within(share: float) -> Excess:
    """The goal that each standard error be that share of the largest mean, or of the spread."""

    def excess(samples: Samples) -> float:
        values = np.stack(list(samples.values()))
        stderr = values.std(1).max(0) / math.sqrt(values.shape[1])
        return float(np.max(stderr / (share * np.abs(values.mean(1)).max(0) + 1e-300)))

    return excess


class Doubling(NamedTuple):
    """A burn-in, in which each stretch is as long as all before it."""

    first: int  # steps in the first stretch
    most: int
    least: int = LEAST_BURN_IN


@dataclass(frozen=True)
class Goal:
    """Measures until the error is small enough, within a budget of steps."""

    sample_size: SampleSize
    excess: Excess
    budget: int

    def first(self, burn_in: int) -> int:
        return self.sample_size.steps or max(min(burn_in // 2, self.budget), _SHORTEST)

    def expected(self, samples: Samples, steps: int) -> int:
        """Returns the steps that the whole measurement should take, by the error after `steps`."""
        needed = float(np.nan_to_num(steps * min(self.excess(samples), limits.STEPS) ** 2))
        return int(min(needed, self.most(samples), limits.STEPS))

    def most(self, samples: Samples) -> float:
        return self.budget * (_ASKED if self.sample_size.precision else 1)

    def more(self, samples: Samples, steps: int) -> int:
        budget = int(self.most(samples))
        return min(self.wanted(samples, steps), max(budget - steps, steps // 4)) * (steps < budget)

    def wanted(self, samples: Samples, steps: int) -> int:
        """Between a quarter and three times the steps so far; 0 if the goal is reached."""
        times = min(self.excess(samples), 2)
        return math.ceil(steps * min(max(_MARGIN * times**2 - 1, 0.25), 3)) if times > 1 else 0


class RequestedPrecision(Goal):
    """For one number. A precision that was asked for has no budget, unless the mean may be 0."""

    def first(self, burn_in: int) -> int:
        return self.sample_size.steps or max(burn_in // 2, _SHORTEST)

    def most(self, samples: Samples) -> float:
        insists = self.sample_size.precision and abs(score(samples[0])) > _NONZERO
        return math.inf if insists else self.budget

    def more(self, samples: Samples, steps: int) -> int:
        return self.wanted(samples, steps) if steps < self.most(samples) else 0
