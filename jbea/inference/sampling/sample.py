"""`jbea.sample`: posterior draws, expectations and the evidence."""

from collections.abc import Mapping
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
from jbea.inference.sampling.draws import Asked, Drawn, mean_over
from jbea.inference.sampling.gradient_smc import NoGradientError
from jbea.inference.sampling.gradients import by_gradients
from jbea.inference.sampling.predictive import curve_of, pairs_of
from jbea.inference.sampling.result import Sample
from jbea.models.bayesian import with_priors
from jbea.models.model import Model, as_model
from jbea.models.regression import Regression
from jbea.models.supports import Chart, chart_of, freed
from jbea.results import Document, Status, count, one_of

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
        priors: For those two, by name. A parameter without one is uniform between its bounds. An
            unknown size of the errors is the parameter `sigma`, by default even in its logarithm.
        quantiles: The levels to give.
        chains: Independent populations.
        population: Individuals in each, and so draws. By default 1,024, or 128 for each parameter;
            with gradients, 32 that each give 32 draws.
        power: Of the likelihood: the number of copies of the data.
        grow: False anneals on all rows from the start, in place of adding rows. So do gradients.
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
    asked, chart = Asked(chains, population, constant("power", power), grow, passes), chart_of(full)
    drawn = _drawn(freed(full, volume=True), chart, asked, moves, key)
    draws, seed = chart.naturals(drawn.x, drawn.like), seed_of(key)
    settings = {"model": describe(model) | describe(full), "seed": seed, **asked._asdict()}
    settings |= {"population": drawn.population, "moves": drawn.moves, "quantiles": levels.tolist()}
    known: Document = {
        "draws": draws,
        "moves": drawn.moves,
        "evaluations": int(drawn.evaluations),
        "generations": drawn.generations,
        "model": model,
        "strands": drawn.strands,
        "settings": settings
        | {"draws": drawn.x.shape[1], "dtype": "float64"}
        | model.source.settings,
    }
    if drawn.fault:
        return Sample(status=drawn.fault.status, message=drawn.fault.message, **known)
    named, random = by_name(draws), np.random.default_rng(seed)
    return Sample(
        message=" ".join(filter(None, (*drawn.remarks, model.source.remarks))),
        parameters={name: mean_over(x, drawn.strands) for name, x in named.items()},
        sd={name: x.std((0, 1)) for name, x in named.items()},
        quantiles={name: np.quantile(x, levels, (0, 1)) for name, x in named.items()},
        log_evidence=drawn.evidence,
        pairs=pairs_of(draws),
        curve=curve_of(model, draws, random) if isinstance(model, Regression) else None,
        **known,
    )


def _drawn(model: Model, chart: Chart, asked: Asked, moves: str, key: Key) -> Drawn:
    if moves == "gradients":
        return by_gradients(model, chart, asked, key)
    remark, dim = "", dimension(model)
    if moves == "auto" and dim > _FEW:
        try:
            drawn = by_gradients(model, chart, asked, key)
        except NoGradientError:
            remark = "JAX cannot differentiate the model, so it was sampled by differences."
        else:
            too_few = asked.population is not None and asked.population < 2 * dim + 4
            if (
                not drawn.fault
                or drawn.fault.status == Status.IMPRECISE
                or dim > _FEASIBLE
                or too_few
            ):
                return drawn
            remark = "Gradient moves did not settle, so it was sampled by differences."
    drawn = by_differences(model, chart, asked, key)
    return drawn._replace(remarks=(remark, *drawn.remarks))
