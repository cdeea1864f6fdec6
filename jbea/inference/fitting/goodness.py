"""The chi-square test of a regression whose errors have a known size, or are those of counts."""

import math
from typing import NamedTuple

import numpy as np

from jbea.models.families import Counting
from jbea.models.regression import Regression, ScoredRegression

_MISFIT = 1e-3  # the p-value below which the scatter is called too large or too small
_MISFIT_SD = 3.1  # the same in standard deviations


class Goodness(NamedTuple):
    chi_square: float | None = None
    p_value: float | None = None  # None if the counts are too few for the chi-square law
    remark: str = ""  # empty unless the errors cannot be right
    overdispersion: float = 1.0  # the factor on the variance of counts that scatter too much


def goodness_of_fit(model: Regression, means: np.ndarray, freedom: float) -> Goodness:
    """Compares the scatter of the rows about their fitted `means` with their errors.

    Args:
        freedom: That of the estimated size of the errors. If it is finite there is no test.
    """
    if not isinstance(model, ScoredRegression) or math.isfinite(freedom):
        return Goodness()
    family, y, freedom = model.family, model.data["y"], model.freedom
    with np.errstate(all="ignore"):
        chi_square = float(np.nansum(model.weights * (y - means) ** 2 / family.variance(means)))
    counts = isinstance(family, Counting)
    if not freedom or (counts and np.all(family.variance(y) < 1e-9)):
        return Goodness(chi_square)  # outcomes of 0 and 1 say nothing of their own scatter

    from scipy.special import chdtrc

    # With few counts in a row, its square scatters more than a normal's does.
    excess = float(np.mean(family.excess(means, model.weights)))
    p_value, sd = float(chdtrc(freedom, chi_square)), (freedom * max(2 + excess, 0)) ** 0.5
    too_wide = p_value < _MISFIT and chi_square - freedom > _MISFIT_SD * sd
    too_narrow = p_value > 1 - _MISFIT and not counts
    if not (too_wide or too_narrow):
        return Goodness(chi_square, p_value if abs(excess) < 1 else None)
    seen = f"The rows scatter {math.sqrt(chi_square / freedom):.3g} times as much as"
    if counts:
        remark = (
            f"{seen} {family.name} counts do, so the standard errors are multiplied by that, as in "
            f"a quasi-{family.name} fit. The curve may also be wrong."
        )
        return Goodness(chi_square, p_value, remark, chi_square / freedom)
    verdict = "small, or the curve is wrong" if too_wide else "large"
    return Goodness(
        chi_square,
        p_value,
        f"{seen} their errors say, so the standard errors are too {verdict}. If the errors are "
        "only relative, give 1/error^2 as weights.",
    )
