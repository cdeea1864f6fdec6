"""One run of CMA-ES on a noisy function, which ranks candidates by their mean over several draws.

Left alone, a strategy shrinks its steps until noise decides every rank, and then stays wherever it
is. Here each candidate's draws are split in two halves. While the halves disagree on which
candidates are good, the steps grow. So the population settles as a cloud about the minimum, just
wide enough to feel the function in every direction, and the average of its centres is the answer.
"""

import math
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.core.draws import key_words, wrap
from jbea.core.precision import cast
from jbea.core.pytree import like
from jbea.engine.batching.once import compiled
from jbea.es.stopping import DIVERGED
from jbea.inference.minimizing.noise import Draws
from jbea.inference.minimizing.runs import Minimizer, Restart
from jbea.results import PyTree

_RELIABLE = 0.4  # the correlation between the two halves, below which the steps grow
_HIDDEN = 0.25  # and below which, over many generations, the noise hides the function
_GAIN = 0.5  # the change of ln sigma for each unit that the correlation lacks
_FALL = 0.3  # of the spread of a generation's values: a level that falls less has settled
_DRIFT = 1.5  # widths of the population, by which its centre may still move in a window
_RESHAPING = 1.6  # the factor by which it may still widen in some direction
_PATIENCE = 12  # windows after which a direction that still widens is taken to be level
_SKEWNESS = 0.3  # at which a median is a twentieth of a standard deviation from its mean
_ROUNDING = 64 * np.finfo(float).eps


class Generation(NamedTuple):
    centre: np.ndarray  # in the box's coordinates
    points: np.ndarray
    level: float  # the median of the candidates' means
    spread: float  # their interquartile range
    reliability: float
    moments: tuple[float, float]  # the second and third, of the draws about their own means


class AveragingRun:
    """Use it inside `working_in("float64")`.

    Args:
        widest: The most that the steps are made to grow to, in their narrowest direction.

    Attributes:
        repeats: The draws for each candidate, an even number.
        window: The generations over which the run is judged, and its centres are averaged.
        stop: Why the run last paused.
    """

    def __init__(
        self, minimizer: Minimizer, u: np.ndarray, key: int, repeats: int, widest: float
    ) -> None:
        self._minimizer, self._words = jax.device_put(cast((minimizer, key_words(key)), "float64"))
        self._state, self._start = _first(self._minimizer, u, self._words), u
        self._box, self._resolution = minimizer.box, minimizer.resolution
        self._widest, self._stage = widest, list[Generation]()
        self._latest = [Generation(u, u[None], math.inf, math.inf, 0.0, (0.0, 0.0))]
        self.population, self.repeats = len(self._state.asked[0]), repeats
        self.window = 10 + math.ceil(0.5 / float(minimizer.strategy.c_mu))
        self._capped = 0  # the last generation in which the steps were not allowed to grow
        self.generations, self.evaluations, self.stop = 0, 0, "budget"

    @property
    def position(self) -> np.ndarray:
        """The average of the last centres, or the very last while the run is on its way."""
        recent = self._latest if self.stop == "noise_level" else self._latest[-1:]
        return np.asarray(_point(self._box, np.mean([each.centre for each in recent], 0)))

    @property
    def level(self) -> float:
        return float(np.median([each.level for each in self._latest]))

    @property
    def spread(self) -> float:
        return float(np.median([each.spread for each in self._latest]))

    @property
    def noise(self) -> float:
        """The standard error of a candidate's mean."""
        return math.sqrt(np.mean([each.moments[0] for each in self._latest]) / (self.repeats - 1))

    @property
    def skewed(self) -> bool:
        """Whether a candidate's mean is so skewed that ranks follow its median instead."""
        second, third = np.mean([each.moments for each in self._latest], 0)
        return bool(abs(third) > _SKEWNESS * second**1.5 * self.repeats**0.5)

    def refine(self, repeats: int) -> None:
        """Begins a stage with more draws for each candidate, in which the cloud contracts."""
        self.repeats, self._stage = repeats, []

    def advance(self, draws: Draws, *, first_stage: bool) -> str:
        """Takes one generation. Returns the reason to pause, or else `budget`."""
        search, (u, x) = jax.device_get((self._state.search, self._state.asked))
        values = draws.at(x, self.repeats)
        self.generations, self.evaluations = self.generations + 1, self.evaluations + values.size
        with np.errstate(all="ignore"):
            means = np.nan_to_num(values.mean(1), nan=np.inf, posinf=np.inf, neginf=-np.inf)
            finite = means[np.isfinite(means)]
            low, level, high = (
                np.quantile(finite, [0.25, 0.5, 0.75]) if finite.size else [np.inf] * 3
            )
            reliability = split_half_reliability(values)
            noise = np.nan_to_num(values - means[:, None], posinf=0, neginf=0)
            moments = float(np.mean(noise**2)), float(np.mean(noise**3))
            self._stage.append(Generation(search.mean, x, level, high - low, reliability, moments))
        self._latest = self._stage[-self.window :]
        if means.min() == -np.inf or (np.abs(u) > DIVERGED * (1 + np.abs(self._start))).any():
            self.stop = "diverged"
        elif not np.isfinite(search.factor * search.sigma).all():
            self.stop = "breakdown"
        elif (np.abs(u - search.mean) <= self._resolution + _ROUNDING * np.abs(u)).all():
            self.stop = "step_tolerance"
        else:
            least = self._least_sigma(search, reliability)
            number = np.int32(self.generations)
            self._state = _next(self._minimizer, self._state, means, least, self._words, number)
            self.stop = self._settled(first_stage)
        return self.stop

    def _least_sigma(self, search: PyTree, reliability: float) -> np.float64:
        narrowest = search.sigma * np.linalg.svd(search.factor, compute_uv=False)[-1]
        self._widest = max(self._widest, narrowest / math.e)
        if reliability >= _RELIABLE:
            return np.float64(0)
        growth, room = math.exp(_GAIN * (_RELIABLE - reliability)), self._widest / narrowest
        if growth > room:
            self._capped = self.generations
        return np.float64(search.sigma * min(growth, room))

    @np.errstate(all="ignore")
    def _settled(self, first_stage: bool) -> str:
        """Compares the last two windows. The first stage must also have learned its shape."""
        if len(self._stage) < 2 * self.window:
            return "budget"
        earlier, later = self._stage[-2 * self.window : -self.window], self._latest
        if self.level == math.inf:
            return "not_finite"
        if np.median([each.level for each in earlier]) - self.level > _FALL * self.spread:
            return "budget"
        patient = first_stage and len(self._stage) < _PATIENCE * self.window
        if patient and not _same_cloud(earlier, later):
            return "budget"
        reliability = np.mean([each.reliability for each in later])
        if first_stage and reliability < _HIDDEN and self._capped > self.generations - self.window:
            return "hidden"
        return "budget" if reliability < _HIDDEN / 2 else "noise_level"  # or the steps still grow


