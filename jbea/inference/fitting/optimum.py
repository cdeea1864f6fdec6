"""The best point of a model, how well it is known, and how it was found.

A fit has four stages. `descents` or `populations` give candidates, and `search` refines them with
scans. `curvature` or `cloning` gives the covariance, and `judgement` the status.
"""

import math
from typing import NamedTuple

import numpy as np

from jbea.core.vectors import flat
from jbea.inference.fitting.covariance import REGULAR, clone, confirmed, is_peak, root_at
from jbea.inference.fitting.judgement import about_modes, about_search, at_edge, judge
from jbea.inference.fitting.populations import evolve
from jbea.inference.fitting.search import (
    MOST_ROWS,
    Descents,
    Search,
    by_descents,
    by_populations,
    descend,
    modes,
)
from jbea.models.model import Model
from jbea.models.parameters import open_ranges, straying, widened
from jbea.models.regression import Regression
from jbea.models.supports import Chart, chart_of, freed
from jbea.results import PyTree, Status

TEMPERS = {"ml": "likelihood", "map": "posterior"}
_WIDENINGS = 2


class Asked(NamedTuple):
    method: str
    polish: bool
    chains: int
    population: int
    quick: bool  # whether descents may stand in for the populations
    seed: int


class Optimum(NamedTuple):
    """All is in the free coordinates of `chart`.

    Attributes:
        root: R, such that R.T @ R is the inverse curvature of the surface.
        known: The coordinates that have a standard error.
        exact: Whether `root` is from derivatives, and not from the clones.
    """

    model: Model
    chart: Chart
    found: Search
    optima: list[int]
    x: np.ndarray
    root: np.ndarray
    known: np.ndarray
    exact: bool = True
    status: Status = Status.OK
    message: str = ""
    directions: tuple[dict[str, float], ...] = ()

    @property
    def position(self) -> PyTree:
        return self.chart.naturals(self.x, self.found.surface.like)

    @property
    def strays(self) -> list[str]:
        """The parameters that press toward an open end. Along a ridge, any point is as good."""
        pressing = self.status in (Status.OK, Status.ON_BOUND, Status.IRREGULAR)
        return straying(self.model, self.position) if pressing else []


def optimum_of(model: Model, asked: Asked) -> Optimum:
    """A range that has no bound is widened for as long as the best point is near its end."""
    best = _within(model, asked)
    for _ in range(_WIDENINGS):
        if names := best.strays:
            best = _within(widened(best.model, names), asked)
    if names := best.strays:
        seen = f"The fit keeps improving as {' and '.join(names)} goes to infinity"
        advice = "The data do not bound it: fix it, give it bounds, or use a simpler model."
        return best._replace(
            status=Status.UNBOUNDED, message=f"{seen}. {advice}", known=best.known & False
        )
    if best.status == Status.OK:
        names, several = best.chart.names(best.found.surface.like), len(best.optima) > 1
        said = about_modes(best.found, best.optima) if several else ""
        return best._replace(message=f"{said} {about_search(best.found, names)}".strip())
    return best


def _within(model: Model, asked: Asked) -> Optimum:
    descents = None
    if isinstance(model, Regression) and asked.polish and model.rows <= MOST_ROWS:
        descents = descend(model, asked.seed) if asked.quick or open_ranges(model) else None
    if descents and asked.quick and (best := _descended(model, descents)):
        return best
    return _evolved(model, asked, descents)


def _descended(model: Model, descents: Descents) -> Optimum | None:
    """None unless the descents agree on a smooth peak inside the box."""
    if not (found := by_descents(descents)):
        return None
    surface, optima = found.surface, modes(found)
    x = found.candidates.x[optima[0]]
    if not (
        surface.contains(x).all()
        and is_peak(surface, x, root := root_at(surface, x), found.rounding)
    ):
        return None
    return Optimum(model, chart_of(model), found, optima, x, root, np.ones(len(x), bool))


def _evolved(model: Model, asked: Asked, descents: Descents | None) -> Optimum:
    chart, free, polish = chart_of(model), freed(model, volume=asked.method == "ml"), asked.polish
    temper, size = TEMPERS[asked.method], asked.population
    evolved = evolve(
        free, chart, asked.chains, key=asked.seed, polished=polish, temper=temper, size=size
    )
    found = by_populations(evolved, descents, polished=polish)
    surface, optima = found.surface, modes(found)
    x, value = found.candidates.x[optima[0]], found.candidates.values[optima[0]]
    cloning = clone(
        evolved.islands, surface, x, value, found.rounding, curved=polish, seed=asked.seed
    )

    # The population's mean is the Bayes estimate (29), which tends to the optimum (28).
    rivals = np.stack([x, cloning.more.mean])
    values = surface(rivals)
    x, gain = rivals[values.argmax()], values.max() - value
    status, message, directions = judge(found, cloning, x, gain, chart.names(surface.like))
    if status != Status.OK and at_edge(chart.slopes(x, surface.like)):
        status, directions = Status.ON_BOUND, []
        message = (
            "The best point lies on the edge of the support, where standard errors do not hold."
        )
    known, root, exact = np.full(len(x), status == Status.OK), cloning.more.root, False
    if not polish and status in (Status.IRREGULAR, Status.UNIDENTIFIABLE, Status.ON_BOUND):
        message += " An unfinished search can look the same: try it with the polish."
    if status == Status.UNIDENTIFIABLE:
        known, optima = np.abs(np.log(cloning.ratios)) < math.log(REGULAR), optima[:1]
    if status == Status.OK and polish and confirmed(curved := root_at(surface, x), cloning):
        root, exact = curved, True
    said = status, message, tuple(directions)
    return Optimum(model, chart, found, optima, x, root, known, exact, *said)


def searched(model: Model) -> dict[str, tuple[PyTree, PyTree]]:
    return {name: (part.low, part.high) for name, part in open_ranges(model).items()}


def about_ranges(model: Model) -> str:
    ranges = [
        f"{name} from {flat(low).min():.3g} to {flat(high).max():.3g}"
        for name, (low, high) in searched(model).items()
    ]
    sure = "Bounds make the search surer."
    return f"For lack of bounds it searched {', '.join(ranges)}. {sure}" * bool(ranges)
