"""The stationary distribution of |Z|, and the central limit theorem for the rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbea.analysis.descent import Descent
from jbea.analysis.problem import Problem, pose
from jbea.analysis.rate import Rate, as_effort, measure_rate
from jbea.analysis.settling import affordable
from jbea.engine.kernel import Kernel
from jbea.engine.pytree import PyTree, name_of
from jbea.results.errors import InputError
from jbea.results.estimate import Estimate, mean_of
from jbea.results.result import Result

_LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Stationary(Result):
    """Where a normalized chain lives, and how the average of ln eta scatters.

    Attributes:
        mean_norm: E|Z|.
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


def problem_of(kernel: Any, start: PyTree) -> Problem:
    if not hasattr(kernel, "optimum"):
        raise InputError(
            f"`{name_of(kernel)}` is no normalized chain, and only that can be stationary: "
            "use es.normalized(strategy, f)"
        )
    return pose(kernel.strategy, kernel.objective, start, kernel.sigma, kernel.optimum)


def stationary_distribution(kernel: Kernel, start: PyTree = None, *, key: Any) -> Stationary:
    """Runs `es.normalized(strategy, f)` until it has settled, and describes it."""
    rate, descent = measure_rate(problem_of(kernel, start), as_effort(None, 2), key)
    return stationary_of(rate, descent)


def stationary_of(rate: Rate, descent: Descent | None) -> Stationary:
    if descent is None or rate.burn_in is None:
        return Stationary(status=rate.status, message=rate.message, settings=rate.settings)
    ensemble = descent.ensemble
    span = min(max(rate.burn_in, 512), max(affordable(ensemble.work, 4 * ensemble.chains), 64))
    first, second = (ensemble.advance(span, label="stationary") for _ in range(2))
    early, late = (window.moments["log_eta"].mean for window in (first, second))
    early, late = early - early.mean(), late - late.mean()
    # Var(sum over 2 t) - Var(sum over t), in which the ends of the stretch cancel.
    variance = mean_of(span * ((early**2 + late**2) / 2 + 2 * early * late))
    whole = (early + late) / ((early + late).std() + 1e-300)
    skewness, kurtosis = float(np.mean(whole**3)), float(np.mean(whole**4) - 3)
    norms = np.exp([window.moments["log_norm"].last for window in (first, second)])
    limit = max(4 * math.sqrt(6 / len(whole)), 0.1)
    return Stationary(
        mean_norm=mean_of(norms.mean(0)),
        quantiles={f"{level:g}": float(np.quantile(norms, level)) for level in _LEVELS},
        clt_variance=variance,
        generations=2 * span,
        skewness=skewness,
        excess_kurtosis=kurtosis,
        normal=abs(skewness) < limit and abs(kurtosis) < 2 * limit,
        settings=rate.settings,
    )