def split_half_reliability(values: np.ndarray) -> float:
    """Returns the correlation, over the rows, between the means of two halves of each row.

    It is the lesser of Pearson's, which feels rare large draws, and Spearman's, which one very bad
    candidate cannot carry. A mean that is not finite counts as the worst.
    """
    halves = np.array([half.mean(1) for half in np.split(values, 2, axis=1)])
    finite = np.isfinite(halves)
    halves = np.where(finite, halves, halves[finite].max(initial=-np.inf))
    ranks = [
        sum(np.searchsorted(np.sort(h), h, side) for side in ("left", "right")) for h in halves
    ]
    halves = halves / np.abs(halves).max()
    return float(np.nan_to_num(np.min([np.corrcoef(each)[0, 1] for each in (halves, ranks)])))


def _same_cloud(earlier: list[Generation], later: list[Generation]) -> bool:
    """Whether the candidates of two windows lie in one place, and are no wider in the second."""
    before, after = (np.array([each.points for each in window]) for window in (earlier, later))
    old, new = ((x - x.mean(1, keepdims=True)).reshape(-1, x.shape[-1]) for x in (before, after))
    units = old.std(0) + np.finfo(float).tiny
    whitening = np.linalg.pinv(np.linalg.qr(old / units / len(old) ** 0.5, "r"))
    widening = np.linalg.norm(new / units @ whitening, 2) / len(new) ** 0.5
    drift = (after.mean((0, 1)) - before.mean((0, 1))) / units @ whitening
    return bool(widening < _RESHAPING and np.mean(drift**2) < _DRIFT**2)


@compiled
def _point(box: PyTree, u: Array) -> Array:
    return jax.numpy.asarray(box.point(u))


@compiled
def _first(minimizer: Minimizer, u: Array, words: Array) -> Restart:
    return minimizer.ask(minimizer.init(u, wrap(words)), jax.random.fold_in(wrap(words), 0))


@compiled
def _next(
    minimizer: Minimizer, state: Restart, means: Array, least: Array, words: Array, number: Array
) -> PyTree:
    search = minimizer.strategy.tell(state.search, means)
    search = search._replace(sigma=search.sigma.clip(least))
    key = jax.random.fold_in(wrap(words), number)
    return like(minimizer.ask(state._replace(search=search), key), state)
