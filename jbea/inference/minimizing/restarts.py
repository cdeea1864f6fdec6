"""The rounds of a minimization. Each has several runs, with twice the population of the last."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jbea.core.pytree import replace
from jbea.core.strategy import Evolution
from jbea.core.streams import round_of
from jbea.es.resizing import grown
from jbea.inference.minimizing.confirmation import Confirmation, Rerun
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

    def run(self, log: EvaluationLog, steps: np.ndarray | None, watch: Callable[[], None]) -> str:
        """Runs the rounds from the log's best point, and returns the reason for stopping.

        A round starts from all over the box. But if a step size is known for each coordinate, at
        first or because the last round ended on a slope, it goes on from the best point with those.

        Args:
            steps: Such step sizes for the first round, or None.
            watch: What to call between generations. It may spend evaluations, or raise.
        """
        start, box, seed = log.x, log.box, self.seed
        # The rest of the budget is for the last tests of whether the value still falls.
        spendable = self.budget - min(8 * start.size, self.budget // 20)
        first_global_round = 0 if steps is None else 1
        confirmation = Confirmation(log, self._rerun(log))
        for round_ in range(self.restarts + 1):
            random = np.random.default_rng(round_of(seed, round_))
            if steps is None:
                units, u = box, box.random_starts(start, self.chains, random)
                if round_ == 0:
                    u[0] = box.coordinates(start)
            else:
                units = replace(box, unit=steps)
                u = np.tile(units.coordinates(log.x), (self.chains, 1))
            strategy = (grown(self.strategy, 2**round_) or self.strategy).given()
            minimizer = Minimizer(strategy, units, log.resolution / units.unit, self.goal)
            key = round_of(seed, round_)
            if (
                log.value <= self.goal
                or not _round(log, minimizer, u, spendable, key, watch=watch)[1]
            ):
                break
            stops = {run["stop"] for run in log.runs}
            if "diverged" in stops or log.value <= self.goal or round_ == self.restarts:
                break
            steps = log.probe_for_descent(spendable)
            settled = steps is None and _best_stop(log, self.goal) in SETTLED
            doubted = settled and confirmation.doubt(self.budget)
            agreed = (log.agreed() and not doubted) or (stops == {"flat"} and round_ >= 2)
            if self.until_agreed and agreed and steps is None and round_ >= first_global_round:
                break
        return self._reason_to_stop(log, confirmation)

    def _rerun(self, log: EvaluationLog) -> Rerun:
        numbers = itertools.count(self.restarts + 1)

        def rerun(steps: np.ndarray, decided: Callable[[PyTree], bool]) -> tuple[PyTree, bool]:
            units = replace(log.box, unit=steps)
            u = np.tile(units.coordinates(log.x), (self.chains, 1))
            minimizer = Minimizer(self.strategy.given(), units, log.resolution / steps, self.goal)
            key = round_of(self.seed, next(numbers))
            return _round(log, minimizer, u, self.budget, key, decided)

        return rerun

    def _reason_to_stop(self, log: EvaluationLog, confirmation: Confirmation) -> str:
        """That of the best run, unless it claims to have converged where the value still falls."""
        if (stop := _best_stop(log, self.goal)) not in SETTLED:
            return stop
        if log.probe_for_descent(self.budget) is not None:
            return "stalled"
        doubt = confirmation.doubt(self.budget)
        stop = _best_stop(log, self.goal)  # which the test's own runs may have changed
        return (doubt or stop) if stop in SETTLED else stop


def _round(
    log: EvaluationLog,
    minimizer: Minimizer,
    u: np.ndarray,
    budget: int,
    key: int,
    decided: Callable[[PyTree], bool] | None = None,
    watch: Callable[[], None] = lambda: None,
) -> tuple[PyTree, bool]:
    """Runs from each row of `u`. Returns their records, and whether they ended within the budget.

    Args:
        decided: For runs that only test the best point, whether their records are enough. Such
            runs are listed in the log only if they find a better point.
    """
    runs: HostRuns | CompiledRuns = (
        HostRuns(minimizer, log.evaluate, u, key)
        if log.host
        else CompiledRuns(minimizer, log.objective, u, key)
    )
    best = log.x, log.value
    try:
        while (going := int(np.sum(runs.record.stop == 0))) and not (
            decided and decided(runs.record)
        ):
            most = (budget - log.evaluations) // (going * runs.population)
            if most < 1 or log.value <= minimizer.goal:
                return runs.record, False
            before = runs.record
            runs.advance(most)
            if not log.host:
                log.add_compiled(before, runs.record, runs.population)
            watch()
        return runs.record, True
    finally:
        if not decided or not (decided(runs.record) or log.is_best(*best)):
            log.add_runs(runs.record, runs.population)


def _best_stop(log: EvaluationLog, goal: float) -> str:
    """Returns the reason for which the best run stopped."""
    if log.value <= goal:
        return "goal" if goal > -math.inf else "diverged"
    stops = [run["stop"] for run in log.agreeing()]
    if log.value == math.inf:
        return "not_finite"
    if log.value == log.highest and "flat" in stops:
        return "flat"
    if not stops:  # no run came back to the start's value
        stops = [run["stop"] for run in log.runs]
    return next((stop for stop in stops if stop not in ("budget", "flat")), "budget")
