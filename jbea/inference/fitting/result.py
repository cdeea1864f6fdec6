"""What a fit gives."""

from dataclasses import field

import jax
import numpy as np

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.probing import as_pytree
from jbea.core.precision import cast, working_in
from jbea.core.tracing import public
from jbea.engine.batching.once import probe
from jbea.inference.fitting.bands import (
    Uncertainty,
    absolute_weight,
    confidence,
    linearized,
    prediction,
)
from jbea.inference.fitting.profile import Interval, Profiler
from jbea.models.families import NormalErrors
from jbea.models.model import Model, as_rows
from jbea.models.regression import Regression
from jbea.models.weights import weights_for
from jbea.results import UNSAVED, Estimate, InputError, Result, one_of, result
from jbea.results.aliases import Document, Function, PyTree
from jbea.results.result import plain


@result
class Fit(Result):
    """The best parameters, and how well the data determine them.

    Attributes:
        parameters: An `Estimate` for each, by name. It is None where the run supports none.
        position: The best point found, whatever the status.
        residual_sum_of_squares: The weighted sum there, for a regression with normal errors.
        deviance: What takes its place for counts.
        chi_square: The test statistic for errors of a known size, or Pearson's for counts.
        p_value: The chance of a larger one. It is None if the counts are too few for its law.
        log_likelihood: Its value at the best point. For a regression, the size of the errors is
            at its maximum likelihood too.
        aic, bic: The information criteria of a maximum likelihood. An estimated size of the errors
            counts as a parameter.
        degrees_of_freedom: n - p for a regression. If it estimates the size of the errors, its
            intervals are Student's.
        names: What the rows and columns of `covariance` and `correlation` stand for.
        covariance: That of the estimates, which is the inverse information.
        modes: Each distinct optimum within 1.92 of the best log likelihood, with its `position`
            and its `shortfall`. The first is the one in `parameters`.
        unidentifiable: Directions, by name, that the data do not determine.
        searched: The range that was searched for each parameter that lacks a bound.
        polished: Whether Newton steps refined the points found.
        route: `"descents"` or `"populations"`: how the optimum was found.
        cloned: Whether the covariance is that of the cloned populations, and so is good to a few
            percent. If not, it is from the curvature.
        evaluations: How often the search evaluated one row of data at one point.
        history: The 5%, 50% and 95% quantiles of each parameter in the populations, against the
            data `size`. None if `route` is `descents`, where no population ran.
        curve: For a regression, up to 2,000 rows with their fitted values and bands, for plots.
    """

    question = "fit"

    parameters: dict[str, Estimate | None]
    position: PyTree
    residual_sum_of_squares: float | None
    deviance: float | None
    chi_square: float | None
    p_value: float | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    degrees_of_freedom: int | None
    names: list[str]
    covariance: np.ndarray | None
    correlation: np.ndarray | None
    modes: list[Document]
    unidentifiable: list[dict[str, float]]
    searched: dict[str, Interval]
    polished: bool
    route: str
    cloned: bool
    evaluations: int
    history: Document | None
    curve: Document | None
    model: Model = field(metadata=UNSAVED)
    uncertainty: Uncertainty | None = field(metadata=UNSAVED)
    profiler: Profiler | None = field(metadata=UNSAVED)

    @property
    def profile(self) -> dict[str, Interval] | None:
        """The 95% profile-likelihood interval of each parameter, found when it is first read.

        An end that the data leave open is the bound, or infinite. Without a settled optimum there
        are no intervals, and this is None.
        """
        return self.profiler.profiles.intervals if self.profiler else None

    def to_dict(self) -> Document:
        profile = plain(self.profile) if self.settings["profile"] else None
        return super().to_dict() | {"profile": profile}

    @public
    def predict(
        self,
        rows: PyTree,
        function: Function | None = None,
        *,
        band: str | None = None,
        errors: PyTree = None,
        weights: PyTree = None,
        trials: PyTree = None,
    ) -> PyTree:
        """Returns `function(position, row)` for each row, by default the model's own (equation 3).

        Args:
            rows: New rows in the form of the model's. A formula takes a table, or the values of its
                one predictor.
            band: None for an array. With `"confidence"`, an `Estimate` whose interval holds the
                true curve at a row in 95% of data sets; with `"prediction"`, a new response.
            errors: Those of the new responses, which a prediction band needs if the model had
                errors. The same holds for `weights` and `trials`.
        """
        curve = self.model if isinstance(self.model, Regression) and function is None else None
        if (function := self.model.predict if function is None else function) is None:
            raise InputError("the model has no predict function: pass one as `function`")
        rows = curve.predictors(rows) if curve else as_rows(rows)
        with working_in("float64"), attributing_errors("predict"):
            position, rows = cast((self.position, rows), "float64")
            if band is None:
                return np.asarray(_at_each_row(as_pytree(function), position, rows))
            one_of("band", band, ("confidence", "prediction"))
            if not (uncertainty := self.uncertainty):
                raise InputError(f"a fit with status {self.status} supports no band")
            size = len(jax.tree.leaves(rows)[0])
            mean, stderr = linearized(as_pytree(function), position, rows, size, uncertainty.root)
        family = curve.response.family if curve else NormalErrors()
        if band == "confidence":
            return confidence(family, mean, stderr, uncertainty.freedom)
        if not curve:
            raise InputError("a prediction band needs a regression's own curve, for its errors")
        if uncertainty.overdispersed:
            raise InputError(
                f"the counts scatter more than {family.name} counts do, so that family gives no "
                "band for a new one: use band='confidence'"
            )
        weight = weights_for(curve, size, errors=errors, weights=weights, trials=trials)
        weight = absolute_weight(curve, position, weight, uncertainty.dispersion)
        return prediction(family, mean, stderr, weight, uncertainty.freedom)


@probe
def _at_each_row(function: Function, position: PyTree, rows: PyTree) -> PyTree:
    return jax.vmap(function, (None, 0))(position, rows)
