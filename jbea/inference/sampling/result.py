"""What sampling gives."""

from dataclasses import field
from typing import TYPE_CHECKING

import jax
import numpy as np

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.draws import Key, seed_of
from jbea.core.files import write_csv
from jbea.core.tracing import public
from jbea.core.vectors import by_name, entry_names, flat
from jbea.engine.batching.once import probe
from jbea.inference.curves import curves
from jbea.inference.sampling.draws import mean_over
from jbea.inference.sampling.predictive import responses, spaced
from jbea.models.model import Model, as_rows
from jbea.models.regression import Regression
from jbea.models.weights import weights_for
from jbea.results import UNSAVED, Estimate, InputError, Result, Status, count, result
from jbea.results.aliases import Document, Function, PyTree

if TYPE_CHECKING:
    from pathlib import Path

    import xarray


@result
class Sample(Result):
    """A posterior. Monte Carlo errors come from the spread of independent populations.

    Attributes:
        draws: Arrays that are shaped like the parameters, behind the axes (population, draw).
        parameters: The posterior mean of each, by name; None unless the status is `ok`.
        sd: The posterior standard deviation of each.
        quantiles: The quantiles of each, by default at 2.5%, 50% and 97.5%.
        log_evidence: ln of the integral of prior times likelihood; None with an improper prior,
            or if the populations disagree on it.
        moves: `"differences"` or `"gradients"`.
        evaluations: How often one row of data was evaluated at one point.
        generations: How many the slowest population needed.
        pairs: Up to 1,000 draws of up to six parameters, by name, for plots.
        curve: For a curve of one predictor, its rows with 95% bands, for plots.
    """

    question = "sample"

    draws: PyTree = field(metadata=UNSAVED)
    parameters: dict[str, Estimate] | None = None
    sd: Document | None = None
    quantiles: Document | None = None
    log_evidence: Estimate | None = None
    moves: str
    evaluations: int
    generations: int
    pairs: dict[str, np.ndarray] | None = None
    curve: Document | None = None
    model: Model = field(metadata=UNSAVED)
    strands: int = field(metadata=UNSAVED)

    def _require_ok(self, what: str) -> None:
        if self.status != Status.OK:
            raise InputError(f"a sample with status {self.status} supports no {what}")

    @public
    def expectation(self, function: Function) -> Estimate:
        """The posterior mean of `function(parameters)` (equations 4 and 5)."""
        self._require_ok("expectation")
        with attributing_errors(f"the function `{name_of(function)}`"):
            values = np.asarray(_at_each_draw(as_pytree(function), self.draws), float)
        return mean_over(values, self.strands)

    @public
    def predict(
        self,
        rows: PyTree = None,
        *,
        draws: int = 1000,
        noise: bool = True,
        key: Key = 0,
        errors: PyTree = None,
        weights: PyTree = None,
        trials: PyTree = None,
    ) -> np.ndarray:
        """Returns predictive draws, with the axes (draw, row).

        Args:
            rows: New rows, by default the model's own. They are as in `Fit.predict`, and so are
                `errors`, `weights` and `trials`.
            draws: How many of the posterior's draws to use, at most.
            noise: For a curve, whether to draw new responses about it. A `bea.Model` gives the
                values of its `predict`.
        """
        self._require_ok("prediction")
        model, chosen = self.model, spaced(self.draws, count("draws", draws))
        if not isinstance(model, Regression):
            if model.predict is None:
                raise InputError("the model has no predict function")
            return curves(model.predict, chosen, model.data if rows is None else as_rows(rows))
        x = model.data["x"] if rows is None else model.predictors(rows)
        size = model.rows if rows is None else len(jax.tree.leaves(x)[0])
        given, weight = {"errors": errors, "weights": weights, "trials": trials}, model.weights
        if noise and (rows is not None or any(each is not None for each in given.values())):
            weight = weights_for(model, size, **given)
        random = np.random.default_rng(seed_of(key))
        means, noisy = responses(model, chosen, x, size, weight, random)
        return noisy if noise else means

    def to_csv(self, path: "str | Path") -> None:
        """Writes the draws, a row for each, with the number of its population."""
        x, names = flat(self.draws, 2), entry_names(jax.tree.map(lambda a: a[0, 0], self.draws))
        columns = dict(zip(names, x.reshape(-1, len(names)).T.tolist(), strict=True))
        index = "population_" if "population" in names else "population"
        write_csv({index: np.arange(len(x)).repeat(x.shape[1]).tolist()} | columns, path)

    def to_arviz(self) -> "xarray.DataTree":
        """An `xarray.DataTree` with a `posterior` group; each population is a chain.

        ArviZ 1 takes it as it is, and ArviZ 0.23 through `arviz.from_datatree`.
        """
        import xarray

        variables = {
            name: (["chain", "draw", *(f"{name}_dim_{i}" for i in range(x.ndim - 2))], x)
            for name, x in by_name(self.draws).items()
        }
        chains, draws = jax.tree.leaves(self.draws)[0].shape[:2]
        coordinates = {"chain": np.arange(chains), "draw": np.arange(draws)}
        posterior = xarray.Dataset(variables, coordinates, {"inference_library": "jbea"})
        return xarray.DataTree.from_dict({"posterior": posterior})


@probe
def _at_each_draw(function: Function, draws: PyTree) -> PyTree:
    return jax.vmap(jax.vmap(function))(draws)
