"""`jbea.sample`: posterior draws, expectations and the evidence."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from jbea.core import limits
from jbea.core.adapters.naming import describe
from jbea.core.constants import PROBABILITY, Numbers, constant
from jbea.core.draws import Key, seed_of
from jbea.core.vectors import by_name
from jbea.engine.questions import question
from jbea.inference.islands import dimension
from jbea.inference.sampling.differences import by_differences
from jbea.inference.sampling.draws import PosteriorDraws, SampleOptions, mean_over
from jbea.inference.sampling.gradient_smc import NoGradientError
from jbea.inference.sampling.gradients import by_gradients
from jbea.inference.sampling.predictive import curve_of, pairs_of
from jbea.inference.sampling.result import Sample
from jbea.models.bayesian import with_priors
from jbea.models.model import Model, as_model
from jbea.models.regression import Regression
from jbea.models.supports import Chart, chart_of, freed
from jbea.results import Status, count, one_of

_FEW = 20  # parameters, up to which differences take seconds, and weigh modes and edges better
_FEASIBLE = 48  # and up to which they take minutes, and so stand in if gradients fail


@question("sample", passes=1, moves="differences")
def sample(
    model: Model,
    *,
    key: Key,
    priors: Mapping[str, object] | None = None,
    quantiles: Numbers = (0.025, 0.5, 0.975),
    chains: int = 8,
    population: int | None = None,
    power: float = 1.0,
    grow: bool = True,
    passes: int = 2,
    moves: str = "auto",
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Sample:
    """Samples a posterior by the canonical BEA as a sequential Monte Carlo sampler, in float64.

    Args:
        model: A `bea.Model`, or one from `bea.regression` or `formula_model`.
        key: A JAX key or an integer.
        priors: The priors of a regression or a formula, by name. A parameter without one is uniform
            between its bounds. An unknown size of the errors is the parameter `sigma`, by default
            uniform in its logarithm.
        quantiles: The levels to give.
        chains: The number of independent populations.
        population: The individuals in each, and so its draws. By default it is 1,024, or 128 for
            each parameter. With gradients it is 32, each of which gives 32 draws.
        power: The power of the likelihood, which is the number of copies of the data.
        grow: False anneals on all rows from the start, in place of adding rows. Gradient moves
            always do that.
        passes: The factor on the moves after which a population has forgotten its start.
        moves: `"differences"` between individuals, or `"gradients"`. By default the second for a
            differentiable model of over 20 parameters.

    >>> from jbea import bea
    >>> model = bea.Model(bea.normal(0, 1), [1.0, 2.0, 3.0], lambda m, y: -((y - m) ** 2) / 2)
    >>> round(sample(model, key=0).parameters["x"].value, 1)
    1.5
    """
    full = with_priors(as_model(model), priors)
    levels = np.ravel(constant("quantiles", quantiles, PROBABILITY, array=True))
    one_of("moves", moves, ("auto", "differences", "gradients"))
    chains, passes = count("chains", chains, least=4), count("passes", passes, most=limits.PASSES)
    options = SampleOptions(chains, population, constant("power", power), grow, passes)
    chart, seed = chart_of(full), seed_of(key)
    found = _draw(freed(full, volume=True), chart, options, moves, key)
    settings = {
        "model": describe(model) | describe(full),
        "seed": seed,
        **options._replace(population=found.population)._asdict(),
        "moves": found.moves,
        "quantiles": levels.tolist(),
        "draws": found.x.shape[1],
        "dtype": "float64",
    }
    draws = chart.naturals(found.x, found.like)
    result = Sample(
        draws=draws,
        moves=found.moves,
        evaluations=int(found.evaluations),
        generations=found.generations,
        model=model,
        strands=found.strands,
        settings=settings | model.source.settings,
    )
    if found.fault:
        return replace(result, status=found.fault.status, message=found.fault.message)
    named, random = by_name(draws), np.random.default_rng(seed)
    return replace(
        result,
        message=" ".join(filter(None, (*found.remarks, model.source.remarks))),
        parameters={name: mean_over(x, found.strands) for name, x in named.items()},
        sd={name: x.std((0, 1)) for name, x in named.items()},
        quantiles={name: np.quantile(x, levels, (0, 1)) for name, x in named.items()},
        log_evidence=found.evidence,
        pairs=pairs_of(draws),
        curve=curve_of(model, draws, random) if isinstance(model, Regression) else None,
    )


def _draw(
    model: Model, chart: Chart, options: SampleOptions, moves: str, key: Key
) -> PosteriorDraws:
    """With `auto`, a model of many parameters tries gradients, and falls back on differences."""
    dim = dimension(model)
    if moves == "gradients":
        return by_gradients(model, chart, options, key)
    if moves == "differences" or dim <= _FEW:
        return by_differences(model, chart, options, key)
    try:
        found = by_gradients(model, chart, options, key)
    except NoGradientError:
        remark = "JAX cannot differentiate the model, so it was sampled by differences."
    else:
        too_few = options.population is not None and options.population < 2 * dim + 4
        unsettled = found.fault and found.fault.status != Status.IMPRECISE
        if not unsettled or dim > _FEASIBLE or too_few:
            return found
        remark = "Gradient moves did not settle, so it was sampled by differences."
    found = by_differences(model, chart, options, key)
    return found._replace(remarks=(remark, *found.remarks))
