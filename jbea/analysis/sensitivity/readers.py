"""Rough values at the points of a grid that moves a little from one iteration to the next."""

import itertools
from typing import Protocol

import jax
import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import SampleSize, within
from jbea.analysis.driver.survey import Average, survey
from jbea.core.draws import Key
from jbea.core.precision import DType
from jbea.core.streams import round_of
from jbea.engine.varying import Grid, VariedState, begins_with_constants
from jbea.results import PyTree

Values = list[np.ndarray | None]  # by point: a sample from each chain, or None if it has no value

_ROUGH = 0.003  # the precision of a value on the way: a thirtieth of a step's effect
_SHORTEST = 256  # steps measured in an iteration
_SHORTEST_SCATTERED = 32  # the same where many pairs of chains each have a direction
_RELAXATIONS = 8  # times that a burn-in holds the time in which chains forget, at the least
_SHARE = 16  # iterations that one budget of work must pay for


class Reader(Protocol):
    def values(self, grid: Grid) -> Values: ...


def reader_of(
    estimand: Average, grid: Grid, sample_size: SampleSize, nominal: Reading, key: Key, dtype: DType
) -> Reader:
    """Chains are carried on, unless their first states hold something of the constants."""
    if estimand.carries(grid.paths):
        carried = Carried(estimand, grid, sample_size, nominal.burn_in or 0, key, nominal.dtype)
        if not begins_with_constants(carried.driver.ensemble):
            return carried
    return Fresh(estimand, sample_size, key, dtype)


class Fresh:
    """Measures each grid on new chains."""

    def __init__(self, estimand: Average, sample_size: SampleSize, key: Key, dtype: DType) -> None:
        self.estimand, self.sample_size, self.dtype = estimand, sample_size, dtype
        self.keys = (round_of(key, number) for number in itertools.count())

    def values(self, grid: Grid) -> Values:
        readings = survey(
            self.estimand,
            grid,
            self.sample_size,
            within(_ROUGH),
            key=next(self.keys),
            dtype=self.dtype,
            patience=1 / 32,
            reported=0,
        )
        return [None if reading.fault else reading.samples for reading in readings]


class Carried:
    """One ensemble, whose chains take the constants of each grid and go on from where they are.

    They burn in once. The values only steer the ascent: whatever is reported is measured afresh.
    """

    def __init__(
        self,
        estimand: Average,
        grid: Grid,
        sample_size: SampleSize,
        burn_in: int,
        key: Key,
        dtype: DType,
    ) -> None:
        self.estimand, self.burn_in = estimand, burn_in
        starts = estimand.starts(sample_size.chains or 2)
        options: PyTree = {"key": key, "dtype": dtype or estimand.dtype}
        ensemble = grid.ensemble(estimand.kernel, starts, estimand.watch, **options)
        self.driver, self.points = estimand.driver(ensemble, grid), list(range(grid.size))
        self.settling = max(burn_in // _RELAXATIONS, _SHORTEST_SCATTERED)
        affordable = ensemble.budget.over(_SHARE * ensemble.chains)
        usual = max(min(burn_in // 2, affordable), _SHORTEST)
        self.steps = sample_size.steps or (self.settling if grid.scatter else usual)
        self._sound: PyTree = None  # the states after the last iteration whose centre had a value
        self._from_the_centre = np.zeros(grid.size, bool)
        self._interrupted = False

    def values(self, grid: Grid) -> Values:
        driver, ensemble, chains = self.driver, self.driver.ensemble, self.driver.chains
        if self._sound is None:
            driver.advance(self.points, self.burn_in, "burn-in")
            self._sound = ensemble.state.inner
        # Chains that take new directions, or whose point had no value, go on from the centre's.
        anew = self._from_the_centre | grid.scattered
        rows = np.where(anew[:, None], 0, chains * np.array(self.points)[:, None]) + np.arange(
            chains
        )
        inner = jax.tree.map(lambda leaf: leaf[rows.ravel()], self._sound)
        ensemble.state = VariedState(inner, grid.of_chains(chains))
        if anew.any() or self._interrupted:
            driver.advance(self.points, self.settling, "tuning")
        windows = driver.advance(self.points, self.steps, "tuning")
        failed = np.array([bool(driver.fault(windows[point])) for point in self.points])
        failed &= ~grid.scattered  # a few of those chains may fail, and their pairs are cut off
        self._interrupted = bool(failed[0])
        if not self._interrupted:
            self._sound, self._from_the_centre = ensemble.state.inner, failed
        with np.errstate(all="ignore"):
            return [None if failed[p] else self.estimand.samples(windows[p]) for p in self.points]
