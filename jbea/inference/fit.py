"""`jbea.fit`: maximum likelihood or MAP from a box alone, with standard errors."""

import math
from dataclasses import field
from pathlib import Path

import jax
import numpy as np

from jbea.core.border.functions import blame
from jbea.core.border.naming import describe
from jbea.core.draws import Key, seed_of
from jbea.core.precision import cast, working_in
from jbea.core.vectors import by_name, entry_names, flat, shaped
from jbea.engine.checkpoint.resumable import resumable
from jbea.inference.cloning import REGULAR, clone
from jbea.inference.fitted import curve_of
from jbea.inference.islands import population_for
from jbea.inference.judgement import about_modes, about_search, at_edge, judge
from jbea.inference.search import modes, search
from jbea.models.model import Model, as_model, as_rows
from jbea.models.regression import Regression
from jbea.models.supports import chart_of, freed
from jbea.results import UNSAVED, Estimate, InputError, Result, count, look_up, result, with_error
from jbea.results.aliases import Document, Function, PyTree

_METHODS = {"ml": "likelihood", "map": "posterior"}


@result
class Fit(Result):
    """The best parameters, and how well the data determine them.

    Attributes:
        parameters: An `Estimate` for each, by name; None where the run supports none.
        position: The best point found, whatever the status.
        residual_sum_of_squares: There, for a regression.
        log_likelihood: There; for a regression, with the errors' size at its maximum likelihood.
        degrees_of_freedom: n - p for a regression, whose intervals are Student's.
        names: Of the rows and columns of `covariance`.
        covariance: Of the estimates, by data cloning.
        modes: Each distinct optimum within 1.92 of the best log likelihood, with its `position`
            and its `shortfall`. The first is the one in `parameters`.
        unidentifiable: Directions, by name, that the data do not determine.
        polished: Whether Newton steps refined the populations' points.
        evaluations: Of one row for one individual, during the search.
        history: The 5%, 50% and 95% quantiles of each parameter against the data `size`.
        curve: For a regression, up to 2,000 rows with their fitted values, for plots.
    """

    question = "fit"

    parameters: dict[str, Estimate | None]
    position: PyTree
    residual_sum_of_squares: float | None
    log_likelihood: float | None
    degrees_of_freedom: int | None
    names: list[str]
    covariance: np.ndarray | None
    modes: list[Document]
    unidentifiable: list[dict[str, float]]
    polished: bool
    evaluations: int
    history: Document
    curve: Document | None
    model: Model = field(metadata=UNSAVED)

    def predict(self, rows: PyTree, function: Function | None = None) -> np.ndarray:
        """Equation 3: `function(position, row)` for each row; by default the model's own."""
        function = self.model.predict if function is None else function
        if function is None:
            raise InputError("the model has no predict function: pass one as `function`")
        with working_in("float64"), blame("predict"):
            position, rows = cast((self.position, as_rows(rows)), "float64")
            return np.asarray(jax.device_get(jax.vmap(function, (None, 0))(position, rows)))


@resumable("fit")
def fit(
    model: Model,
    *,
    key: Key,
    method: str = "ml",
    polish: bool = True,
    chains: int = 4,
    population: int | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits a model by the incremental population BEA, in float64. It needs no starting guess.

    Args:
        model: A `bea.Model`, or `bea.regression(curve, x, y, bounds)`.
        key: A JAX key or an integer.
        method: `"ml"` for the maximum likelihood within the prior's support, or `"map"`.
        polish: Whether to refine the populations' points by damped Newton steps.
        chains: Independent populations. Unless all reach one optimum, more are added.
        population: Individuals in each; by default 512, or 64 for each parameter.

    >>> import numpy as np
    >>> from jbea import bea
    >>> x, y = np.arange(5), np.array([0.1, 1.9, 4.2, 5.8, 8.0])
    >>> model = bea.regression(lambda p, x: p["slope"] * x, x, y, {"slope": (-10, 10)})
    >>> round(fit(model, key=0).parameters["slope"].value, 4)
    1.99
    """
    model, seed = as_model(model), seed_of(key)
    temper, curve = look_up("method", method, _METHODS), isinstance(model, Regression)
    if curve and method == "map":
        raise InputError("a regression has bounds and no prior, so method must be 'ml'")
    chart, free = chart_of(model), freed(model, volume=method == "ml")
    chains, population = count("chains", chains, least=2), population_for(free, population)
    options = {"temper": temper, "population": population}
    found = search(free, chart, chains, key=seed, polished=polish, **options)
    surface, optima = found.surface, modes(found)
    x, value = found.x[optima[0]], found.values[optima[0]]
    cloning = clone(found.islands, surface, x, value, found.rounding, curved=polish, seed=seed)

    # The population's mean is the Bayes estimate (29), which tends to the optimum (28).
    rivals = np.stack([x, cloning.more.mean])
    values = surface(rivals)
    x, gain = rivals[values.argmax()], values.max() - value
    names, slopes = chart.names(surface.like), chart.slopes(x, surface.like)
    status, message, directions = judge(found, cloning, x, gain, names)
    summary = model.summary(float(surface.parts(x[None])[2][0]))
    covariance = slopes @ cloning.covariance @ slopes.T if chart.needed else cloning.covariance
    covariance, freedom = covariance * summary.dispersion + 0.0, summary.freedom  # never -0
    if status != "ok" and at_edge(slopes):
        status, directions = "on_bound", []
        message = (
            "The best point lies on the edge of the support, where standard errors do not hold."
        )
    known = np.full(len(x), status == "ok")
    if not polish and status in ("irregular", "unidentifiable", "on_bound"):
        message += " An unfinished search can look the same: try it with the polish."
    if status == "unidentifiable":
        known = np.abs(np.log(cloning.ratios)) < math.log(REGULAR)
        optima = optima[:1]
    if status == "ok":
        several = about_modes(found, optima) if len(optima) > 1 else ""
        message = f"{several} {about_search(found, names)}".strip()

    position = chart.naturals(x, surface.like)
    known = ~(slopes[:, ~known] != 0).any(1) & known.any()
    entries = np.where(known, [flat(position), np.sqrt(np.diag(covariance))], np.nan)
    unit = surface.unit(value)
    return Fit(
        status=status,
        message=message,
        parameters={
            name: None
            if np.isnan(pair).all()
            else with_error(pair[0], pair[1], freedom or math.inf)
            for name, pair in by_name(shaped(entries, position)).items()
        },
        position=position,
        residual_sum_of_squares=summary.deviance,
        log_likelihood=summary.log_likelihood,
        degrees_of_freedom=freedom,
        names=entry_names(position),
        covariance=covariance if status == "ok" else None,
        modes=[
            {
                "position": chart.naturals(found.x[i], surface.like),
                "shortfall": float((found.values[0] - found.values[i]) * unit),
            }
            for i in optima
        ],
        unidentifiable=directions,
        polished=polish,
        evaluations=int(found.evaluations),
        history={
            "size": [moment["power"] / unit for moment in found.history],
            "quantiles": [moment["quantiles"] for moment in found.history],
        },
        curve=curve_of(model, position) if curve else None,
        model=model,
        settings={
            "model": describe(model),
            "method": method,
            "polish": polish,
            "seed": seed,
            "chains": chains,
            "population": population,
            "dtype": "float64",
        },
    )
