"""`jbea.sample`: posterior draws, expectations and the evidence."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jbea.bea._model import Model, as_model
from jbea.bea._regression import Regression
from jbea.engine.draws import seed_of
from jbea.engine.functions import blame
from jbea.engine.precision import working_in
from jbea.engine.progress import showing
from jbea.engine.pytree import PyTree, describe, name_of
from jbea.engine.resumable import resumable
from jbea.engine.vectors import by_name, entry_names
from jbea.results.errors import InputError, count
from jbea.results.estimate import Estimate, mean_of
from jbea.results.result import UNSAVED, Result
from jbea.solve.evidence import bridged, pooled
from jbea.solve.islands import MOST_GENERATIONS, Islands, population_for


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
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
    sd: dict[str, Any] | None = None
    quantiles: dict[str, Any] | None = None
    log_evidence: Estimate | None = None
    evaluations: int
    generations: int

    def expectation(self, function: Callable[[PyTree], Any]) -> Estimate:
        """The posterior mean of `function(parameters)` (equations 4 and 5)."""
        if self.status != "ok":
            raise InputError(f"a sample with status {self.status} supports no expectation")
        with working_in("float64"), blame(f"the function `{name_of(function)}`"):
            values = np.asarray(jax.vmap(jax.vmap(function))(self.draws), float)
        return mean_of(values.mean(1))

    def to_arviz(self) -> Any:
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


@resumable
def sample(
    model: Model,
    *,
    key: Any,
    chains: int = 8,
    population: int | None = None,
    power: float = 1.0,
    grow: bool = True,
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

    >>> from jbea import bea
    >>> model = bea.Model(bea.normal(0, 1), [1.0, 2.0, 3.0], lambda m, y: -((y - m) ** 2) / 2)
    >>> round(sample(model, key=0).parameters["x"].value, 1)
    1.5
    """
    if isinstance(as_model(model), Regression):
        raise InputError("a regression has no prior for its errors' size: write it as a bea.Model")
    chains = count("chains", chains, least=4)
    population = 2 * population_for(model, None) if population is None else population
    with showing(progress):
        islands = Islands(model, chains, key=key, population=population, power=power, grow=grow)
        generations = sum(1 for _ in islands.evolve(rest=True))

    state = islands.state
    random = np.random.default_rng(seed_of(key))
    order = random.permutation(population)  # copies lie side by side
    draws = jax.tree.map(lambda x: x[:, order], state.population)
    known: dict[str, Any] = {
        "draws": draws,
        "evaluations": int(state.evaluations.sum()),
        "generations": generations,
        "settings": {
            "model": describe(model),
            "seed": seed_of(key),
            "chains": chains,
            "population": population,
            "power": power,
            "grow": grow,
            "dtype": "float64",
        },
    }
    doubt, evidence, remarks = _doubt(islands), None, []
    if not doubt and model.prior.proper:
        final = bridged(islands, power, random)
        evidence = pooled(state.log_evidence, final)
        # The selection weights are unbiased, so they exceed the truth by 8 once in 3,000 runs.
        if state.log_evidence.max() > final.max() + 8 > -np.inf:
            doubt = "The populations have lost mass that they had found earlier."
        elif evidence is None:
            remarks.append("The populations disagree on the evidence, so none is given.")
    if doubt:
        advice = "Raise population, or give the prior or `initial` a scale nearer the posterior's."
        return Sample(status="unconverged", message=f"{doubt} {advice}", **known)
    if islands.invalid:
        remarks.append(f"The likelihood was NaN, and counts as 0, at {islands.invalid:,} points.")
    named = by_name(draws)
    return Sample(
        message=" ".join(remarks),
        parameters={name: mean_of(x.mean(1)) for name, x in named.items()},
        sd={name: x.std((0, 1)) for name, x in named.items()},
        quantiles={name: np.quantile(x, (0.025, 0.5, 0.975), (0, 1)) for name, x in named.items()},
        log_evidence=evidence,
        **known,
    )


def _doubt(islands: Islands) -> str:
    if not islands.arrived(0).all():
        return f"Not all populations had taken in the data after {MOST_GENERATIONS} generations."
    x = islands.x
    if (x.std(1) == 0).any():
        return "A population has collapsed to one point."
    disagreement = x.mean(1).std(0, ddof=1) / x.std((0, 1))
    if disagreement.max() > 0.25:
        like = jax.tree.map(lambda leaf: leaf[0], islands.state.position)
        name = entry_names(like)[disagreement.argmax()]
        return f"The populations' means of {name} differ by {disagreement.max():.2g} posterior sd."
    return ""
