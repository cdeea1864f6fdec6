"""`jbea.fit`: maximum likelihood or MAP with no starting guess, with standard errors."""

import math
from pathlib import Path

import numpy as np

from jbea.core.adapters.naming import describe
from jbea.core.constants import switch
from jbea.core.draws import Key, seed_of
from jbea.core.vectors import by_name, entry_names, flat, shaped
from jbea.engine.questions import question
from jbea.inference.fitting.bands import Uncertainty, curve_for_plots
from jbea.inference.fitting.goodness import Goodness, goodness_of_fit
from jbea.inference.fitting.optimum import TEMPERS, FitOptions, Optimum, find_optimum
from jbea.inference.fitting.profile import Profiler
from jbea.inference.fitting.result import Fit
from jbea.inference.islands import population_for
from jbea.models.families import Counting
from jbea.models.model import Model, Summary, as_model
from jbea.models.parameters import open_ranges
from jbea.models.regression import Regression
from jbea.models.supports import chart_of, freed
from jbea.results import Document, Estimate, InputError, Status, count, one_of, with_error

_FEW_PARAMETERS = 24  # up to which a profile takes seconds, and so stands in for standard errors
_PROFILE_IMPROVED = (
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
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits a model in float64, by the incremental population BEA. It needs no starting guess.

    A regression is first tried by descents from many starts, which are enough if they agree.

    Args:
        model: A `bea.Model`, or one from `bea.regression` or `formula_model`.
        key: A JAX key or an integer.
        method: `"ml"` for the maximum likelihood within the prior's support, or `"map"`.
        polish: Whether to take damped Newton steps, which need derivatives.
        profile: Whether to print and save the profile-likelihood intervals.
        chains: The number of independent populations. Unless all reach one optimum, more are added.
        population: The individuals in each; by default 512, or 64 for each parameter. If it is
            given, the populations always run.

    >>> import numpy as np
    >>> from jbea import bea
    >>> x, y = np.arange(5), np.array([0.1, 1.9, 4.2, 5.8, 8.0])
    >>> model = bea.regression(lambda p, x: p["slope"] * x, x, y, {"slope": (-10, 10)})
    >>> round(fit(model, key=0).parameters["slope"].value, 4)
    1.99
    """
    model, method = as_model(model).for_maximum(), one_of("method", method, TEMPERS)
    if isinstance(model, Regression) and method == "map":
        raise InputError("a regression has bounds and no prior, so method must be 'ml'")
    can_profile = polish and not chart_of(model).needed
    if switch("profile", profile) and not can_profile:
        cause = "holds each parameter alone, which a model in free coordinates cannot"
        raise InputError(f"a profile {cause if polish else 'needs the polish'}")
    options = FitOptions(
        method=method,
        polish=polish,
        population=population_for(freed(model, volume=True), population),
        chains=count("chains", chains, least=2),
        always_evolve=population is not None,
        seed=seed_of(key),
    )

    best = find_optimum(model, options)
    summary = model.summary(best.search.surface.log_likelihood_at(best.x))
    profiler = None
    if can_profile and best.status in (Status.OK, Status.ON_BOUND):
        stderrs = np.linalg.norm(best.covariance.root, axis=0) * summary.dispersion**0.5
        profiler = Profiler(best.search.surface, best.x, stderrs)
        profile |= best.status == Status.ON_BOUND and len(best.x) <= _FEW_PARAMETERS
        if profile and profiler.profiles.improved:
            best, profiler = best.overruled(Status.UNCONVERGED, _PROFILE_IMPROVED), None

    settings = {
        "model": describe(model),
        "method": method,
        "polish": polish,
        "profile": profile,
        "seed": options.seed,
        "chains": options.chains,
        "population": options.population,
        "dtype": "float64",
    }
    return _result(model, best, summary, profiler, settings | model.source.settings)


def _result(
    model: Model, best: Optimum, summary: Summary, profiler: Profiler | None, settings: Document
) -> Fit:
    """Carries the optimum from free coordinates to the parameters, and sets it beside the data."""
    position, ok = best.position, best.status == Status.OK
    jacobian = best.chart.jacobian(best.x, best.search.surface.like)
    root = best.covariance.root @ jacobian.T
    uncertainty = Uncertainty(
        root * summary.dispersion**0.5, summary.freedom or math.inf, summary.dispersion
    )
    with np.errstate(invalid="ignore"):
        normalized = root / np.linalg.norm(root, axis=0)

    curve, goodness, freedom, counts = None, Goodness(), None, False
    if isinstance(model, Regression):
        curve, means = curve_for_plots(model, position, uncertainty, ok and settings["polish"])
        goodness = goodness_of_fit(model, means, uncertainty.freedom)
        if (factor := goodness.overdispersion) > 1:
            uncertainty = Uncertainty(root * factor**0.5, model.freedom, summary.dispersion, True)
            curve, _ = curve_for_plots(model, position, uncertainty, ok and settings["polish"])
            profiler = profiler and profiler.overdispersed(factor, model.freedom)
        freedom, counts = model.freedom, isinstance(model.response.family, Counting)
    aic, bic = _information_criteria(best, summary, settings)
    searched = {name: (part.low, part.high) for name, part in open_ranges(best.model).items()}
    ranges = "" if best.status == Status.UNBOUNDED else _about_ranges(searched)
    remarks = best.judgement.message, goodness.remark if ok else "", ranges
    return Fit(
        status=best.status,
        message=" ".join(filter(None, (*remarks, model.source.remarks))),
        parameters=_estimates(best, jacobian, uncertainty),
        position=position,
        residual_sum_of_squares=None if counts else summary.deviance,
        deviance=summary.deviance if counts else None,
        chi_square=goodness.chi_square,
        p_value=goodness.p_value,
        log_likelihood=summary.log_likelihood,
        aic=aic,
        bic=bic,
        degrees_of_freedom=freedom,
        names=entry_names(position),
        covariance=uncertainty.covariance if ok else None,
        correlation=normalized.T @ normalized if ok else None,
        modes=_modes(best),
        unidentifiable=list(best.judgement.directions),
        searched=searched,
        polished=settings["polish"],
        route="populations" if best.search.populations else "descents",
        cloned=best.covariance.cloned,
        evaluations=int(best.search.evaluations),
        history=_history(best),
        curve=curve,
        model=model,
        uncertainty=uncertainty if ok else None,
        profiler=profiler,
        settings=settings,
    )


def _estimates(
    best: Optimum, jacobian: np.ndarray, uncertainty: Uncertainty
) -> dict[str, Estimate | None]:
    """A parameter has an estimate if every free coordinate that moves it has a standard error."""
    position, determined = best.position, best.covariance.determined
    known = ~(jacobian[:, ~determined] != 0).any(1) & determined.any()
    entries = np.where(known, [flat(position), np.sqrt(np.diag(uncertainty.covariance))], np.nan)
    return {
        name: None if np.isnan(pair).all() else with_error(pair[0], pair[1], uncertainty.freedom)
        for name, pair in by_name(shaped(entries, position)).items()
    }


def _modes(best: Optimum) -> list[Document]:
    surface, (x, values, _) = best.search.surface, best.search.candidates
    return [
        {
            "position": best.chart.naturals(x[index], surface.like),
            "shortfall": float((values[0] - values[index]) * surface.unit_power(values[0])),
        }
        for index in best.modes
    ]


def _history(best: Optimum) -> Document | None:
    if not (populations := best.search.populations):
        return None
    unit = best.search.surface.unit_power(best.search.candidates.highest)
    return {
        "size": [generation.data_size / unit for generation in populations.history],
        "quantiles": [generation.quantiles for generation in populations.history],
    }


def _information_criteria(
    best: Optimum, summary: Summary, settings: Document
) -> tuple[float | None, float | None]:
    """Returns the AIC and the BIC of a maximum likelihood.

    A likelihood that is one row, as a time series is, does not tell its number of points, and so
    has no BIC.
    """
    if settings["method"] != "ml" or not best.is_maximum or summary.log_likelihood is None:
        return None, None
    parameters, rows = len(best.x) + summary.concentrated, settings["model"]["rows"]
    misfit = -2 * summary.log_likelihood
    return misfit + 2 * parameters, misfit + parameters * math.log(rows) if rows > 1 else None


def _about_ranges(searched: Document) -> str:
    if not searched:
        return ""
    ranges = ", ".join(
        f"{name} from {flat(low).min():.3g} to {flat(high).max():.3g}"
        for name, (low, high) in searched.items()
    )
    return f"For lack of bounds it searched {ranges}. Bounds make the search surer."
