"""Do plain runs of a strategy show the rate that its normalized chain has?

A `normalize` method moves a scale between the fields of a state, and an adapter may lift a clamp.
Either may keep the chain away from a floor or a ceiling that the strategy itself meets. So a rate
is given only if runs of the strategy as it was written show it, over a long stretch.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.analysis.driver.driver import Reading
from jbea.analysis.rate.problem import Problem
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.adapters.strategies import ForeignStrategy
from jbea.core.pytree import pytree
from jbea.core.strategy import PeerStrategy
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.questions import checked
from jbea.engine.starts import as_starts
from jbea.engine.varying import Grid
from jbea.es.chains import Chain, ChainState
from jbea.es.normalized_chain import Normalized
from jbea.es.remembered_values import values_to_remember
from jbea.results import Arrays, Estimate, Fault, PyTree, Status, mean_of

_DECADES = 8  # of the distance, in a stretch that shows a rate: all that float64 shows of 1 + x^2
_RUNS = 128  # which measure the slope of half a stretch to about 1%
_STRETCH = 8  # marks in a stretch, which may begin at any mark
_SHARE = 0.01  # of the rate, by which a slope may differ from it beyond chance
_CHANCE = 3  # standard errors
_RANGE = 690  # ln 1e300, where float64 ends
_LONGEST = 4096  # generations in a stretch at a rate near 0, unless the burn-in was longer
_TRIED = 4  # stretches after twice the burn-in, by which any transient is over
_FOLLOWED = 6  # such stretches for a message on where the rate ends


@pytree
class PlainRun(Normalized):
    """The raw chain of X - optimum, which is never normalized.

    The strategy uses only ranks, and the objective keeps them under scaling. So the candidates are
    ranked at a fixed distance from the optimum, where rounding ends no run early.
    """

    name = "plain_run"

    def init(self, position: PyTree, key: Array) -> ChainState:
        mean, unravel = ravel_pytree(self._filled(position))
        state = self._first(unravel(mean - self._centre(mean.size)), self.sigma, key)
        search = self._search(state, state.sigma)
        return state._replace(remembered=values_to_remember(self.evolution, search))

    def step(self, state: ChainState, key: Array) -> ChainState:
        return Chain.step(self, state, key)

    def refusals(self, state: ChainState) -> dict[str, Array]:
        return {}

    def _placed(self, mean: Array, candidates: Array) -> Array:
        size = jnp.max(jnp.abs(mean))
        scale = lax.optimization_barrier(self.radius / jnp.where(size > 0, size, self.sigma))
        return jnp.asarray(self._centre(mean.size)[None] + scale * candidates)


def is_altered(problem: Problem) -> bool:
    """Whether the normalized chain does more to somebody's strategy than divide by sigma."""
    rule = problem.kernel.rule
    return isinstance(rule, ForeignStrategy) and bool(rule.normalize or clamps_of(problem))


def _plain_run(problem: Problem) -> PlainRun:
    kernel, own = problem.kernel, unwrapped(problem.kernel.strategy)
    strategy = own.unaltered() if isinstance(own, PeerStrategy) else kernel.strategy
    return PlainRun(strategy, kernel.objective, kernel.sigma, kernel.optimum, kernel.radius)


def prepare_plain_runs(problem: Problem) -> None:
    """Begins to compile what `confirmed` will run for this one problem."""
    if is_altered(problem):
        varied = Grid().varied(_plain_run(problem), as_starts(problem.start, None, _RUNS), None)
        compile_ahead(*varied, dtype="float64", brief=True)


def confirmed(problem: Problem, point: Grid, reading: Reading) -> Reading:
    """Returns the reading at one point of a grid, or a fault if plain runs do not show its rate."""
    if not (is_altered(problem) and reading.steps):
        return reading
    if reading.fault:  # an interrupted call makes no more runs, so it has no number
        return Reading(reading.fault)
    runs = _Runs(problem, point, mean_of(reading.samples), reading.burn_in or 0)
    logs = runs.log_distances(_TRIED, until_shown=True)
    return reading if runs.end_at_rate(logs) else Reading(runs.fault(logs))


def extent(problem: Problem, rate: Estimate, burn_in: int) -> str:
    """Says for how long the plain runs of a strategy with clamps show a confirmed rate."""
    if not clamps_of(problem):
        return ""
    runs = _Runs(problem, Grid(), rate, burn_in)
    logs = runs.log_distances(_FOLLOWED, until_shown=False)
    ends = [end for end in range(len(logs)) if runs.end_at_rate(logs[: end + 1])]
    if not ends:  # the runs are those that confirmed it, but for rounding
        return ""
    first, last = ends[0] - _STRETCH, ends[-1]
    shown = f"They show it from generation {runs.span(first, last)}"
    if len(logs) - last <= _STRETCH:
        return f"{shown}, and were followed to generation {len(logs) * runs.spacing:,}."
    return f"{shown}. {runs.late_slope(logs, last)}"


