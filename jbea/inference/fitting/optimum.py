"""The pipeline of a fit, which finds the best point of a model and how well it is known.

stage        quick route, for regressions      general route
starts       `descents.descend`                `populations.evolve`
refinement   `search.refine_descents`          `search.refine_populations`
covariance   `covariance.from_curvature`       `covariance.clone`, `covariance.from_clones`
judgement    `ok`, or else the general route   `pole.pole_near`, `judgement.judge`,
                                               `asymptote.find_asymptote`

With many rows, the starts of either route are first sought on a subset; see `subsets`.
"""

from typing import NamedTuple

import numpy as np

from jbea.inference.fitting.asymptote import find_asymptote
from jbea.inference.fitting.covariance import (
    Covariance,
    beside_a_ridge,
    clone,
    from_clones,
    from_curvature,
    on_a_bound,
)
from jbea.inference.fitting.descents import Descents, descend
from jbea.inference.fitting.judgement import (
    Judgement,
    Solution,
    about_asymptote,
    about_bounds,
    about_pole,
    about_search,
    is_found_repeatedly,
    judge,
)
from jbea.inference.fitting.pole import pole_near
from jbea.inference.fitting.populations import evolve
from jbea.inference.fitting.search import (
    Search,
    distinct_modes,
    refine_descents,
    refine_populations,
)
from jbea.inference.fitting.subsets import finished, is_decided, random_rows, search_on_subsets
from jbea.models.model import Model
from jbea.models.parameters import given_bounds, near_open_ends, open_ranges, widened
from jbea.models.regression import Regression
from jbea.models.supports import Chart, chart_of, freed
from jbea.results import PyTree, Status

TEMPERS = {"ml": "likelihood", "map": "posterior"}  # what each method raises to a power
_MOST_ROWS = 10_000  # past which the descents search on a subset
_WIDENINGS = 2  # of a range without bounds, before the optimum is taken to be at infinity


class FitOptions(NamedTuple):
    method: str
    polish: bool
    chains: int
    population: int
    always_evolve: bool  # whether the populations run even if descents agree
    seed: int


class Optimum(NamedTuple):
    """What the pipeline gives.

    Attributes:
        model: The one that was searched, whose open ranges may have been widened.
        modes: The indices of the distinct optima among the search's candidates.
        x: The best point. It and its covariance are in the free coordinates of `chart`.
    """

    model: Model
    chart: Chart
    search: Search
    modes: list[int]
    x: np.ndarray
    covariance: Covariance
    judgement: Judgement

    @property
    def status(self) -> Status:
        return self.judgement.status

    @property
    def position(self) -> PyTree:
        return self.chart.naturals(self.x, self.search.surface.like)

    @property
    def is_maximum(self) -> bool:
        """Whether the point is known to be the maximum, and not just any point on a ridge."""
        return self.status in (Status.OK, Status.ON_BOUND, Status.IRREGULAR)

    @property
    def escaping(self) -> list[str]:
        """The parameters that press toward the end of a range that has no bound there."""
        return near_open_ends(self.model, self.position) if self.is_maximum else []

    def overruled(self, status: Status, message: str) -> "Optimum":
        """Returns the same point with a status that supports no standard error."""
        covariance = self.covariance._replace(determined=np.zeros(len(self.x), bool))
        return self._replace(covariance=covariance, judgement=Judgement(status, message))


def find_optimum(model: Model, options: FitOptions) -> Optimum:
    """A range that has no bound is widened for as long as the best point is near its end."""
    best = _within_ranges(model, options)
    for _ in range(_WIDENINGS):
        if names := best.escaping:
            best = _within_ranges(widened(best.model, names), options)
    if names := best.escaping:
        ways = [
            f"{name} goes to {'minus ' if np.max(best.position[name]) < 0 else ''}infinity"
            for name in names
        ]
        return best.overruled(
            Status.UNBOUNDED,
            f"The fit keeps improving as {' and '.join(ways)}. The data do not "
            "bound it: fix it, give it bounds, or use a simpler model.",
        )
    if best.status == Status.OK:
        message = about_search(best.search, best.modes, best.chart.names(best.search.surface.like))
        return best._replace(judgement=Judgement(Status.OK, message))
    return best


def _within_ranges(model: Model, options: FitOptions) -> Optimum:
    """In an open range, descents run beside the populations, which can miss the right scale."""
    descents = best = None
    quick = not options.always_evolve
    if isinstance(model, Regression) and options.polish and (quick or open_ranges(model)):
        if model.rows > _MOST_ROWS:
            best, descents = _by_subsets(model, options)
        else:
            descents = descend(model, options.seed)
            best = _by_curvature(model, refine_descents(descents, options.seed)) if quick else None
    if best:
        return best
    best = _by_populations(model, options, descents)
    if best.status in (Status.OK, Status.UNBOUNDED):
        return best
    return _on_asymptote(best, options) or best


