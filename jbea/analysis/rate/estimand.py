"""CR = -E[ln eta] as an estimand, and the premises under which it is a convergence rate."""

import typing
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from jbea.analysis.checks import CHECKS
from jbea.analysis.checks.check import Check
from jbea.analysis.driver.driver import Driver, Reading
from jbea.analysis.driver.sample_size import Doubling, Goal, as_sample_size
from jbea.analysis.driver.survey import Average, survey
from jbea.analysis.rate import growth
from jbea.analysis.rate.checks import checks_of, stays_near
from jbea.analysis.rate.departures import departures
from jbea.analysis.rate.invariance import counterexamples_of, explain
from jbea.analysis.rate.paths import first_states
from jbea.analysis.rate.plain_runs import clamps_of, confirmed, is_altered
from jbea.analysis.rate.problem import Problem
from jbea.analysis.rate.scaling import scaling_invariance
from jbea.analysis.rate.stalls import share_of
from jbea.core.adapters.functions import ScalarFunction, noise_of
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import Route, unwrapped
from jbea.core.adapters.strategies import ForeignStrategy
from jbea.core.draws import Key
from jbea.core.kernel import Transition
from jbea.core.pytree import replace
from jbea.core.strategy import PeerStrategy
from jbea.core.vectors import flat, shaped
from jbea.engine.batching.once import probe
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts, as_starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.es.chains import ChainState
from jbea.es.normalized_chain import Normalized
from jbea.es.reduction import isotropic
from jbea.numerics.batches import in_batches
from jbea.numerics.convergence import CALM, FEWEST
from jbea.results import Arrays, Document, Estimate, Fault, PyTree, Status, score

_PATIENCE = 256  # generations of burn-in for each dimension: step sizes adapt at a rate of 1 / n
_HEAVIEST = 2  # weight of ln|X|. Past 1 that of ln sigma is negative, which pays a little
_PILOT = 256  # generations that measure a rate well enough to hold it against plain runs
_BATCH = 256  # points in one call of the objective
_RUNTIME = "`runtime` gives the evaluations to a target on any function."
_LOCAL = f"If it is smooth, local=True (--local) gives the rate near a minimum. {_RUNTIME}"


def premises(estimand: "RateOf") -> tuple[Fault | None, Document | None]:
    """All that must hold of a rate which no `RateDriver` will read, as under `jax.jit`."""
    fault, counterexample = invariances(estimand.problem)
    if not fault and is_altered(estimand.problem):
        sample_size = as_sample_size(FEWEST, _PILOT)
        (pilot,) = survey(estimand, Grid(), sample_size, lambda samples: 0, key=0)
        if pilot.fault and pilot.fault.status == Status.NOT_INVARIANT:
            return pilot.fault, None
    return fault, counterexample


def invariances(problem: Problem) -> tuple[Fault | None, Document | None]:
    """What keeps Z from being a Markov chain, if anything, and a counterexample."""
    if problem.fault:
        return problem.fault, None
    kernel = problem.kernel
    optimum = shaped(problem.centre, problem.start)
    scaling = scaling_invariance(kernel.objective, key=0, optimum=optimum)
    if not scaling.holds:
        advice = _LOCAL if not noise_of(kernel.objective) else _RUNTIME
        message = f"{scaling.message} {advice}"
        return Fault(Status.NOT_SCALING_INVARIANT, message), scaling.counterexample
    if isotropic(kernel.strategy):
        return None, None
    return refusal(problem, counterexamples_of(kernel, problem.dim))


def refusal(
    problem: Problem, examples: dict[str, Document]
) -> tuple[Fault | None, Document | None]:
    """The first counterexample that bears on the problem."""
    for name, example in examples.items():
        if name != "translation" or problem.shifted:
            message = explain(name_of(problem.kernel.strategy), name, example)
            if isinstance(own := unwrapped(problem.kernel.strategy), PeerStrategy):
                message = f"{own.obstacles()} {message} {_RUNTIME}".strip()
            return Fault(Status.NOT_INVARIANT, message), example
    return None, None


