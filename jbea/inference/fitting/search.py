"""The global part of a fit: islands evolve apart until they agree, and scans look for better."""

import functools
from dataclasses import dataclass

import numpy as np

from jbea.core.draws import Key, branch
from jbea.core.vectors import flat
from jbea.engine.checkpoint import journal
from jbea.inference.fitting.descents import Descents
from jbea.inference.fitting.polish import polish
from jbea.inference.fitting.scan import Scan, knots_of, scan
from jbea.inference.islands import Islands
from jbea.inference.surface import CLEARLY, Rounding, Surface
from jbea.models.model import Model
from jbea.models.ranges import open_ranges
from jbea.models.supports import Chart
from jbea.results import Document, PyTree

_ROUNDS = 4  # of fresh islands, at most
_SCANS = 4  # each from the better point that the last has found
_RIVAL = 1.92  # a mode this close in log likelihood lies inside the 95% confidence region
_BASIN, _DIGITS = 4.0, 1e5  # copies of the data: enough for the polish, and enough without it
_MOSTLY, _MOSTLY_OPEN = 0.5, 0.125  # the share of descents that must agree; see `by_descents`
_LEVELS = (0.05, 0.5, 0.95)
_SLACK = 0.5  # of those copies, since an estimated dispersion keeps moving the goal


@dataclass(frozen=True)
class Search:
    """Candidates for the optimum, the best first."""

    islands: Islands | None  # None if descents were enough, which then count as islands do
    surface: Surface
    rounding: Rounding  # about the best
    x: np.ndarray
    values: np.ndarray
    resting: np.ndarray  # whether each candidate is a local optimum, as far as is known
    agreeing: int  # islands that reached the best value
    tried: int
    scanned: Scan  # through the best
    exhausted: bool  # whether that scan was fine enough everywhere, and found nothing better
    improved: bool  # whether that is a point from a scan or a descent, which the islands had missed
    evaluations: float
    history: list[Document]
    descended: int = 0  # descents that reached the best value


def by_descents(descents: Descents) -> Search | None:
    """None unless most of them reach one value, and scans through it find nothing better."""
    surface, draws, x, values, resting = descents
    order = np.argsort(-values)
    if not (np.isfinite(values[order[0]]) and resting[order[0]]):
        return None
    best, rounding = x[order[0]], surface.rounding(x[order[0]])
    agreeing = int(np.sum(values >= values.max() - rounding.tolerance))
    if agreeing < (_MOSTLY_OPEN if open_ranges(surface.model) else _MOSTLY) * len(x):
        return None
    scanned = scan(surface, best, knots_of(draws, surface), rounding.tolerance)
    if not scanned.resolved.all():
        return None
    if len(scanned.x):
        x, values, resting = _joined(descents[2:], polish(surface, scanned.x))
        if values.max() > values[order[0]] + rounding.tolerance:
            return None
        order = np.argsort(-values)
    ranked, seen = (x[order], values[order], resting[order]), (scanned, True, False)
    tried = len(descents.x)
    return Search(None, surface, rounding, *ranked, agreeing, tried, *seen, surface.evaluations, [])