def _by_subsets(model: Model, options: FitOptions) -> tuple[Optimum | None, Descents]:
    """Tries descents on a subset of the rows, and then populations on it.

    Returns the optimum if that settles it, and the descents for any further search.
    """
    seed, rows = options.seed, random_rows(model, options.seed)
    descents = descend(model.of_rows(rows), seed)
    if options.always_evolve:
        return None, finished(descents, model)
    if best := _by_curvature(model, search_on_subsets(model, descents, seed)):
        return best, descents
    descents = finished(descents, model)
    search = _evolved(model, options, descents, rows)
    if not is_decided(search):
        return None, descents
    return _by_curvature(model, search) or _separated(model, search, options), descents


def _separated(model: Model, search: Search, options: FitOptions) -> Optimum | None:
    """Returns None unless the best point is on an endless rise, which needs no clones to see."""
    x = search.candidates.best
    if not (covariance := beside_a_ridge(search.surface, x, search.rounding)):
        return None
    level = Judgement(Status.UNIDENTIFIABLE)
    return _on_asymptote(
        Optimum(model, chart_of(model), search, [0], x, covariance, level), options
    )


def _on_asymptote(best: Optimum, options: FitOptions) -> Optimum | None:
    """Returns the optimum with its true cause, if it is only a point far out on an endless rise.

    In free coordinates infinity is the edge of the support, which `judge` has named already.
    """
    surface, x = best.search.surface, best.x
    if best.chart.needed or surface.with_prior or not is_found_repeatedly(best.search):
        return None
    if not (way := find_asymptote(surface, x, best.search.rounding, curved=options.polish)):
        return None
    moving = way.direction != 0
    low, high = given_bounds(best.model, surface.like, surface.low, surface.high)
    room = (np.where(way.direction > 0, high, low) - x)[moving] / way.direction[moving]
    if bounded := bool(np.isfinite(room.min())):
        end = np.clip(way.path(1 + room.min(keepdims=True)), surface.low, surface.high)
        x = end[0] if surface(end)[0] >= surface(x[None])[0] - best.search.rounding.tolerance else x
    determined = best.covariance.determined & ~moving & (not bounded)
    return best._replace(
        x=x,
        modes=best.modes[:1],
        covariance=best.covariance._replace(determined=determined),
        judgement=about_asymptote(way.direction, best.chart.names(surface.like), bounded=bounded),
    )


def _by_curvature(model: Model, search: Search | None) -> Optimum | None:
    """Returns None unless there is a search, and its best point is a smooth peak inside the box.

    If all parameters enter linearly, it may also lie on a bound: a parabola has no other peak.
    """
    if not search:
        return None
    modes, surface, chart = distinct_modes(search), search.surface, chart_of(model)
    x = search.candidates.x[modes[0]]
    held = search.linear and about_bounds(surface, x, chart.names(surface.like), np.zeros(len(x)))
    covariance = on_a_bound(surface, x) if held else from_curvature(surface, x, search.rounding)
    if not covariance:
        return None
    return Optimum(model, chart, search, modes, x, covariance, held or Judgement(Status.OK))


def _at_a_pole(model: Model, chart: Chart, search: Search) -> Optimum | None:
    """Returns the best point with no mode and no error, if the surface is infinite beside it."""
    surface, x = search.surface, search.candidates.best
    if chart.needed or not (pole := pole_near(surface, x)):
        return None
    size = len(x)
    unknown = Covariance(np.zeros((size, size)), np.zeros(size, bool), cloned=False)
    judgement = about_pole(pole, chart.names(surface.like), with_prior=surface.with_prior)
    return Optimum(model, chart, search, [], x, unknown, judgement)


def _evolved(
    model: Model, options: FitOptions, descents: Descents | None, rows: np.ndarray | None = None
) -> Search:
    populations = evolve(
        freed(model, volume=options.method == "ml"),
        chart_of(model),
        options.chains,
        key=options.seed,
        polished=options.polish,
        temper=TEMPERS[options.method],
        size=options.population,
        rows=rows,
    )
    return refine_populations(populations, descents, options.seed, polished=options.polish)


def _by_populations(model: Model, options: FitOptions, descents: Descents | None) -> Optimum:
    chart, polished = chart_of(model), options.polish
    search = _evolved(model, options, descents)
    assert search.populations
    if at_a_pole := _at_a_pole(model, chart, search):
        return at_a_pole
    surface, modes = search.surface, distinct_modes(search)
    x, value = search.candidates.x[modes[0]], search.candidates.values[modes[0]]

    cloning = clone(
        search.populations.islands,
        surface,
        x,
        value,
        search.rounding,
        curved=polished,
        seed=options.seed,
    )
    # The population's mean is the Bayes estimate (29), which tends to the optimum (28).
    rivals = np.stack([x, cloning.more.mean])
    values = surface(rivals)
    x, gain = rivals[values.argmax()], values.max() - value

    solution = Solution(search, cloning, x, gain, chart.names(surface.like))
    judgement = judge(solution, chart.jacobian(x, surface.like), polished=polished)
    if judgement.status == Status.UNIDENTIFIABLE:
        modes = modes[:1]  # the others are points on the same ridge
    covariance = from_clones(cloning, surface, x, judgement.status, curved=polished)
    return Optimum(model, chart, search, modes, x, covariance, judgement)