class RateOf(Average):
    """Attributes:
    needs_growth: Whether a step size that does not grow on a slope rules a rate out.
    """

    name = "rate"
    needs_growth = True
    kernel: Normalized

    def __init__(self, problem: Problem, grid: Grid | None = None) -> None:
        self.problem, self.kernel, self.grid = problem, problem.kernel, grid
        self.evaluations, self.patience = problem.evaluations, _PATIENCE * problem.size
        self.dtype, self.derives = problem.dtype, not problem.kernel.reduced
        # Our own strategies carry their invariances.
        self.inspects = isinstance(problem.kernel.rule, ForeignStrategy)
        self.constant_parts = ("sigma",) if self.inspects else None

    def settings(self) -> Document:
        return self.problem.settings()

    def starts(self, chains: int) -> Starts:
        return as_starts(self.problem.start, None, chains)

    def samples(self, window: Window) -> PyTree:
        """The fall of ln sigma, or of ln|X|, or the mixture of the two that varies least."""
        fall, norms = -window.moments["log_eta"].mean, window.moments["log_norm"]
        if window.before is None:
            return fall
        more = (window.before["log_norm"] - norms.last) / norms.steps  # that ln|X| falls by
        weight = -np.mean((fall - fall.mean()) * more) / (more.var() or 1)
        return np.asarray(fall + np.clip(weight, 0, _HEAVIEST) * more)

    def checks(self) -> list[Check]:
        return [*checks_of(self.problem), *CHECKS]

    def driver(self, ensemble: Ensemble, grid: Grid) -> Driver:
        return RateDriver(ensemble, type(self)(self.problem, grid), grid.size)

    def carries(self, paths: Sequence[Route]) -> bool:
        return not self.problem.follows(paths)

    def algorithm_in(self, kernel: Transition) -> PyTree:
        return typing.cast(Normalized, kernel).strategy

    def _at(self, point: int) -> Normalized:
        return self.grid.kernel_at(self.kernel, point) if self.grid else self.kernel

    def _own(self, states: PyTree) -> PyTree:
        return states.inner if self.grid else states

    def derived(self, states: PyTree) -> Arrays:
        """The direction of Z may be slow too. Only the objective tells two directions apart."""
        if not self.derives:
            return {}
        points = self.grid.size if self.grid else 1
        z = flat(self._own(states).position, 1).reshape(points, -1, self.problem.dim)
        heights = [
            _heights(self._at(point), self.problem.start, z[point]) for point in range(points)
        ]
        return {"the direction of Z": np.concatenate(heights).astype(np.float32)}

    def broken_premise(self, point: int, states: PyTree, steps: int) -> Fault | None:
        return self.departure(self._at(point), self._own(states), steps)

    def departure(self, kernel: Normalized, states: ChainState, steps: int) -> Fault | None:
        """An invariance that the strategy loses within so many generations from these states."""
        ignored = () if self.problem.shifted else ("translation",)
        return refusal(self.problem, departures(kernel.rule, states, steps, *ignored))[0]

    def departure_from_the_start(self, steps: int) -> Fault | None:
        first = first_states(self.kernel.rule, np.ones(self.problem.dim))
        return self.departure(self.kernel, first, steps)

    def screened(self, grid: Grid, key: Key) -> tuple[Grid, list[Fault | None]]:
        grid, faults = self.problem.completed(grid)
        if not all(faults):
            faults = _first_of(faults, self._not_invariant(grid))
        if self.needs_growth and not all(faults):
            faults = _first_of(faults, self._not_growing(grid, key))
        return grid, faults

    def _not_invariant(self, grid: Grid) -> list[Fault | None]:
        """A constant seldom bears on invariance, so the ends of the grid speak for the rest."""

        def at(point: int) -> Fault | None:
            return self.fault_at(grid.kernel_at(self.kernel, point))

        doubted = any(at(point) for point in {0, grid.size - 1})
        return [at(point) if doubted else None for point in range(grid.size)]

    def fault_at(self, kernel: Normalized) -> Fault | None:
        """What keeps Z from being a Markov chain, with other constants."""
        return invariances(replace(self.problem, kernel=kernel))[0]

    def grows(self, slope: Estimate) -> bool:
        """Whether the growth of the step size on a linear function allows a rate."""
        return growth.passes(slope)

    def _not_growing(self, grid: Grid, key: Key) -> list[Fault | None]:
        """Which points fail on a linear function."""
        own = [index for index, path in enumerate(grid.paths) if path[0] == "strategy"]
        part = Grid(tuple(grid.paths[i] for i in own), tuple(grid.columns[i] for i in own))
        found = growth.linear_growth(self.problem, part, key=key)
        exempt = all(map(self.grows, found)) or growth.pinned(self.problem, key)
        faults = [
            None if exempt or self.grows(each) else Fault(Status.UNSTABLE, growth.explain(each))
            for each in found
        ]
        return faults if own else faults * grid.size

    def stalled(self, window: Window) -> Estimate | None:
        """The share of the runs that have stalled by the end of a window, if any have."""
        flags = stays_near(self.problem).gone(window) & (window.moments["log_eta"].mean < 0)
        return share_of(flags) if flags.any() else None

    def whole_state_settled(self, earlier: Window, later: Window) -> bool:
        """Of two stretches that have ended a burn-in: whether more than the slope has settled."""
        return True

    def completed(self, driver: Driver, point: int, window: Window) -> Window:
        return window

    def qualified(self, driver: Driver, point: int, reading: Reading) -> Reading:
        """A sound reading, with what the burn-in and the stalls add to it."""
        return reading

    def remark(self, key: Key) -> str:
        if clamps := clamps_of(self.problem):
            clamps += " Its plain runs show the rate until they meet such a bound."
        remarks = self.problem.remark, growth.noise_remark(self.problem, key), clamps
        return " ".join(filter(None, remarks))

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        before, after = (window.moments["log_norm"].mean for window in (earlier, later))
        if abs(score(after - before)) > CALM:
            seen = f"the mean of ln|Z| still moved from {before.mean():.3g} to {after.mean():.3g}"
        else:
            seen = "the chains had not forgotten where they had been"
        return Fault(
            Status.UNCONVERGED,
            f"After {steps:,} generations {seen}. The chain is slow or unstable, and this run "
            "cannot tell which. Raise max_burn_in.",
        )


