"""A search on the rows that a regression's best point fits far worse than the others.

A tall, narrow line in a spectrum may be the best place for a peak, and yet its basin is too small
for any start or scan to meet. Among few other rows, the rows of that line have a wide basin.
A weaker line shows only as a run of rows; see `runs`.
"""

import math
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array

from jbea.core.streams import Stream, stream
from jbea.core.vectors import shaped
from jbea.engine.batching.once import probe
from jbea.inference.fitting.descents import descend
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.fitting.runs import unlikely_runs
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.regression import Regression
from jbea.results import PyTree

_ROWS, _ROWS_EACH = 128, 8  # that are searched on: at least so many, and so many for each parameter
_SHARE = 4  # at most one in so many of them is an outlier
_UNLIKELY = 3.0  # by which the misfit of an outlier exceeds ln(rows), about the most that noise has
_ROUNDS = 4  # each from the better point that the last has found
_RIVALS, _RUN_RIVALS = 8, 2  # optima that are finished on all rows: for outliers, and for a run


@np.errstate(all="ignore")
def misfits(surface: Surface, x: np.ndarray) -> np.ndarray:
    """Returns by how much each row's log likelihood at `x` is below that of the median row."""
    fits = np.nan_to_num(_by_row(surface.model, shaped(x, surface.like)), nan=-np.inf)
    return np.asarray((np.median(fits) - fits) * surface.unit_power(fits.sum()))


def with_rivals_from_outliers(surface: Surface, candidates: Candidates, seed: int) -> Candidates:
    """Returns the candidates, and any better ones that the outliers of the best lead to."""
    model, size = surface.model, max(_ROWS, _ROWS_EACH * len(candidates.best))
    if not isinstance(model, Regression) or model.rows < 2 * size:
        return candidates
    random = np.random.default_rng(stream(seed, Stream.OUTLIERS))
    for _ in range(_ROUNDS):
        level = candidates.highest + surface.rounding(candidates.best).tolerance
        for rows, most in _subsets(surface, model, candidates.best, size, random):
            descents = descend(model.of_rows(rows), seed)
            surface.evaluations += descents.surface.evaluations
            rivals = polish(surface, descents.distinct_ends(most))
            candidates = candidates.joined(rivals.above(level))
        if not candidates.highest > level:
            break
    return candidates


def _subsets(
    surface: Surface, model: Regression, x: np.ndarray, size: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, int]]:
    """Yields the rows of each search, and how many of its optima to finish on all rows."""
    if (rows := _around_outliers(misfits(surface, x), size, random)) is not None:
        yield rows, _RIVALS
    for run in unlikely_runs(model, shaped(x, surface.like), _UNLIKELY):
        own = np.resize(run, size // _SHARE)  # the rows of a short run count several times
        yield np.concatenate([own, random.choice(model.rows, size - own.size, False)]), _RUN_RIVALS


def _around_outliers(
    misfit: np.ndarray, size: int, random: np.random.Generator
) -> np.ndarray | None:
    """Returns so many rows: some outliers, drawn in proportion to their misfit, and any others."""
    outliers = np.flatnonzero(misfit > math.log(len(misfit)) + _UNLIKELY)
    if not outliers.size:
        return None
    waits = random.exponential(size=outliers.size) / misfit[outliers]
    drawn = outliers[np.argsort(waits)[: size // _SHARE]]
    return np.concatenate([drawn, random.choice(len(misfit), size - drawn.size, False)])


@probe
def _by_row(model: Model, parameters: PyTree) -> Array:
    return jax.vmap(model.log_likelihood, (None, 0))(parameters, model.data)
