"""The values of a function that JAX cannot trace, point by point."""

import numpy as np

from jbea.analysis.runtime.race import NOISE_FREE, lucky
from jbea.analysis.runtime.stepping import Evaluate
from jbea.engine.questions import costly
from jbea.es.objectives import Noisy
from jbea.inference.minimizing.objective import Objective

_ROUNDING = 1e-13  # relatively: what another order of summation may change


class OnHost:
    """An `Evaluate`. The value that counts must repeat, which is tested all along the runs.

    Noise may vanish at the start, so the best point of the generations 1, 2, 4, 8 and so on is
    evaluated again.

    Args:
        judge: The function without its noise, if that is another.
        advice: What to do about noise.
    """

    def __init__(
        self,
        objective: Objective,
        judge: Objective | None = None,
        advice: str = NOISE_FREE,
    ) -> None:
        self._value = costly(objective.on_host, objective.function)
        self._judge, self._judged = judge, judge or objective
        self._generations, self._advice = 0, advice

    def __call__(self, runs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        judged = values = np.array([self._value(x) for x in points])
        if self._judge:
            judged = np.array([self._judge.on_host(x) for x in points])
        self._generations += 1
        if self._generations.bit_count() == 1 and len(points):
            best = np.where(np.isnan(judged), np.inf, judged).argmin()
            again = self._judged.on_host(points[best])
            if not np.isclose(again, judged[best], _ROUNDING, 0, equal_nan=True):
                raise lucky(self._judged.function, self._advice)
        return values, judged


def with_noise(evaluate: Evaluate, noisy: Noisy | None, seed: int) -> Evaluate:
    """Returns `evaluate` with the noise of `es.noisy` on the values that a strategy sees."""
    random = np.random.default_rng(seed)

    def disturbed(runs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, judged = evaluate(runs, points)
        if noisy:
            values = np.asarray(noisy.disturbed(values, random.standard_normal(len(values))))
        return values, judged

    return disturbed