def clamps_of(problem: Problem) -> str:
    """Returns a sentence on the clamps of another library's strategy, if it has any."""
    own = unwrapped(problem.kernel.strategy)
    return own.clamps() if isinstance(own, PeerStrategy) else ""


class _Runs:
    """Plain runs at one point of a grid, which are looked at every `spacing` generations.

    Their `logs` hold ln|X - optimum|, with a row for each such mark and a column for each run.
    """

    def __init__(self, problem: Problem, point: Grid, rate: Estimate, burn_in: int) -> None:
        self.problem, self.point, self.rate, self.burn_in = problem, point, rate, burn_in
        generations = _DECADES * math.log(10) / (abs(rate.value) or 1e-300)
        self.spacing = math.ceil(min(generations, max(_LONGEST, burn_in)) / _STRETCH)

    def log_distances(self, stretches: int, *, until_shown: bool) -> np.ndarray:
        """Follows the runs for twice the burn-in and so many stretches, or until floats end."""
        marks = math.ceil(2 * self.burn_in / self.spacing) + stretches * _STRETCH

        def follow() -> Arrays:
            starts = as_starts(self.problem.start, None, _RUNS)
            ensemble = self.point.ensemble(
                _plain_run(self.problem), starts, None, key=0, dtype="float64", brief=True
            )
            logs = np.zeros((0, _RUNS))
            while len(logs) < marks and not _out_of_range(logs):
                window = ensemble.advance(self.spacing, label="plain runs")
                logs = np.vstack([logs, window.moments["log_norm"].last])
                if until_shown and self.end_at_rate(logs):
                    break
            return {"logs": logs}

        return checked(f"plain runs to {marks} marks, {self.spacing} apart", follow)["logs"]

    def _slope(self, logs: np.ndarray) -> Estimate:
        """Returns the fall in each generation, from the first mark to the last."""
        with np.errstate(invalid="ignore"):
            return mean_of((logs[0] - logs[-1]) / (self.spacing * (len(logs) - 1)))

    def end_at_rate(self, logs: np.ndarray) -> bool:
        """Whether both halves of the last stretch have the rate. A passing slope has not."""
        if len(logs) <= _STRETCH:
            return False
        half, rate = _STRETCH // 2, self.rate
        return all(
            abs(slope.value - rate.value)
            <= _SHARE * abs(rate.value) + _CHANCE * math.hypot(slope.stderr, rate.stderr)
            for slope in map(self._slope, (logs[-_STRETCH - 1 : -half], logs[-half - 1 :]))
        )

    def span(self, first: int, last: int) -> str:
        return f"{(first + 1) * self.spacing:,} to {(last + 1) * self.spacing:,}"

    def late_slope(self, logs: np.ndarray, after: int) -> str:
        """Returns a sentence on the second half of what follows a mark."""
        logs = logs[:-1] if _out_of_range(logs) and len(logs) > 2 else logs
        last = len(logs) - 1
        first = (after + last) // 2
        slope = self._slope(logs[first:])
        return (
            f"From generation {self.span(first, last)} their slope is {slope.value:.3g} "
            f"+- {slope.stderr:.1g}."
        )

    def fault(self, logs: np.ndarray) -> Fault:
        seen = (
            f"Plain runs of `{name_of(self.problem.kernel.strategy)}` from this start do not show "
            f"the rate of its normalized chain, {self.rate.value:.3g}, over any "
            f"{_STRETCH * self.spacing:,} generations. {self.late_slope(logs, 0)}"
        )
        advice = "`runtime` gives the evaluations to a target, for the strategy as it is."
        if _out_of_range(logs) and len(logs) * self.spacing < self.burn_in:
            cause = "They leave the range of float64 before the strategy has settled."
            return Fault(Status.UNCONVERGED, f"{seen} {cause} {advice}")
        cause = clamps_of(self.problem) or (
            "It has a scale of its own, such as a floor on a covariance, which its normalize "
            "method keeps the normalized chain from meeting."
        )
        return Fault(Status.NOT_INVARIANT, f"{seen} {cause} {advice}")


def _out_of_range(logs: np.ndarray) -> bool:
    return len(logs) > 1 and not np.abs(logs[-1]).max() < _RANGE
