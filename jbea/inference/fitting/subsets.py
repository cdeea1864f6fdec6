"""The searches of a regression with many rows: they run on some rows, and finish on all."""

import dataclasses

import numpy as np

from jbea.core.streams import Stream, stream
from jbea.inference.fitting.descents import Descents, descend
from jbea.inference.fitting.judgement import about_unfinished
from jbea.inference.fitting.outliers import misfits, with_rivals_from_outliers
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.fitting.search import Search, distinct_modes, refine_descents
from jbea.inference.surface import Surface
from jbea.models.model import Model

_ROWS = 4096  # that are searched on
_WORST = 512  # of the second search's rows, which are those that the first answer fits worst
_UNDECIDED = 25.0  # a gap of the log likelihood, within which other rows may reverse the order
_RIVALS = 6  # optima of one search that are finished; with more, the subset has decided too little
_STRAYED = 12.0  # times the number of parameters and 2: a fall on the subset past any chance
_FINISHED = 16  # descents that go on with all rows, beside populations


def random_rows(model: Model, seed: int) -> np.ndarray:
    return np.random.default_rng(stream(seed, Stream.SUBSET)).choice(model.rows, _ROWS, False)


def finished(descents: Descents, model: Model) -> Descents:
    """Returns the best of the descents on the subset, gone on with all rows of the model."""
    whole = _on_all_rows(descents.surface, model)
    return descents._replace(
        surface=whole, ends=polish(whole, descents.ends.ranked().x[:_FINISHED])
    )


def search_on_subsets(model: Model, descents: Descents, seed: int) -> Search | None:
    """Returns None unless the descents on `random_rows` agree, and all rows bear them out.

    A narrow feature may lie between the rows of that subset. So a second search has the rows that
    the answer fits worst, and its optima are rivals too.
    """
    if not (first := refine_descents(descents, seed)):
        return None
    part, modes = first.surface, distinct_modes(first, _UNDECIDED)
    if len(modes) > _RIVALS:
        return None
    whole = _on_all_rows(part, model)
    ends = polish(whole, first.candidates.x[modes])

    rows = random_rows(model, seed)
    rows[:_WORST] = np.argpartition(-misfits(whole, ends.best), _WORST)[:_WORST]
    second = descend(model.of_rows(rows), seed)
    ends = ends.joined(polish(whole, second.distinct_ends(_RIVALS)))
    if not first.linear:
        ends = with_rivals_from_outliers(whole, ends, seed)
    ends = ends.ranked()

    if not _is_borne_out(part, first.candidates, ends):
        return None
    scans = first.scans._replace(candidates=ends, rounding=whole.rounding(ends.best))
    evaluations = first.evaluations + second.surface.evaluations + whole.evaluations
    return dataclasses.replace(first, surface=whole, scans=scans, evaluations=evaluations)


def is_decided(search: Search) -> bool:
    """Whether populations on the subset have searched well enough, going by scans of all rows.

    If those were too coarse, the best point must stand so far above most other optima that the
    subset shows it. The subset then shows any better point too.
    """
    if about_unfinished(search):
        return False
    surface, values = search.surface, search.candidates.values
    gaps = (values[0] - values)[values < values[0] - search.rounding.tolerance]
    on_subset = gaps * surface.unit_power(values[0]) * _ROWS / surface.model.rows
    return search.scans.exhausted or bool(gaps.size and np.median(on_subset) > _UNDECIDED)


def _on_all_rows(part: Surface, model: Model) -> Surface:
    return Surface(model, part.like, part.spread, with_prior=False)


def _is_borne_out(part: Surface, on_part: Candidates, on_all: Candidates) -> bool:
    """Whether the optimum on all rows is, on the subset, nearly as likely as the subset's own."""
    fall = (on_part.highest - part(on_all.x[:1])[0]) * part.unit_power(on_part.highest)
    return bool(on_all.converged[0] and fall < _STRAYED * (on_all.x.shape[1] + 2))
