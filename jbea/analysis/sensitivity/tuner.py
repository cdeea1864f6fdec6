"""Ascents in turn, each from the best point so far, until that is an optimum."""

import itertools
from collections.abc import Iterable

import numpy as np

from jbea.analysis.driver.sample_size import SampleSize
from jbea.analysis.driver.survey import Average
from jbea.analysis.sensitivity import curvature
from jbea.analysis.sensitivity.ascent import Ascent, Coordinates, Optimizer
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.differences import first_steps, too_fine
from jbea.analysis.sensitivity.lines import Lines, lines_of
from jbea.analysis.sensitivity.readers import Fresh
from jbea.analysis.sensitivity.slopes import slopes_at
from jbea.analysis.sensitivity.stationarity import Standing
from jbea.core.draws import Key
from jbea.core.precision import DType
from jbea.core.streams import round_of
from jbea.engine.batching.once import compiled
from jbea.results import Document, Status

CHAINS, CHAINS_OF_MANY = 128, 256  # at each point, if entries move alone and if they move together
_PACE, _PACE_OF_MANY = 0.3, 0.06  # the first step of Adam
_ASCENTS = 3  # for a few constants. Each later one has units that suit its start
_NEWTON_STEPS = 3  # after each
_EARLIER = 3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 16  # of an ascent: points to try if its end fails
_PRECISION = 0.01  # of the slopes that judge a point: a change by 10% that gains 0.1%
_DISTANT = 1.5  # how far to look from an unstable start: a factor of 4.5


class Tuner:
    """Attributes:
    history: That of all ascents.
    """

    def __init__(
        self,
        estimands: list[Average],
        chosen: Chosen,
        sample_size: SampleSize,
        key: Key,
        dtype: DType,
    ) -> None:
        self.estimands, self.chosen = estimands, chosen
        self.sample_size, self.dtype = sample_size, dtype
        self.keys = (round_of(key, number) for number in itertools.count())
        self.history: list[Document] = []

    def _sized(self, lines: Lines, chains: int) -> SampleSize:
        return self.estimands[0].filled(self.sample_size, chains, self.dtype, 1 + 4 * lines.number)

    def standing(self, x: np.ndarray, *, rough: bool = False) -> Standing:
        """A `rough` one, at the start, only finds the steps, and verifies the kernel."""
        lines, slopes = lines_of(self.estimands[0], self.chosen, x), []
        sample_size = self._sized(lines, CHAINS if rough else lines.chains(2 * CHAINS))
        for estimand in self.estimands:
            found = slopes_at(
                estimand,
                self.chosen,
                x,
                sample_size._replace(steps=None),
                np.inf if rough else _PRECISION,
                key=next(self.keys),
                dtype=self.dtype,
                patience=1 / 4,
                verified=rough,
            )
            slopes.append(found)
            if found.nominal.fault:
                break
        found_here = Standing(x, slopes, self.estimands[0].sense)
        return found_here if rough or found_here.fault else self._curved(found_here, sample_size)

    def _curved(self, here: Standing, sample_size: SampleSize) -> Standing:
        """With the curvature in the entries that have room, if they are few."""
        low, high = self.chosen.bounds
        entries = np.flatnonzero(np.minimum(here.x - low, high - here.x) > here.step)
        if not 0 < entries.size <= curvature.MOST or any(each.faults for each in here.slopes):
            return here
        offsets = curvature.offsets(entries.size)
        points = np.tile(here.x, (len(offsets), 1))
        points[:, entries] += offsets * here.step[entries]
        samples = []
        for estimand, slopes in zip(self.estimands, here.slopes, strict=True):
            rounded = too_fine(here.step, here.x, "float32").any()
            dtype = "float64" if rounded else slopes.nominal.dtype
            reader = Fresh(estimand, sample_size._replace(steps=None), next(self.keys), dtype)
            values = reader.values(self.chosen.grid(points))
            if any(each is None for each in values):
                return here
            samples.append(np.array(values))
        weighted = np.tensordot(here.weights, samples, 1)
        return here._replace(curvature=curvature.Curvature.of(entries, weighted))

    def _ascent(self, x: np.ndarray, steps: np.ndarray) -> Ascent:
        lines = lines_of(self.estimands[0], self.chosen, x)
        sample_size = self._sized(lines, CHAINS_OF_MANY if lines.together.size else CHAINS)
        coordinates = Coordinates(self.chosen, x, steps)
        return Ascent(
            self.estimands,
            self.chosen,
            lines,
            coordinates,
            sample_size,
            next(self.keys),
            self.dtype,
        )

    def footing(self, given: np.ndarray) -> Standing:
        """The start if it has a value, or else the best of some distant points that has one."""
        start = self.standing(given, rough=True)
        if not start.fault or start.fault.status == Status.WRONG_TARGET:
            return start
        ascent = self._ascent(given, first_steps(self.chosen, given))
        grid = ascent.grid(ascent.coordinates.free(given), _DISTANT)[0]._replace(scatter=None)
        totals = np.zeros(grid.size)
        for estimand in self.estimands:
            values = Fresh(estimand, ascent.sample_size, next(self.keys), self.dtype).values(grid)
            means = np.array([np.nan if each is None else each.mean() for each in values])
            totals += estimand.sense * means / (np.abs(np.nan_to_num(means)).max() or 1)
        if np.isnan(totals).all():
            return start
        best = np.concatenate([np.ravel(column[np.nanargmax(totals)]) for column in grid.columns])
        return self.standing(best, rough=True)

    def best(self, here: Standing, optimizer: Optimizer | None, iterations: int) -> Standing:
        """Returns the best point that is found."""
        many = bool(lines_of(self.estimands[0], self.chosen, here.x).together.size)
        for number in range(1 if many else _ASCENTS):
            ascent = self._ascent(here.x, here.step)
            nominals = [each.nominal for each in here.slopes]
            pace = _PACE_OF_MANY if many else _PACE / (1 + number)
            path = ascent.climb(here.x, nominals, optimizer or _adam(pace, iterations), iterations)
            self.history += ascent.history
            # The end may be unstable in a way that short stretches do not show.
            late = np.mean(path[len(path) * 3 // 4 :], 0)
            earlier = (path[int(len(path) * share)] for share in _EARLIER)
            better = self._first_as_good(map(ascent.coordinates.bound, (late, *earlier)), here)
            here = self._polished(better or self.standing(here.x))
            if not better or here.fault or not here.doubt(self.chosen, ""):
                break
        return here

    def _first_as_good(self, points: Iterable[np.ndarray], here: Standing) -> Standing | None:
        tried = map(self.standing, points)
        return next((each for each in tried if not (each.fault or each.worse_than(here))), None)

    def _polished(self, here: Standing) -> Standing:
        """Newton's steps follow a narrow valley, along which an ascent only creeps."""
        for _ in range(_NEWTON_STEPS):
            if here.fault or not here.doubt(self.chosen, ""):
                break
            if not (better := self._first_as_good(here.further(self.chosen), here)):
                break
            here = better
        return here


def _adam(pace: float, iterations: int) -> Optimizer:
    import optax

    adam = optax.adam(optax.cosine_decay_schedule(pace, iterations), b1=0.6, b2=0.9)
    # As one program, where each of its twenty operations would be compiled by itself.
    whole: Optimizer = adam._replace(update=compiled(adam.update, "quick"))
    return whole