class RateDriver(Driver):
    """Reads a rate only where plain runs of the strategy show it."""

    estimand: RateOf

    def read(self, goal: Goal, doubling: Doubling, latest: int) -> list[Reading]:
        problem, grid = self.estimand.problem, self.estimand.grid or Grid()
        readings = super().read(goal, doubling, latest)
        for point, reading in enumerate(readings):
            reading = reading if reading.fault else self.estimand.qualified(self, point, reading)
            readings[point] = confirmed(problem, grid.take([point]), reading)
        return readings

    def completed(self, point: int, window: Window) -> Window:
        return self.estimand.completed(self, point, window)


def _first_of(faults: list[Fault | None], more: list[Fault | None]) -> list[Fault | None]:
    return [first or second for first, second in zip(faults, more, strict=True)]


def _heights(kernel: Normalized, like: PyTree, z: np.ndarray) -> PyTree:
    """The objective in the direction of each row, at one distance from the optimum."""
    with np.errstate(all="ignore"):
        points = flat(kernel.optimum) + kernel.radius * (z / np.hypot.reduce(z, 1, keepdims=True))
    return in_batches(lambda x: _values(kernel.objective, shaped(x, like)), _BATCH, points)


@probe
def _values(objective: ScalarFunction, points: PyTree) -> Array:
    noise = [jax.random.key(0)] if noise_of(objective) else []
    return jax.vmap(lambda x: objective(x, *noise))(points)
