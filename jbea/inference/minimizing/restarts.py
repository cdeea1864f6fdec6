"""The rounds of a minimization. Each has several runs, with twice the population of the last."""

import math
from typing import NamedTuple

import numpy as np

from jbea.core import limits
from jbea.core.adapters.probing import member
from jbea.core.strategy import Evolution
from jbea.core.streams import round_of
from jbea.es.resizing import resized
from jbea.inference.minimizing.box import Box
from jbea.inference.minimizing.evaluation_log import SETTLED, EvaluationLog
from jbea.inference.minimizing.runs import CompiledRuns, HostRuns, Minimizer
from jbea.results import PyTree


class Restarts(NamedTuple):
    """The plan of a minimization.

    Attributes:
        chains: The runs in each round.
        restarts: The most rounds after the first.
        goal: A value that is good enough to stop at, or -inf.
        until_agreed: Whether to stop as soon as enough runs agree.
    """

    strategy: Evolution
    chains: int
    restarts: int
    budget: int
    goal: float
    until_agreed: bool
    seed: int

    def run(self, log: EvaluationLog, steps: np.ndarray | None) -> str:
        """Runs the rounds from the log's best point, and returns the reason for stopping.

        A round starts from all over the box. But if a step size is known for each coordinate, at
        first or because the last round ended on a slope, it goes on from the best point with those.

        Args:
            steps: Such step sizes for the first round, or None.
        """
        start, box, seed = log.x, log.box, self.seed
        # The rest of the budget is for the last test of whether the value still falls.
        spendable = self.budget - min(4 * start.size, self.budget // 20)
        first_global_round = 0 if steps is None else 1
        for round_ in range(self.restarts + 1):
            random = np.random.default_rng(round_of(seed, round_))
            if steps is None:
                units, u = box, box.random_starts(start, self.chains, random)
                if round_ == 0:
                    u[0] = box.coordinates(start)
            else:
                units = Box(box.low, box.high, steps)
                u = np.tile(units.coordinates(log.x), (self.chains, 1))
            strategy = _grown(self.strategy, 2**round_)
            minimizer = Minimizer(strategy, units, log.resolution / units.unit, self.goal)
            if log.value <= self.goal or not _round(log, minimizer, u, spendable, seed, round_):
                break
            stops = {run["stop"] for run in log.runs}
            if "diverged" in stops or log.value <= self.goal or round_ == self.restarts:
                break
            steps = log.probe_for_descent(spendable)
            agreed = log.agreed() or (stops == {"flat"} and round_ >= 2)
            if self.until_agreed and agreed and steps is None and round_ >= first_global_round:
                break
        return _reason_to_stop(log, self.goal, self.budget)


def _grown(strategy: Evolution, factor: int) -> PyTree:
    """Returns the strategy with a larger population, if it can be made with one."""
    resizable = factor > 1 and strategy.constructor
    if resizable and (population := member(strategy.given(), "population")):
        strategy = resized(strategy, {"population": min(factor * population, limits.OFFSPRING)})
    return strategy.given()


def _round(
    log: EvaluationLog, minimizer: Minimizer, u: np.ndarray, budget: int, seed: int, number: int
) -> bool:
    """Runs from each row of `u`. Returns whether all have stopped within the budget."""
    key = round_of(seed, number)
    runs: HostRuns | CompiledRuns = (
        HostRuns(minimizer, log.evaluate, u, key)
        if log.host
        else CompiledRuns(minimizer, log.objective, u, key)
    )
    try:
        while going := int(np.sum(runs.record.stop == 0)):
            most = (budget - log.evaluations) // (going * runs.population)
            if most < 1 or log.value <= minimizer.goal:
                return False
            before = runs.record
            runs.advance(most)
            if not log.host:
                log.add_compiled(before, runs.record, runs.population)
        return True
    finally:
        log.add_runs(runs.record, runs.population)


def _reason_to_stop(log: EvaluationLog, goal: float, budget: int) -> str:
    """That of the best run, unless it claims to have converged where the value still falls."""
    if log.value <= goal:
        return "goal" if goal > -math.inf else "diverged"
    stops = [run["stop"] for run in log.agreeing()]
    if log.value == math.inf:
        return "not_finite"
    if log.value == log.highest and "flat" in stops:
        return "flat"
    if not stops:  # no run came back to the start's value
        stops = [run["stop"] for run in log.runs]
    stop = next((stop for stop in stops if stop not in ("budget", "flat")), "budget")
    return "stalled" if stop in SETTLED and log.probe_for_descent(budget) is not None else stop
