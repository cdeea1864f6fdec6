"""The descents of a regression with many rows: they search on some rows, and finish on all."""

import dataclasses

import jax
import numpy as np
from jax import Array

from jbea.core.streams import Stream, stream
from jbea.core.vectors import shaped
from jbea.engine.batching.once import probe
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.fitting.search import Search, descend, distinct_modes, refine_descents
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.results import PyTree

_ROWS = 4096  # that are searched on
_WORST = 512  # of the second search's rows, which are those that the first answer fits worst
_UNDECIDED = 25.0  # a gap of the log likelihood, within which other rows may reverse the order
_RIVALS = 6  # optima of one search that are finished; with more, the subset has decided too little
_STRAYED = 12.0  # times the number of parameters and 2: a fall on the subset past any chance


def search_on_subsets(model: Model, seed: int) -> Search | None:
    """Returns None unless the descents agree on a random subset, and all rows bear them out.

    A narrow feature may lie between the rows of that subset. So a second search has the rows that
    the answer fits worst, and its optima are rivals too.
    """
    rows = np.random.default_rng(stream(seed, Stream.SUBSET)).choice(model.rows, _ROWS, False)
    if not (first := refine_descents(descend(model.of_rows(rows), seed))):
        return None
    part, modes = first.surface, distinct_modes(first, _UNDECIDED)
    if len(modes) > _RIVALS:
        return None
    whole = Surface(model, part.like, part.spread, with_prior=False)
    ends = polish(whole, first.candidates.x[modes])

    fits = np.nan_to_num(_by_row(model, shaped(ends.best, part.like)), nan=-np.inf)
    rows[:_WORST] = np.argpartition(fits, _WORST)[:_WORST]
    second = descend(model.of_rows(rows), seed)
    rivals = second.ends.ranked()
    distinct = np.unique(
        np.round(rivals.values * second.surface.unit_power(rivals.highest)), return_index=True
    )[1]
    ends = ends.joined(polish(whole, rivals.x[np.sort(distinct)[:_RIVALS]])).ranked()

    if not _is_borne_out(part, first.candidates, ends):
        return None
    scans = first.scans._replace(candidates=ends, rounding=whole.rounding(ends.best))
    evaluations = first.evaluations + second.surface.evaluations + whole.evaluations
    return dataclasses.replace(first, surface=whole, scans=scans, evaluations=evaluations)


def _is_borne_out(part: Surface, on_part: Candidates, on_all: Candidates) -> bool:
    """Whether the optimum on all rows is, on the subset, nearly as likely as the subset's own."""
    fall = (on_part.highest - part(on_all.x[:1])[0]) * part.unit_power(on_part.highest)
    return bool(on_all.converged[0] and fall < _STRAYED * (on_all.x.shape[1] + 2))


@probe
def _by_row(model: Model, parameters: PyTree) -> Array:
    return jax.vmap(model.log_likelihood, (None, 0))(parameters, model.data)
