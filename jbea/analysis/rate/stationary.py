"""The stationary distribution of |Z|, and the central limit theorem for the rate."""

import math

import numpy as np

from jbea.analysis.driver.sample_size import as_sample_size
from jbea.analysis.rate.problem import NOT_NORMALIZED, problem_of
from jbea.analysis.rate.rate import Rate, measure_rate
from jbea.analysis.rate.trajectory import TrajectoryDriver
from jbea.core.adapters.adoption import as_kernel
from jbea.core.adapters.naming import name_of
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.tracing import public
from jbea.numerics.convergence import DRIFTING
from jbea.numerics.tails import heavy_tailed
from jbea.results import Estimate, InputError, PyTree, Result, mean_of, result

_LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_NEGLIGIBLE = 0.1  # a skewness that moves the ends of a 95% interval by a fortieth


@result
class Stationary(Result):
    """Where a normalized chain lives, and how the average of ln eta scatters.

    Attributes:
        mean_norm: E|Z|; None if its tail is so heavy that rare paths carry it.
        quantiles: Of |Z|, by level.
        clt_variance: t times the variance of the average of ln eta over t = `generations`.
        skewness, excess_kurtosis: Of that average, over chains.
        normal: Whether both are within 4 standard errors, or 0.1, of 0.
    """

    question = "stationary_distribution"

    mean_norm: Estimate | None = None
    quantiles: dict[str, float] | None = None
    clt_variance: Estimate | None = None
    generations: int | None = None
    skewness: float | None = None
    excess_kurtosis: float | None = None
    normal: bool | None = None


@public
def stationary_distribution(kernel: Kernel, start: PyTree = None, *, key: Key) -> Stationary:
    """Runs `es.normalized(strategy, f)` until it has settled, and describes it."""
    if not (problem := problem_of(as_kernel(kernel), start)):
        raise InputError(NOT_NORMALIZED.format(name_of(kernel)))
    return stationary_of(*measure_rate(problem, as_sample_size(None, 2), key))


def stationary_of(rate: Rate, driver: TrajectoryDriver | None) -> Stationary:
    if driver is None or rate.burn_in is None:
        return Stationary(status=rate.status, message=rate.message, settings=rate.settings)
    ensemble = driver.ensemble
    span = min(max(rate.burn_in, 512), max(ensemble.budget.over(4 * ensemble.chains), 64))
    first, second = (ensemble.advance(span, label="stationary") for _ in range(2))
    early, late = (window.moments["log_eta"].mean for window in (first, second))
    early, late = early - early.mean(), late - late.mean()
    # Var(sum over 2 t) - Var(sum over t), in which the ends of the stretch cancel.
    variance = mean_of(span * ((early**2 + late**2) / 2 + 2 * early * late))
    whole = (early + late) / ((early + late).std() + 1e-300)
    skewness, kurtosis = float(np.mean(whole**3)), float(np.mean(whole**4) - 3)
    norms = np.exp([window.moments["log_norm"].last for window in (first, second)])
    limit = max(DRIFTING * math.sqrt(6 / len(whole)), _NEGLIGIBLE)
    heavy = heavy_tailed(norms.mean(0), norms.var(0))
    return Stationary(
        message="Rare paths carry the mean of |Z|: use its quantiles." if heavy else "",
        mean_norm=None if heavy else mean_of(norms.mean(0)),
        quantiles={f"{level:g}": float(np.quantile(norms, level)) for level in _LEVELS},
        clt_variance=variance,
        generations=2 * span,
        skewness=skewness,
        excess_kurtosis=kurtosis,
        normal=abs(skewness) < limit and abs(kurtosis) < 2 * limit,
        settings=rate.settings,
    )
