"""The search for the least mean of a noisy function, in stages with ever more draws."""

import math

import numpy as np

from jbea.core.pytree import replace
from jbea.core.streams import round_of
from jbea.es.strategies.cma import cma
from jbea.inference.minimizing.averaging import AveragingRun
from jbea.inference.minimizing.box import Box
from jbea.inference.minimizing.evaluation_log import EvaluationLog
from jbea.inference.minimizing.noise import Draws, mean_at_a_point
from jbea.inference.minimizing.runs import Minimizer
from jbea.results import Estimate, mean_of

_FINAL_SHARE, _FINAL_DRAWS = 10, 4096  # a tenth of the budget, up to this, measures the mean
_COMPARED = 16  # times fewer draws than that compare runs, and test a goal
_GENERATIONS = 800  # that the budget must pay for, at one draw each, before the population doubles
_MORE = 4  # the factor on the draws from stage to stage, which halves the noise of a mean
_STAGES = 2  # after the first, if no budget was given
_WINDOWS = 3  # that a stage is expected to last
_WIDEST = 32  # times the first steps, as on a plateau
_SURE = 4  # standard errors by which a mean must be below the goal


class Stages:
    """Several runs take the first stage, and the best of them goes on.

    Attributes:
        mean: That at the log's point, from draws that had no part in choosing the point.
        resolved: The least difference of means that the last stage to settle could tell apart.
    """

    def __init__(
        self, log: EvaluationLog, draws: Draws, budget: int, goal: float, seed: int
    ) -> None:
        self._log, self._draws, self._goal, self._seed = log, draws, goal, seed
        left = budget - log.evaluations
        self._final = min(max(left // _FINAL_SHARE, 2), _FINAL_DRAWS, left)
        self._spendable, self._runs = budget - self._final, list[AveragingRun]()
        self.mean: Estimate | None = None
        self.resolved = math.nan

    def run(self, starts: int, steps: np.ndarray | None, *, whole_budget: bool) -> str:
        """Leaves the answer in the log, and returns the reason for stopping.

        Args:
            steps: The first step sizes, if they are not those of the box.
        """
        log = self._log
        log.forget_best()
        try:
            best = self._best_first_stage(starts, steps)
            stop = (
                self._later_stages(best, whole_budget) if best.stop == "noise_level" else best.stop
            )
        finally:
            log.runs += [_record(run) for run in self._runs if run.generations]
        log.x, log.value = best.position, best.level
        if not self._final or stop in ("diverged", "breakdown"):
            return stop
        values = self._draws.at(log.x[None], self._final)[0]
        self.mean, fault = mean_at_a_point(values)
        with np.errstate(invalid="ignore"):
            log.value = self.mean.value if self.mean else float(values.mean())
        return stop if stop == "not_finite" else fault or stop

    def _best_first_stage(self, starts: int, steps: np.ndarray | None) -> AveragingRun:
        """Further runs may use up to half of the budget. Fresh draws choose among them."""
        log, random = self._log, np.random.default_rng(self._seed)
        start, box = log.x, log.box if steps is None else replace(log.box, unit=steps)
        runs = [self._first_stage(box, box.coordinates(start), self._spendable)]
        while len(runs) < starts and log.evaluations < self._spendable // 3:
            if runs[-1].stop in ("goal", "diverged"):
                return runs[-1]
            u = box.random_starts(start, 1, random)[0] if steps is None else box.coordinates(start)
            runs.append(self._first_stage(box, u, self._spendable // 2))
        ended = [run for run in runs if run.stop not in ("budget", "hidden", "not_finite")]
        if len(ended) < 2:
            return (ended or runs)[0]
        repeats = max(min(self._final // _COMPARED, self._spendable // 4 // len(ended)), 1)
        values = self._draws.at(np.array([run.position for run in ended]), repeats)
        return ended[int(np.where(np.isnan(values), np.inf, values).mean(1).argmin())]

    def _first_stage(self, box: Box, u: np.ndarray, budget: int) -> AveragingRun:
        """If wider steps do not lift the function above its noise, more draws are tried."""
        usual = cma(len(u)).population
        doublings = int(np.clip(np.log2(max(self._spendable, 1) / (_GENERATIONS * usual)), 1, 3))
        strategy = cma(len(u), population=usual * 2**doublings, active=True)
        minimizer = Minimizer(strategy, box, self._log.resolution / box.unit, self._goal)
        widest = min(float(np.exp(np.log((box.high - box.low) / box.unit / 4).mean())), _WIDEST)
        repeats = 2
        while True:
            run = AveragingRun(minimizer, u, round_of(self._seed, len(self._runs)), repeats, widest)
            self._runs.append(run)
            self._stage(run, budget, first=True)
            repeats, widest = min(_MORE * repeats, self._affordable(run, budget)), min(widest, 1)
            if run.stop != "hidden" or repeats <= run.repeats:
                return run

    def _later_stages(self, run: AveragingRun, whole_budget: bool) -> str:
        stages = 0
        while run.stop == "noise_level":
            level, self.resolved = run.level, max(run.spread, run.noise)
            repeats = min(_MORE * run.repeats, self._affordable(run, self._spendable))
            enough = stages >= _STAGES and not (whole_budget or run.skewed)
            if enough or repeats <= run.repeats:
                break
            run.refine(repeats)
            self._stage(run, self._spendable, first=False)
            stages += 1
            # A cloud lies about sqrt(n) spreads above its minimum. A fall by less is only its
            # contraction, and leaves the last stage's verdict standing.
            explained = (1 + math.sqrt(self._log.x.size)) * self.resolved
            if run.stop == "budget" and level - run.level <= explained:
                return "noise_level"
        return run.stop

    def _affordable(self, run: AveragingRun, budget: int) -> int:
        """Returns the most draws for each candidate with which a stage should end in the budget."""
        candidates = _WINDOWS * run.window * run.population
        return (budget - self._log.evaluations) // candidates // 2 * 2

    def _stage(self, run: AveragingRun, budget: int, *, first: bool) -> None:
        log = self._log
        while log.evaluations + run.population * run.repeats <= budget:
            stop = run.advance(self._draws, first_stage=first)
            if run.level < log.value:
                log.offer(run.position, run.level)
            if stop == "budget" and run.level <= self._goal and self._reaches_goal(run, budget):
                stop = run.stop = "goal"
            if stop != "budget":
                return

    def _reaches_goal(self, run: AveragingRun, budget: int) -> bool:
        repeats = max(self._final // _COMPARED, _COMPARED)
        if self._log.evaluations + repeats > budget:
            return False
        mean = mean_of(self._draws.at(run.position[None], repeats)[0])
        return bool(mean.value + _SURE * mean.stderr <= self._goal)


def _record(run: AveragingRun) -> dict[str, object]:
    return {
        "population": run.population,
        "evaluations": run.evaluations,
        "value": run.level,
        "stop": run.stop,
    }
