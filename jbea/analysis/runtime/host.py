"""The values of a function that JAX cannot trace, point by point."""

from collections.abc import Callable

import numpy as np

from jbea.analysis.runtime.race import NOISE_FREE, lucky
from jbea.engine.questions import Evaluation
from jbea.inference.minimizing.objective import Objective

_ROUNDING = 1e-13  # relatively: what another order of summation may change


class OnHost:
    """An `Evaluate`. The value that counts must repeat, which is tested all along the runs.

    Noise may vanish at the start, so the best point of the generations 1, 2, 4, 8 and so on is
    evaluated again.

    Args:
        judge: The function without its noise, if that is another.
        kept: Wraps a function of one point, so that a checkpoint keeps its values.
        advice: What to do about noise.
    """

    def __init__(
        self,
        objective: Objective,
        judge: Objective | None = None,
        kept: Callable[[Evaluation], Evaluation] = lambda f: f,
        advice: str = NOISE_FREE,
    ) -> None:
        self._value, self._judge, self._judged = kept(objective.on_host), judge, judge or objective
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
