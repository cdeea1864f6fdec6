"""Candidates from populations that evolve apart, in rounds, until enough of them agree."""

from typing import NamedTuple

import numpy as np

from jbea.core.draws import Key
from jbea.core.streams import round_of
from jbea.core.vectors import flat
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.fitting.scan import knots_of
from jbea.inference.islands import Islands
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.supports import Chart

_ROUNDS = 4  # of fresh populations, at most
_BASIN_COPIES, _PRECISE_COPIES = 4.0, 1e5  # of the data: enough with the polish, and without it
_SLACK = 0.5  # of those copies, since an estimated dispersion keeps moving the goal
_LEVELS = (0.05, 0.5, 0.95)


class Generation(NamedTuple):
    """Where the leading island stood."""

    data_size: float  # how many rows counted, with fractions and copies
    quantiles: np.ndarray  # of each parameter


class Populations(NamedTuple):
    """What all rounds have found. The first four fields are of the last round.

    Attributes:
        knots: Where to scan each coordinate, going by the first individuals.
        agreeing: How many of the `tried` populations reached the best value.
    """

    islands: Islands
    surface: Surface
    knots: list[np.ndarray]
    history: list[Generation]
    candidates: Candidates
    agreeing: int
    tried: int
    evaluations: float


def evolve(
    model: Model,
    chart: Chart,
    count: int,
    *,
    key: Key,
    polished: bool,
    temper: str,
    size: int,
    rows: np.ndarray | None = None,
) -> Populations:
    """Runs rounds of `count` populations of `size`. The model is in the coordinates of `chart`.

    Args:
        rows: Those on which the populations evolve. Their best points are always judged on all.
    """
    seen = model if rows is None else model.of_rows(rows)
    goal = _BASIN_COPIES if polished else _PRECISE_COPIES
    candidates, owners, evaluations = None, np.zeros(0, int), 0.0
    for round_ in range(_ROUNDS):
        seed = round_of(key, round_)
        islands = Islands(seen, count, key=seed, power=goal, temper=temper, population=size)
        spread = np.median(islands.state.spread, 0)
        surface = Surface(model, islands.like, spread, with_prior=temper == "posterior")
        knots = knots_of(islands.x.reshape(-1, len(spread)), surface)
        history, leaders = [], []
        for _ in islands.evolve(slack=_SLACK):
            history.append(_generation(islands, chart))
            leaders.append(_leaders(islands, surface.with_prior))
        evaluations += islands.state.evaluations.sum()

        starts = _starts(np.array(leaders), islands, model.rows, polished=polished)
        each, x = starts.shape[1], starts.reshape(-1, starts.shape[-1])
        arrived = np.repeat(islands.arrived(_SLACK), each)
        new = polish(surface, x) if polished else Candidates(x, surface(x), arrived)
        candidates = new if candidates is None else candidates.joined(new)
        owners = np.append(owners, np.repeat(np.arange(count) + round_ * count, each))

        level = candidates.highest - surface.rounding(candidates.best).tolerance
        agreeing = len(set(owners[candidates.at_least(level)]))
        if agreeing >= count:  # all of the first round, or as many over several
            break
    assert candidates is not None
    tried = (round_ + 1) * count
    return Populations(islands, surface, knots, history, candidates, agreeing, tried, evaluations)


def _generation(islands: Islands, chart: Chart) -> Generation:
    top = int(np.argmax(islands.log_likelihood.max(1)))
    parameters = flat(chart.naturals(islands.x[top], islands.like), 1)
    return Generation(islands.state.data.size[top], np.quantile(parameters, _LEVELS, 0))


def _leaders(islands: Islands, with_prior: bool) -> np.ndarray:
    """Returns each island's best, first and last individuals, which need not share a basin."""
    fitness = islands.log_likelihood + (islands.state.scores.prior if with_prior else 0)
    x = islands.x
    return np.stack([x[np.arange(len(x)), fitness.argmax(1)], x[:, 0], x[:, -1]], 1)


def _starts(snapshots: np.ndarray, islands: Islands, rows: int, *, polished: bool) -> np.ndarray:
    """Returns candidates by island. Early generations hold basins that selection has since lost."""
    size = int(np.clip(2**17 // rows, 0, 8))
    spaced = np.linspace(0, islands.x.shape[1] - 1, size if polished else 4 * size).astype(int)
    parts = [snapshots[-1, :, :1], islands.x[:, spaced]]
    if polished:
        parts += list(snapshots[np.linspace(0, len(snapshots) - 1, size, False).astype(int)])
    return np.concatenate(parts, 1)
