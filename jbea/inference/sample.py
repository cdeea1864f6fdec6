"""`jbea.sample`: posterior draws, expectations and the evidence."""

from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np

from jbea.core.border.functions import blame
from jbea.core.border.naming import describe, name_of
from jbea.core.draws import Key, seed_of
from jbea.core.precision import working_in
from jbea.core.vectors import by_name
from jbea.engine.checkpoint.resumable import resumable
from jbea.inference.bridge_sampling import bridged, pooled
from jbea.inference.edges import crowding
from jbea.inference.islands import MOST_GENERATIONS, Islands, population_for
from jbea.inference.pooling import mean_over
from jbea.inference.relaxation import relax
from jbea.models.model import Model, as_model
from jbea.models.regression import Regression
from jbea.models.supports import chart_of, freed
from jbea.results import UNSAVED, Estimate, InputError, Result, count, result
from jbea.results.aliases import Document, Function, PyTree

if TYPE_CHECKING:
    import xarray

_LOST = 8  # unbiased selection weights exceed the true log evidence by this once in 3,000 runs


@result
class Sample(Result):
    """A posterior. Monte Carlo errors come from the spread of independent populations.

    Attributes:
        draws: Shaped like the parameters, behind the axes (population, draw).
        parameters: The posterior mean of each, by name; None unless the status is `ok`.
        sd: The posterior standard deviation of each.
        quantiles: The 2.5%, 50% and 97.5% quantiles of each.
        log_evidence: ln of the integral of prior times likelihood; None with an improper prior,
            or if the populations disagree on it.
        evaluations: Of one row for one individual.
        generations: That the slowest population needed.
    """

    question = "sample"

    draws: PyTree = field(metadata=UNSAVED)
    parameters: dict[str, Estimate] | None = None
    sd: Document | None = None
    quantiles: Document | None = None
    log_evidence: Estimate | None = None
    evaluations: int
    generations: int

    def expectation(self, function: Function) -> Estimate:
        """The posterior mean of `function(parameters)` (equations 4 and 5)."""
        if self.status != "ok":
            raise InputError(f"a sample with status {self.status} supports no expectation")
        with working_in("float64"), blame(f"the function `{name_of(function)}`"):
            values = np.asarray(jax.vmap(jax.vmap(function))(self.draws), float)
        return mean_over(values)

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


@resumable("sample", passes=1)
def sample(
    model: Model,
    *,
    key: Key,
    chains: int = 8,
    population: int | None = None,
    power: float = 1.0,
    grow: bool = True,
    passes: int = 2,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Sample:
    """Samples a posterior by the canonical BEA as a sequential Monte Carlo sampler, in float64.

    Args:
        model: A `bea.Model`.
        key: A JAX key or an integer.
        chains: Independent populations.
        population: Individuals in each, and so draws; by default 1,024, or 128 for each parameter.
        power: Of the likelihood: the number of copies of the data.
        grow: False anneals on all rows from the start, in place of adding rows.
        passes: The factor on the moves after which a population has forgotten its start.

    >>> from jbea import bea
    >>> model = bea.Model(bea.normal(0, 1), [1.0, 2.0, 3.0], lambda m, y: -((y - m) ** 2) / 2)
    >>> round(sample(model, key=0).parameters["x"].value, 1)
    1.5
    """
    if isinstance(as_model(model), Regression):
        raise InputError("a regression has no prior for its errors' size: write it as a bea.Model")
    chains = count("chains", chains, least=4)
    chart, free = chart_of(model), freed(model, volume=True)
    population = 2 * population_for(free, None) if population is None else population
    options = {"population": population, "power": power, "grow": grow, "passes": passes}
    islands = Islands(free, chains, key=key, **options)
    generations = sum(1 for _ in islands.evolve(rest=True))
    further = 0
    doubt = f"Not all populations had taken in the data after {MOST_GENERATIONS} generations."
    if not (crowded := crowding(islands, chart)) and islands.arrived(0).all():
        further, doubt = relax(islands, chart.names(islands.like))

    state = islands.state
    random = np.random.default_rng(seed_of(key))
    order = random.permutation(population)  # copies lie side by side
    draws = chart.naturals(islands.x[:, order], islands.like)
    known: Document = {
        "draws": draws,
        "evaluations": int(state.evaluations.sum()),
        "generations": generations + further,
        "settings": {
            "model": describe(model),
            "seed": seed_of(key),
            "chains": chains,
            **options,
            "dtype": "float64",
        },
    }
    if crowded:
        return Sample(status="imprecise", message=crowded, **known)
    evidence, remarks = None, []
    if not doubt and model.prior.proper:
        final = bridged(islands, power, random)
        evidence, remark = pooled(final, state.log_evidence if further == 1 else None)
        if state.log_evidence.max() > final.logs.max() + _LOST > -np.inf:
            doubt = "The populations have lost mass that they had found earlier."
        remarks += [remark] * bool(remark)
    if doubt:
        advice = (
            "Raise population or passes, or give the prior or `initial` a scale nearer the "
            "posterior's."
        )
        return Sample(status="unconverged", message=f"{doubt} {advice}", **known)
    if islands.invalid:
        remarks.append(f"The likelihood was NaN, and counts as 0, at {islands.invalid:,} points.")
    named = by_name(draws)
    return Sample(
        message=" ".join(remarks),
        parameters={name: mean_over(x) for name, x in named.items()},
        sd={name: x.std((0, 1)) for name, x in named.items()},
        quantiles={name: np.quantile(x, (0.025, 0.5, 0.975), (0, 1)) for name, x in named.items()},
        log_evidence=evidence,
        **known,
    )
