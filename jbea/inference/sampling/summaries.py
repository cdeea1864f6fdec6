"""The means and standard deviations of a posterior, where its draws support them."""

import itertools

import jax
import numpy as np

from jbea.core.vectors import by_name, entry_names, flat, shaped
from jbea.inference.sampling.draws import PosteriorDraws, mean_over
from jbea.inference.sampling.tails import Estimable
from jbea.results import Document, Estimate

HEAVY = "The tail is so heavy that the mean or its error may be infinite."
_NAMED = 6  # entries that a remark lists


def summaries_of(found: PosteriorDraws) -> tuple[dict[str, Estimate | None], Document, str]:
    """Returns the means and standard deviations, and a remark on those that are withheld.

    A parameter with none is None. In an array of which only some entries have none, they are NaN.
    """
    assert found.estimable is not None
    like, columns = jax.tree.map(lambda x: x[0, 0], found.draws), flat(found.draws, 2)
    undefined = ~np.isfinite(columns).all((0, 1))
    estimable = np.where(undefined, Estimable.NONE, found.estimable)
    means: dict[str, Estimate | None] = {}
    sds: Document = {}
    for name, own in by_name(shaped(estimable, like)).items():
        x = np.where(own > Estimable.NONE, by_name(found.draws)[name], np.nan)
        means[name] = mean_over(x, found.strands) if (own > Estimable.NONE).any() else None
        has_sd = own == Estimable.BOTH
        sds[name] = np.where(has_sd, x.std((0, 1)), np.nan)[()] if has_sd.any() else None
    remarks = []
    for flags, what, cause in (
        (undefined, "mean or sd", "The value is NaN or infinite at some draws."),
        (~undefined & (estimable == Estimable.NONE), "mean or sd", f"{HEAVY} The quantiles hold."),
        (estimable == Estimable.MEAN, "sd", "The tail is so heavy that it may be infinite."),
    ):
        if names := list(itertools.compress(entry_names(like), flags)):
            listed = ", ".join(names[:_NAMED]) + (" and more" if len(names) > _NAMED else "")
            remarks.append(f"No {what} is given for {listed}. {cause}")
    return means, sds, " ".join(remarks)
