"""Rounds of ascents from far and near, until a round finds no new mode that matters."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from jbea.core.precision import working_in
from jbea.inference.modes.cancellation import is_spoiled
from jbea.inference.modes.components import LOTS, OneComponent, has_components
from jbea.inference.modes.density import Density
from jbea.inference.modes.peaks import Peak, on_the_slopes, shape_at, weighed
from jbea.numerics.ascent import Ascents, ascend
from jbea.numerics.mixtures import normal_mixture

_WORK = 2.0**31  # elementwise operations that a round may take: some tenths of a second
_FEWEST, _MOST = 192, 2048  # ascents in a round
_STEPS = 120  # evaluations in an ascent, at most
_OVERHEAD = 200  # operations of the host in such a step, for each coordinate
_ROUNDS = 5
_SHRINKINGS = 7  # halvings of a start's distance from its anchor, at most
_ON_COMPONENTS = 256  # ascents
_FEW_COMPONENTS = 16
_EXAMINED, _RISING = 512, 3  # peaks that are weighed, at most; and ends of unfinished ascents
MATTERS = math.log(1e-4)  # of the mass. The margin allows for poor estimates of a peak's
_UNDERRATED = 10  # in logarithms: by so much all peaks may be underrated, being far from normal
_MISSED = 0.003  # of the mass
_OUTPOSTS = 8
# What lies lower than this beside the bulk is ignored. NumPyro clips probabilities, which levels
# off a likelihood at 36 below its peak.
FLOOR = 25
MOST_MODES = 128
MOST_COORDINATES = 2000  # past which the curvature at a peak takes minutes


class Known(NamedTuple):
    """What is known of a density before the search.

    Attributes:
        draws: Rows that follow it, but may lack modes.
        root: Of their covariance, or of a guess at that of one mode.
        wide: Rows from a distribution that is far wider, such as the prior.
        starts: Rows that a user has given, or none.
        log_mass: ln of the mass that the draws stand for, if it is known.
    """

    draws: np.ndarray
    root: np.ndarray
    wide: np.ndarray
    starts: np.ndarray
    log_mass: float | None


class Modes(NamedTuple):
    peaks: list[Peak]  # those that matter, with the heaviest first
    complete: bool  # False if there seem to be more than were found, or than can be weighed
    outposts: np.ndarray  # the ends of ascents that lie furthest out, among those of some height


def find_modes(density: Density, known: Known, random: np.random.Generator) -> Modes:
    search = _Search(density, known, random)
    anchors, (centres, components) = known.draws, search.components()
    given = np.vstack([known.starts, known.draws[: _FEWEST // 4], centres])
    for _ in range(_ROUNDS):
        before = search.mattering()
        search.examine(search.climb(density, np.vstack([given, search.starts(anchors)])))
        search.add_shoulders(components)
        peaks = search.mattering()
        if len(peaks) > MOST_MODES or search.exhausted:
            break
        if len(peaks) <= max(len(before), 1):
            return Modes(peaks, True, search.outposts)
        anchors, given = np.array([peak.x for peak in peaks]), given[:0]
    return Modes(peaks, len(peaks) <= 1, search.outposts)


class _Search:
    def __init__(self, density: Density, known: Known, random: np.random.Generator) -> None:
        self.density, self.known, self.random = density, known, random
        self.peaks: list[Peak] = []
        self.exhausted, self.outposts = False, known.draws[:0]
        dim = known.draws.shape[1]
        work = density.work + _OVERHEAD * dim
        self._ascents = int(np.clip(_WORK / (work * _STEPS), _FEWEST, _MOST))
        self._examined = int(np.clip(_WORK / (work * 16 * dim), 16, _EXAMINED))
        self._units = normal_mixture([np.median(known.draws, 0)], [known.root], [0])

    @property
    def _least(self) -> float:
        """The least log mass of a peak that matters."""
        heaviest = max((peak.log_mass for peak in self.peaks), default=-np.inf)
        if self.known.log_mass is None:
            return heaviest + MATTERS
        return max(heaviest, self.known.log_mass - _UNDERRATED) + MATTERS

    def mattering(self) -> list[Peak]:
        peaks = [peak for peak in self.peaks if peak.log_mass > self._least]
        return sorted(peaks, key=lambda peak: -peak.log_mass)

    def starts(self, anchors: np.ndarray) -> np.ndarray:
        """Returns wide draws: as they are, and shrunk toward one of several places.

        Those are their centre, 0, an anchor, an anchor's mirror image in either of those two, and
        an anchor with its coordinates in another order, as where labels can be exchanged.
        """
        random, size, wide = self.random, self._ascents, self.known.wide
        centre, anchor = np.median(wide, 0), random.choice(anchors, size)
        mirrored = np.where(random.random(anchor.shape) < random.random((size, 1)), -1, 1) * anchor
        exchanged = random.permuted(anchor, axis=1)
        places = np.array(
            np.broadcast_arrays(centre, centre, 0, anchor, 2 * centre - anchor, mirrored, exchanged)
        )
        kind = np.minimum(np.arange(size) % (len(places) + 2) - 1, len(places) - 1).clip(0)
        factors = np.where(kind == 0, 1, 2 ** -random.uniform(0, _SHRINKINGS, size))
        offsets = random.choice(wide, size) - centre
        return np.asarray(places[kind, np.arange(size)] + factors[:, None] * offsets)

    def climb(self, density: Density, starts: np.ndarray, *others: np.ndarray) -> Ascents:
        """Ascends in the units of the known root."""
        centre, root = self._units.means[0], self.known.root

        def evaluate(z: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            x = centre + z @ root.T
            values, gradients = density.with_gradient(x, *(each[numbers] for each in others))
            return values, gradients @ root

        with np.errstate(all="ignore"):
            found = ascend(evaluate, self._units.standardized(starts)[0], _STEPS)
            return found._replace(x=centre + found.x @ root.T)

    def add_shoulders(self, components: list[Peak]) -> None:
        """Adds the components that have mass, but lie under others and so have no peak."""
        for each in components:
            if each.log_mass > self._least and not any(map(each.is_like, self.mattering())):
                self.peaks.append(each)

    def components(self) -> tuple[np.ndarray, list[Peak]]:
        """Returns the peaks of single components, if the density is written as a mixture.

        If they are few, it also returns each with its own normal and its mass.
        """
        density, random = self.density, self.random
        with working_in("float64"):
            if not has_components(density.trace):
                return self.known.draws[:0], []
        lots = random.random((_ON_COMPONENTS, LOTS))
        single = Density(
            OneComponent(density.function), *density.point, lots[0], scale=density.scale
        )
        x, values, ended = self.climb(single, random.choice(self.known.draws, len(lots)), lots)
        (done,), found = np.nonzero(ended), []
        distinct = done[np.unique(values[done].round(1), return_index=True)[1]]
        for index in distinct if len(distinct) <= _FEW_COMPONENTS else ():
            with contextlib.suppress(np.linalg.LinAlgError):
                root = shape_at(single.given(lots[index]), x[index], values[index], self.known.root)
                found.append(weighed(density, x[index], values[index], root, -np.inf, random))
        return x, found

    def examine(self, ascents: Ascents) -> None:
        """Adds the new peaks among the ends. Those of unfinished ascents come last, and few."""
        x, values, ended = ascents
        self._nearest = np.full(len(x), np.inf)
        left, rising = np.isfinite(values), 0
        bulk = np.median(self.density(self.known.draws[:_FEWEST]))
        self._note_outposts(x[left & (values > bulk - FLOOR)])
        for peak in self.peaks:
            left = self._apart(peak, ascents, left)
        wide = self.known.wide  # no peak is wider than it, in effect
        room = np.log(np.ptp(wide, axis=0) + np.ptp(self.known.draws, axis=0)).sum()
        for index in np.lexsort((-values, ~ended)):
            if not left[index] or values[index] + room < self._least:
                continue
            if self._spoiled(x[[index]])[0]:
                left[left] = ~self._spoiled(x[left])
                continue
            rising += not ended[index]
            if rising > _RISING:
                return
            if len(self.peaks) >= self._examined:
                self.exhausted = len(self.mattering()) > self._examined / 2
                return
            left[index], top = False, values[index]
            with contextlib.suppress(np.linalg.LinAlgError):  # a shape beyond what floats hold
                root = shape_at(self.density, x[index], top, self.known.root)
                peak = weighed(self.density, x[index], top, root, self._least, self.random)
                left = self._apart(peak, ascents, left)
                if ended[index] or self._is_missed(peak):
                    self.peaks.append(peak)

    def _spoiled(self, x: np.ndarray) -> np.ndarray:
        return is_spoiled(self.density, x, self._units.means[0])

    def _note_outposts(self, ends: np.ndarray) -> None:
        x = np.vstack([self.outposts, ends])
        distances = np.abs(x - self._units.means[0]) / np.linalg.norm(self.known.root, axis=1)
        if len(x := x[np.argsort(-distances.max(1))[: 2 * _OUTPOSTS]]):
            self.outposts = x[~self._spoiled(x)][:_OUTPOSTS]

    def _is_missed(self, peak: Peak) -> bool:
        """Whether a place that may be no peak, but only a curved ridge, has mass and no draws."""
        masses = [peak.log_mass, *(each.log_mass for each in self.peaks), self.known.log_mass]
        return peak.lacking(self.known.draws, max(x for x in masses if x is not None)) > _MISSED

    def _apart(self, peak: Peak, ascents: Ascents, left: np.ndarray) -> np.ndarray:
        """Returns which of the ends that are `left` do not belong to this peak."""
        distances = peak.squared_distances(ascents.x)
        lower = ascents.values < self.density(peak.x) + 1
        left = left & ~(lower & (distances < 1))
        doubtful = np.flatnonzero(left & lower & (distances < self._nearest))
        self._nearest = np.fmin(self._nearest, distances)
        if len(doubtful):
            x, values = ascents.x[doubtful], ascents.values[doubtful]
            left[doubtful] = ~on_the_slopes(self.density, peak, x, values)
        return np.asarray(left)
