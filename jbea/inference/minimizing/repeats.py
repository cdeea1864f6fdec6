"""The test for noise: whether the best point keeps its value when it is evaluated again.

Noise may vanish at the start, or leave most values as they are. So the test goes on throughout.
"""

import math

import jax
import numpy as np

from jbea.core.tracing import holds
from jbea.inference.minimizing.evaluation_log import EvaluationLog

_ROUNDING = 1e-13  # relatively: what another order of summation may change
_SPARED = 256  # evaluations, within which only the start is repeated
_OFTEN, _EARLY = 32, 48  # one evaluation in so many is a repeat, until there are this many
_SELDOM = 512  # and one in so many throughout
_LAST, _LAST_SHARE = 8, 50  # repeats of the answer, for which up to a 50th of the budget is kept


class NoiseError(Exception):
    """Ends a search that took the function to have one value at each point."""


class Repeats:
    """Its tests raise `NoiseError`. They bypass a checkpoint, whose values could not differ.

    Attributes:
        search_budget: What the search may spend, so that the last test can be paid for.
    """

    def __init__(self, log: EvaluationLog, budget: int) -> None:
        self._log, self._budget, self._made = log, budget, 0
        self._needed = log.host or _calls_back(log)
        self.search_budget = budget - (min(_LAST, budget // _LAST_SHARE) if self._needed else 0)

    def test_start(self) -> None:
        self._test(1, self._budget, [self._log.value])

    def test_if_due(self) -> None:
        spent = self._log.evaluations
        due = min(spent // _OFTEN, _EARLY) + spent // _SELDOM - self._made
        if spent >= _SPARED and due >= 2:
            self._test(due, self.search_budget, self._known())

    def test_answer(self) -> None:
        """Rare noise may spare every repeat, but it leaves a spike among the other values."""
        if self._log.host and (spike := self._log.spike):
            self._test(1, self._budget, [spike[1]], spike[0])
        self._test(_LAST, self._budget, self._known())

    def _known(self) -> list[float]:
        """A compiled run may round otherwise than a single call, so its value is not compared."""
        return [self._log.value] if self._log.host else []

    def _test(
        self, repeats: int, budget: int, values: list[float], x: np.ndarray | None = None
    ) -> None:
        log = self._log
        evaluate = log.objective.on_host if log.host else log.compiled_value
        for _ in range(min(repeats, budget - log.evaluations) if self._needed else 0):
            value = evaluate(log.x if x is None else x)
            log.count(np.array([value]))
            self._made += 1
            values.append(math.inf if math.isnan(value) else value)
            if not math.isclose(values[0], values[-1], rel_tol=_ROUNDING):
                raise NoiseError


def _calls_back(log: EvaluationLog) -> bool:
    """Without a key, a compiled function can vary only through a call back to the host."""
    program = jax.make_jaxpr(lambda x: log.objective.traced(x))(log.x[None])
    return holds(lambda eqn: eqn.primitive.name in ("pure_callback", "io_callback"), program)
