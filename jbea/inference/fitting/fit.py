"""`jbea.fit`: maximum likelihood or MAP with no starting guess, with standard errors."""

import math
from pathlib import Path

import numpy as np

from jbea.core.adapters.naming import describe
from jbea.core.constants import switch
from jbea.core.draws import Key, seed_of
from jbea.core.vectors import by_name, entry_names, flat, shaped
from jbea.engine.questions import question
from jbea.inference.fitting.bands import Fitted, Uncertainty, fitted
from jbea.inference.fitting.optimum import (
    TEMPERS,
    Asked,
    Optimum,
    about_ranges,
    optimum_of,
    searched,
)
from jbea.inference.fitting.populations import Populations
from jbea.inference.fitting.profile import Profiler
from jbea.inference.fitting.result import Fit
from jbea.inference.islands import population_for
from jbea.models.families import Counting
from jbea.models.model import Model, Summary, as_model
from jbea.models.regression import Regression
from jbea.models.supports import chart_of, freed
from jbea.results import Document, InputError, Status, count, one_of, with_error

# With these statuses, the best point is the one maximum.
_SETTLED = Status.OK, Status.ON_BOUND, Status.IRREGULAR
_UNASKED = 24  # parameters, up to which a profile takes seconds, and so stands in for errors
_IMPROVED = (
    "The profile met a better point than the search had found. Narrow the bounds, or raise "
    "population."
)


@question("fit")
def fit(
    model: Model,
    *,
    key: Key,
    method: str = "ml",
    polish: bool = True,
    profile: bool = False,
    chains: int = 4,
    population: int | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits a model in float64, by the incremental population BEA. It needs no starting guess.

    A regression is first tried by descents from many starts, which are enough if they agree.

    Args:
        model: A `bea.Model`, or one from `bea.regression` or `formula_model`.
        key: A JAX key or an integer.
        method: `"ml"` for the maximum likelihood within the prior's support, or `"map"`.
        polish: Whether to take damped Newton steps, and so derivatives.
        profile: Whether to print and save the profile-likelihood intervals.
        chains: Independent populations. Unless all reach one optimum, more are added.
        population: Individuals in each; by default 512, or 64 for each parameter. If it is given,
            the populations always run.

    >>> import numpy as np
    >>> from jbea import bea
    >>> x, y = np.arange(5), np.array([0.1, 1.9, 4.2, 5.8, 8.0])
    >>> model = bea.regression(lambda p, x: p["slope"] * x, x, y, {"slope": (-10, 10)})
    >>> round(fit(model, key=0).parameters["slope"].value, 4)
    1.99
    """
    model, method = as_model(model), one_of("method", method, TEMPERS)
    if isinstance(model, Regression) and method == "map":
        raise InputError("a regression has bounds and no prior, so method must be 'ml'")
    profiled = polish and not chart_of(model).needed
    if switch("profile", profile) and not profiled:
        cause = "holds each parameter alone, which a model in free coordinates cannot"
        raise InputError(f"a profile {cause if polish else 'needs the polish'}")
    size = population_for(freed(model, volume=True), population)
    chains = count("chains", chains, least=2)
    asked = Asked(method, polish, chains, size, population is None, seed_of(key))
    best = optimum_of(model, asked)
    surface = best.found.surface
    summary = model.summary(float(surface.parts(best.x[None])[2][0]))
    profiler = None
    if profiled and best.status in (Status.OK, Status.ON_BOUND):
        widths = np.linalg.norm(best.root, axis=0) * summary.dispersion**0.5
        profiler = Profiler(surface, best.x, widths)
        profile |= best.status == Status.ON_BOUND and len(best.x) <= _UNASKED
        if profile and profiler.profiles.improved:
            best = best._replace(
                status=Status.UNCONVERGED, message=_IMPROVED, known=best.known & False
            )
            profiler = None
    settings = {"model": describe(model), "method": method, "polish": polish, "profile": profile}
    settings |= {"seed": asked.seed, "chains": chains, "population": size, "dtype": "float64"}
    return _result(model, best, summary, profiler, settings | model.source.settings)


def _result(
    model: Model, best: Optimum, summary: Summary, profiler: Profiler | None, settings: Document
) -> Fit:
    found, chart, position, fine = best.found, best.chart, best.position, best.status == Status.OK
    like, unit = found.surface.like, found.surface.unit(found.candidates.values[0])
    slopes, freedom = chart.slopes(best.x, like), summary.freedom or math.inf
    root = best.root @ slopes.T * summary.dispersion**0.5
    uncertainty, covariance = Uncertainty(root, freedom, summary.dispersion), root.T @ root + 0.0
    known = ~(slopes[:, ~best.known] != 0).any(1) & best.known.any()
    entries = np.where(known, [flat(position), np.sqrt(np.diag(covariance))], np.nan)
    with np.errstate(invalid="ignore"):
        axes = (axes := best.root @ slopes.T) / np.linalg.norm(axes, axis=0)
    curve = model if isinstance(model, Regression) else None
    beside = (
        fitted(curve, position, uncertainty, banded=fine and settings["polish"])
        if curve
        else Fitted()
    )
    counts = curve and isinstance(curve.response.family, Counting)
    said = best.message, beside.remark * fine, about_ranges(best.model)
    return Fit(
        status=best.status,
        message=" ".join(filter(None, (*said, model.source.remarks))),
        parameters={
            name: None if np.isnan(pair).all() else with_error(pair[0], pair[1], freedom)
            for name, pair in by_name(shaped(entries, position)).items()
        },
        position=position,
        residual_sum_of_squares=None if counts else summary.deviance,
        deviance=summary.deviance if counts else None,
        chi_square=beside.chi_square,
        p_value=beside.p_value,
        log_likelihood=summary.log_likelihood,
        **_criteria(best, summary, settings),
        degrees_of_freedom=curve.freedom if curve else None,
        names=entry_names(position),
        covariance=covariance if fine else None,
        correlation=axes.T @ axes if fine else None,
        modes=[
            {
                "position": chart.naturals(found.candidates.x[i], like),
                "shortfall": float(
                    (found.candidates.values[0] - found.candidates.values[i]) * unit
                ),
            }
            for i in best.optima
        ],
        unidentifiable=list(best.directions),
        searched=searched(best.model),
        polished=settings["polish"],
        route="populations" if found.populations else "descents",
        cloned=not best.exact,
        evaluations=int(found.evaluations),
        history=_history(found.populations, unit) if found.populations else None,
        curve=beside.curve,
        model=model,
        uncertainty=uncertainty if fine else None,
        profiler=profiler,
        settings=settings,
    )


def _history(populations: Populations, unit: float) -> Document:
    return {
        "size": [generation["power"] / unit for generation in populations.history],
        "quantiles": [generation["quantiles"] for generation in populations.history],
    }


def _criteria(best: Optimum, summary: Summary, settings: Document) -> Document:
    """A likelihood that is one row, as a time series is, does not tell its number of points."""
    if settings["method"] != "ml" or best.status not in _SETTLED or summary.log_likelihood is None:
        return {"aic": None, "bic": None}
    size, rows = len(best.x) + summary.concentrated, settings["model"]["rows"]
    misfit = -2 * summary.log_likelihood
    return {"aic": misfit + 2 * size, "bic": misfit + size * math.log(rows) if rows > 1 else None}