def search(
    model: Model,
    chart: Chart,
    count: int,
    descents: Descents | None,
    *,
    key: Key,
    polished: bool,
    **options: PyTree,
) -> Search:
    """`model` is in the free coordinates of `chart`."""
    goal = _BASIN if polished else _DIGITS
    found: list[tuple[np.ndarray, ...]] = []
    evaluations = 0.0
    for round_ in range(_ROUNDS):
        islands = Islands(model, count, key=branch(key, round_), power=goal, **options)
        spread = np.median(islands.state.spread, 0)
        surface = Surface(model, islands.like, spread, with_prior=options["temper"] == "posterior")
        knots = knots_of(islands.x.reshape(-1, len(spread)), surface)
        history, snapshots = [], []
        for _ in islands.evolve(slack=_SLACK):
            history.append(_moment(islands, chart))
            snapshots.append(_leaders(islands, surface.with_prior))
        evaluations += islands.state.evaluations.sum()

        x = _starts(np.array(snapshots), islands, model.rows, polished=polished)
        owner = np.repeat(np.arange(count) + round_ * count, x.shape[1])
        x = x.reshape(-1, x.shape[-1])
        arrived = np.repeat(islands.arrived(_SLACK), len(x) // count)
        found.append((*(polish(surface, x) if polished else (x, surface(x), arrived)), owner))

        x, values, resting, owner = _joined(*found)
        best, rounding = values.max(), surface.rounding(x[values.argmax()])
        agreeing = len(set(owner[values >= best - rounding.tolerance]))
        if agreeing >= count:  # all of the first round, or as many over several
            break

    if descents and (better := descents.values > best + rounding.tolerance).any():
        new = tuple(part[better] for part in descents[2:])
        x, values, resting = _joined((x, values, resting), new)
        rounding = surface.rounding(x[values.argmax()])
    for _ in range(_SCANS):
        top = values.max()
        scanned = scan(surface, x[values.argmax()], knots, rounding.tolerance)
        if len(peaks := scanned.x):
            unpolished = peaks, surface(peaks), np.zeros(len(peaks), bool)
            new = polish(surface, peaks) if polished else unpolished
            x, values, resting = _joined((x, values, resting), new)
        if level := bool(values.max() <= top + rounding.tolerance):
            break
        rounding = surface.rounding(x[values.argmax()])
    if improved := bool(values.max() > best + rounding.tolerance):
        journal.remembered("an optimum from a scan", dict)  # no stored clones are about this one
    order, tried = np.argsort(-values), (round_ + 1) * count
    ranked = x[order], values[order], resting[order]
    seen = scanned, level and bool(scanned.resolved.all()), improved
    level_with = descents.values >= values.max() - rounding.tolerance if descents else []
    counts = evaluations, history, int(np.sum(level_with))
    return Search(islands, surface, rounding, *ranked, agreeing, tried, *seen, *counts)


def _joined(*candidates: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*candidates, strict=True)]


def _moment(islands: Islands, chart: Chart) -> Document:
    """Where the leading island stands: the data that counts, and quantiles of each parameter."""
    top = int(np.argmax(islands.log_likelihood.max(1)))
    return {
        "power": islands.state.data.size[top],
        "quantiles": np.quantile(flat(chart.naturals(islands.x[top], islands.like), 1), _LEVELS, 0),
    }


def _leaders(islands: Islands, with_prior: bool) -> np.ndarray:
    """Each island's best individual, and one from each end: they need not share a basin."""
    fitness = islands.log_likelihood + (islands.state.scores.prior if with_prior else 0)
    x = islands.x
    return np.stack([x[np.arange(len(x)), fitness.argmax(1)], x[:, 0], x[:, -1]], 1)


def _starts(snapshots: np.ndarray, islands: Islands, rows: int, *, polished: bool) -> np.ndarray:
    """Candidates, by island. Early generations remember basins that selection has since lost."""
    size = int(np.clip(2**17 // rows, 0, 8))
    spaced = np.linspace(0, islands.x.shape[1] - 1, size if polished else 4 * size).astype(int)
    parts = [snapshots[-1, :, :1], islands.x[:, spaced]]
    if polished:
        parts += list(snapshots[np.linspace(0, len(snapshots) - 1, size, False).astype(int)])
    return np.concatenate(parts, 1)


def modes(found: Search) -> list[int]:
    """The candidates that are distinct optima and nearly as good as the best.

    Two are distinct if the surface dips between them. Equally good ones are in the order of the
    first parameter in which they differ, so that the first does not depend on the seed.
    """
    surface, best = found.surface, found.values[0]
    tolerance = found.rounding.tolerance
    close = (best - found.values) * surface.unit(best) < _RIVAL
    left = np.union1d([0], np.flatnonzero(close & found.resting))
    chosen = []
    while left.size:
        first, left = left[0], left[1:]
        chosen.append(int(first))
        if left.size:
            between = [
                surface(found.x[first] + t * (found.x[left] - found.x[first])) for t in (0.31, 0.5)
            ]
            left = left[np.min(between, 0) < found.values[left] - CLEARLY * tolerance]

    def order(first: int, second: int) -> int:
        a, b = found.x[[first, second]]
        gaps = np.maximum(best - found.values[[first, second]], tolerance)
        swapped = surface(a + np.diag(b - a))
        apart = swapped < found.values[first] - CLEARLY * tolerance
        return int(np.sign(gaps[0] - gaps[1] or (a - b)[apart.argmax()]))

    return sorted(chosen, key=functools.cmp_to_key(order))
