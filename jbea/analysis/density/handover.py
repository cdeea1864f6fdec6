"""Settled chains are handed to an exact sampler. If they have its law, no statistic moves.

A shift has two possible causes: the kernel does not keep the density, or it does but its chains
have not reached all of it. So after a shift the chains are handed back. Only a kernel with the
wrong target moves them back to where they were. That second test, on fresh draws, also clears a
first one that was chance.
"""

import enum

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.density.bias import shifts
from jbea.analysis.density.reference import Reference
from jbea.analysis.driver.driver import Driver
from jbea.analysis.driver.estimand import Estimand
from jbea.analysis.driver.sample_size import Doubling
from jbea.analysis.target import PILOT, Target
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree
from jbea.core.streams import Stream, stream
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.window import Window
from jbea.numerics.convergence import CALM, alarm_level, correlated, shifted, standings
from jbea.numerics.effective_size import chain_ess
from jbea.results import Arrays, Fault, Function, PyTree, Status, score

_CLIP = 4.0  # spreads, to which the tails of a statistic are drawn in
_DRAWS = 2**14  # effective ones on each side, which show a variance 10% off by 6 standard errors
_CHEAP = 1 / 64  # of a budget, which is spent even if fewer steps would give those draws
_FIRST, _PATIENCE = 32, 1024  # steps of the reference's first stretch, and that it may always take
_SUSPECT, _CONFIRMED, _UNREACHED = 3, 3.5, 5  # standard errors
_OUTSIDE = 0.01  # a share of draws with no density, which rounding at an edge does not explain


class Outcome(enum.IntEnum):
    KEPT = 0
    SHIFTED = 1  # the kernel moves chains away from the density
    OUTSIDE = 2  # it moves them to where the density is 0
    UNREACHED = 3  # it keeps the density, but the reference finds mass that it had not


@pytree
class _Statistics:
    """Of the coordinates and the log density, which come last in `centre` and `unit`."""

    centre: np.ndarray
    unit: np.ndarray
    density: Function | None  # None if the state holds its value

    def __call__(self, kernel: Transition, state: PyTree) -> dict[str, Array]:
        position = kernel.position(state)
        value = state.log_density if self.density is None else self.density(position)
        z = (jnp.append(ravel_pytree(position)[0].astype(float), value) - self.centre) / self.unit
        s = jnp.nan_to_num(z, nan=-1e9).clip(-1e9, 1e9)
        s = s / jnp.sqrt(1 + (s / _CLIP) ** 2)
        tested = jnp.concatenate([s[-1:], s**2, s[:-2] * s[1:-1]])
        return {"plain": z[:-1], "clipped": s[:-1], "tested": tested}


def _tested(window: Window) -> np.ndarray:
    return np.hstack([window.moments["clipped"].mean, window.moments["tested"].mean])


class _Settling(Estimand):
    """Judged by standings, since a few chains may stay for long in a far tail."""

    whole_state = False

    def samples(self, window: Window) -> PyTree:
        return _tested(window)

    def settled(self, earlier: Window, later: Window) -> bool:
        before, after = _tested(earlier), _tested(later)
        places = standings(before - np.median(before, 0), after - np.median(after, 0))[:, :, 0]
        return not (shifted(before, after, CALM) or correlated(*places))

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        return Fault(Status.UNCONVERGED, "The reference sampler had not settled.")


def prepare_handover(target: Target) -> None:
    """Begins to compile the kernel's own side of `hand_over`. It needs no pilot."""
    watch = _Statistics(np.zeros(target.dim + 1), np.ones(target.dim + 1), target.density)
    compile_ahead(target.kernel, target.starts(PILOT), dtype="float64", observe=watch, brief=True)


def hand_over(target: Target, moves: PyTree, deviations: np.ndarray) -> Arrays:
    """The `outcome`, whether the reference `settled`, and the `shifts`. The pilot has settled."""
    assert target.density
    pilot, draws = target.pilot(), target.pilot().space.draws
    heights = target.log_densities(draws)
    inside = np.isfinite(heights)
    outside = np.mean(heights == -np.inf)
    if not inside.any() or (outside > _OUTSIDE and not target.kernel.biased):
        return {"outcome": np.array(Outcome.OUTSIDE), "outside": np.array(outside)}
    units = np.append(deviations, np.ptp(np.quantile(heights[inside], [0.1, 0.9])) / 2.5)
    centre = np.append(pilot.centre, np.median(heights[inside]))
    units = np.where(units > 0, units, 1)

    def ensemble(kernel: Transition, starts: Starts, part: Stream) -> Ensemble:
        watch = _Statistics(centre, units, target.density if kernel is target.kernel else None)
        key = stream(target.seed, part)
        return Ensemble(kernel, starts, key=key, dtype="float64", observe=watch, brief=True)

    own = ensemble(target.kernel, target.starts(PILOT), Stream.BEFORE_HANDOVER)
    own.state = target.chains.state
    before = _measured(own, pilot.burn_in // 2)
    x = target.vectors(own)
    x = np.where(np.isfinite(target.log_densities(x))[:, None], x, draws[inside][0])
    kernel = Reference(target.density, target.like, moves)
    exact = ensemble(kernel, Starts(None, x, None, PILOT), Stream.AFTER_HANDOVER)
    most = max(exact.budget.times(1 / 2).over(PILOT), _PATIENCE)
    settled = bool(Driver(exact, _Settling()).settle([0], Doubling(_FIRST, most)))
    after = _measured(exact, exact.steps // 2)

    outcome, gaps = Outcome.KEPT, _tested(before) - _tested(after)
    scores = np.array([score(gap) for gap in gaps.T]) * (np.abs(gaps.mean(0)) > 1e-9)
    worst = np.argmax(np.abs(np.nan_to_num(scores)))
    if abs(scores[worst]) > alarm_level(_SUSPECT, len(scores)):
        y = exact.state.position
        starts = target.starts_at(np.where(target.allowed(y)[:, None], y, x))
        back = ensemble(target.kernel, starts, Stream.HANDED_BACK)
        back.advance(2 * pilot.burn_in, label="checking the target")
        returned = back.advance(before.steps, label="checking the target")
        after = exact.advance(after.steps, label="checking the target")
        sign = np.sign(scores[worst])
        outcome = _cause(*(sign * _tested(each)[:, worst] for each in (before, after, returned)))
    found = {"outcome": np.array(outcome), "settled": np.array(settled)}
    return found | shifts(before.moments, after.moments)


def _cause(before: np.ndarray, after: np.ndarray, returned: np.ndarray) -> Outcome:
    """From each chain's mean of a statistic that the first handover has lowered."""
    if score(returned - after) > _CONFIRMED:
        return Outcome.SHIFTED
    if min(score(before - after), score(before - returned)) > _UNREACHED:
        return Outcome.UNREACHED
    return Outcome.KEPT


def _measured(ensemble: Ensemble, least: int) -> Window:
    """Doubles the steps until each statistic has enough effective draws, or the budget is spent."""
    steps = max(least, ensemble.budget.times(_CHEAP).over(PILOT), _FIRST)
    window = ensemble.advance(steps, label="checking the target")
    while window.steps < ensemble.budget.over(PILOT):
        moments = window.moments["tested"]
        if (PILOT * chain_ess(moments) >= _DRAWS).all(where=moments.variance > 1e-12):
            break
        window = window.then(ensemble.advance(window.steps, label="checking the target"))
    return window
