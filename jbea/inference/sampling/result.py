"""What sampling gives."""

from collections.abc import Collection, Mapping
from dataclasses import field
from typing import TYPE_CHECKING

import jax
import numpy as np

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.constants import switch
from jbea.core.draws import Key, seed_of
from jbea.core.tracing import public
from jbea.core.vectors import entry_names, flat
from jbea.engine.batching.once import probe
from jbea.inference.sampling.draws import mean_over
from jbea.inference.sampling.export import data_tree
from jbea.inference.sampling.predictive import at_rows, prior_draws, spaced
from jbea.inference.sampling.summaries import HEAVY
from jbea.inference.sampling.tails import Estimable, estimable_in
from jbea.interop.numpyro_model import NumPyroModel
from jbea.interop.numpyro_predictive import Request, predictions
from jbea.models.bayesian import with_priors
from jbea.models.model import Model
from jbea.results import UNSAVED, Estimate, InputError, Json, Result, Status, count, one_of, result
from jbea.results.aliases import Document, Function, PyTree

if TYPE_CHECKING:
    import xarray


@result
class Sample(Result):
    """A posterior. Monte Carlo errors come from the spread of independent chains or populations.

    Attributes:
        draws: Arrays that are shaped like the parameters, behind the axes (population, draw).
        parameters: The posterior mean of each, by name; None unless the status is `ok`. A
            parameter that has no mean is None too, and such an entry of an array is NaN.
        sd: The posterior standard deviation of each.
        quantiles: The quantiles of each, by default at 2.5%, 50% and 97.5%.
        log_evidence: ln of the integral of prior times likelihood; None with an improper prior,
            or if the populations disagree on it.
        moves: `"differences"` or `"gradients"`.
        evaluations: How often one row of data was evaluated at one point.
        generations: How many steps each population took.
        pairs: Up to 1,000 draws of up to six parameters, by name, for plots.
        curve: For a curve of one predictor, its rows with 95% bands, for plots.
    """

    question = "sample"

    draws: PyTree = field(metadata=UNSAVED)
    parameters: dict[str, Estimate | None] | None = None
    sd: Document | None = None
    quantiles: Document | None = None
    log_evidence: Estimate | None = None
    moves: str
    evaluations: int
    generations: int
    pairs: dict[str, np.ndarray] | None = None
    curve: Document | None = None
    model: Model = field(metadata=UNSAVED)
    priors: Mapping[str, object] | None = field(default=None, metadata=UNSAVED)
    strands: int = field(metadata=UNSAVED)

    def _require_ok(self, what: str) -> None:
        if self.status != Status.OK:
            raise InputError(f"a sample with status {self.status} supports no {what}")

    @public
    def expectation(self, function: Function) -> Estimate:
        """The posterior mean of `function(parameters)` (equations 4 and 5).

        It is refused if its draws have too heavy a tail. Such an entry of an array is NaN.
        """
        self._require_ok("expectation")
        with attributing_errors(f"the function `{name_of(function)}`"):
            values = np.asarray(_at_each_draw(as_pytree(function), self.draws), float)
        estimable = estimable_in(values.reshape(-1, values[0, 0].size))
        heavy = estimable.reshape(values.shape[2:]) == Estimable.NONE
        if heavy.all():
            raise InputError(f"no mean is given for `{name_of(function)}`. {HEAVY}")
        return mean_over(np.where(heavy, np.nan, values), self.strands)

    @public
    def predict(
        self,
        *args: PyTree,
        draws: int = 1000,
        noise: bool = True,
        prior: bool = False,
        key: Key = 0,
        redraw: Collection[str] = (),
        **kwargs: PyTree,
    ) -> PyTree:
        """Returns predictive draws, by default for the model's own data.

        For a curve or a `bea.Model` they are one array, with the axes (draw, row). For a NumPyro
        model they are a dict of its observed and deterministic sites, and of any latent site that
        is not taken from the posterior.

        Args:
            args: A NumPyro model's new arguments. For any other, new `rows`, as in `Fit.predict`.
            draws: How many of the posterior's draws to use, at most.
            noise: Whether to draw new responses, or to give their means. A `bea.Model` gives the
                values of its `predict`.
            prior: Whether the parameters come from the prior, in place of the posterior.
            redraw: Latent sites of a NumPyro model to draw from their prior, given the others, as
                for a new group.
            kwargs: A NumPyro model's new keyword arguments. For a curve, the `errors`, `weights` or
                `trials` of the new rows.
        """
        model, size, seed = self.model, count("draws", draws), seed_of(key)
        noise, chosen = switch("noise", noise), None
        if not switch("prior", prior):
            self._require_ok("prediction")
            chosen = spaced(self.draws, size)
            size = len(jax.tree.leaves(chosen)[0])
        if isinstance(model, NumPyroModel):
            arguments = (args, kwargs) if args or kwargs else None
            names = [redraw] if isinstance(redraw, str) else redraw
            return predictions(model, chosen, Request(size, seed, noise, arguments, names))
        if redraw or len(args) + ("rows" in kwargs) > 1:
            raise InputError("only a NumPyro model takes redraw, or more than one set of rows")
        rows = args[0] if args else kwargs.pop("rows", None)
        given = dict.fromkeys(("errors", "weights", "trials"))
        given |= {one_of("argument of predict", name, given): kwargs[name] for name in kwargs}
        if chosen is None:
            chosen = prior_draws(with_priors(model, self.priors), size, seed)
        return at_rows(model, chosen, rows, given, noise, seed)

    def columns(self) -> dict[str, list[Json]]:
        """Returns the draws, a row for each, with the number of its population.

        A saved result has no draws, and gives the posterior means in their place.
        """
        if self.draws is None:
            return super().columns()
        x, names = flat(self.draws, 2), entry_names(jax.tree.map(lambda a: a[0, 0], self.draws))
        columns = dict(zip(names, x.reshape(-1, len(names)).T.tolist(), strict=True))
        index = "population_" if "population" in names else "population"
        return {index: np.arange(len(x)).repeat(x.shape[1]).tolist()} | columns

    @public
    def to_arviz(self, *, draws: int | None = None, key: Key = 0) -> "xarray.DataTree":
        """Returns an `xarray.DataTree` for ArviZ, in which each population is a chain.

        It has the `posterior`, the pointwise `log_likelihood` and the `observed_data`. It has the
        `posterior_predictive`, the `prior` and the `prior_predictive` if the model can draw them.
        Its attribute `left_out` says why any group is missing.
        ArviZ 1 takes it as it is, and ArviZ 0.23 through `arviz.from_datatree`.

        Args:
            draws: How many of the draws to keep, at most. By default all are.
        """
        chosen, (chains, each) = self.draws, jax.tree.leaves(self.draws)[0].shape[:2]
        if draws is not None:
            kept = min(count("draws", draws, least=chains) // chains, each)
            chosen = jax.tree.map(lambda x: x[:, np.arange(kept) * each // kept], chosen)
        return data_tree(self.model, with_priors(self.model, self.priors), chosen, seed_of(key))


@probe
def _at_each_draw(function: Function, draws: PyTree) -> PyTree:
    return jax.vmap(jax.vmap(function))(draws)
