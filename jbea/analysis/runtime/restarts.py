"""Runs that begin anew when a stopping rule ends them. Each part of such a run is a leg.

All runs take their first leg, then those that are left take their second, and so on.
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jbea.analysis.runtime.race import Race, Raced, per_generation
from jbea.core.draws import Key, seed_of
from jbea.core.streams import round_of
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.stopping import run_gathering
from jbea.results import PyTree, one_of

KINDS = ("independent", "doubling")
DOUBLINGS = 9  # after which a population stays as it is


def as_restarts(restarts: object) -> str | None:
    return None if restarts in (None, "none") else one_of("restarts", restarts, KINDS)


class Leg(NamedTuple):
    """How one leg ended, with a row for each run. The fields are those of `Raced`."""

    hits: np.ndarray
    reached: np.ndarray
    best: np.ndarray
    broken: np.ndarray
    spent: np.ndarray


def leg_of(last: Raced, race: Race, each: int) -> Leg:
    """`each` is the number of evaluations in a generation."""
    spent = np.minimum(np.asarray(last.generations, np.int64) * each + race.remembers, last.allowed)
    return Leg(*map(np.asarray, (last.hits, last.reached, last.best, last.broken, spent)))


# From the doublings of the population, a seed, and the evaluations that each run may still spend.
Legs = Callable[[int, int, np.ndarray], Leg]


@dataclasses.dataclass
class Runs:
    """Whole runs, with a row for each.

    Attributes:
        times: For each target, the number of the evaluation that reached it, or infinity.
        reached: The value of that evaluation.
        broken: Whether it failed, and its state had overflowed or become NaN.
        restarts: How often it began anew.
    """

    times: np.ndarray
    reached: np.ndarray
    best: np.ndarray
    broken: np.ndarray
    restarts: np.ndarray


def run_legs(legs: Legs, runs: int, budget: int, restarts: str | None, key: Key) -> Runs:
    """Returns the runs once each has reached all targets, spent its budget, or cannot restart."""
    first = legs(0, seed_of(key), np.full(runs, budget, np.int32))
    times, spent = np.where(first.hits > 0, first.hits, np.inf), first.spent
    found = Runs(times, first.reached, first.best, first.broken, np.zeros(runs, int))
    for number in itertools.count(1):
        going = np.isinf(found.times).any(1) & (spent < budget)
        if not (restarts and going.any()):
            break
        doublings = min(number, DOUBLINGS) if restarts == "doubling" else 0
        allowed = np.where(going, budget - spent, 0).astype(np.int32)
        leg = legs(doublings, round_of(key, number), allowed)
        new = going[:, None] & np.isinf(found.times) & (leg.hits > 0)
        found = Runs(
            times=np.where(new, spent[:, None] + leg.hits, found.times),
            reached=np.where(new, leg.reached, found.reached),
            best=np.where(going, np.minimum(found.best, leg.best), found.best),
            broken=found.broken | (going & leg.broken),
            restarts=found.restarts + going,
        )
        spent = spent + np.where(going, leg.spent, 0)
    return dataclasses.replace(found, broken=found.broken & np.isinf(found.times).any(1))


def compiled_legs(races: Callable[[int], Race], starts: Starts, like: PyTree, dtype: str) -> Legs:
    """Returns legs whose function is compiled with the strategy.

    Args:
        races: Gives the race after so many doublings.
        like: Something in the shape of a start.
    """

    def legs(doublings: int, seed: int, allowed: np.ndarray) -> Leg:
        race = races(doublings)
        ensemble = Ensemble(race, starts, key=seed, dtype=dtype)
        if (allowed < race.budget).any():
            ensemble.state = ensemble.state._replace(allowed=allowed, stopped=allowed == 0)
        last = run_gathering(ensemble, "runs", going=allowed > 0)
        return leg_of(last, race, per_generation(race, like))

    return legs
