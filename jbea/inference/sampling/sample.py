"""`jbea.sample`: posterior draws, expectations and the evidence."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from jbea.core import limits
from jbea.core.adapters.naming import describe
from jbea.core.constants import PROBABILITY, Numbers, constant
from jbea.core.draws import Key, seed_of
from jbea.core.streams import Stream, stream
from jbea.core.vectors import by_name
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.backend import one_blas_thread
from jbea.engine.questions import question
from jbea.engine.starts import Starts
from jbea.inference.islands import dimension, population_for
from jbea.inference.sampling.draws import PosteriorDraws, SampleOptions
from jbea.inference.sampling.gradients import ByGradients
from jbea.inference.sampling.origin import flat_posterior, free_starts, origin_of
from jbea.inference.sampling.predictive import curve_of, pairs_of
from jbea.inference.sampling.result import Sample
from jbea.inference.sampling.run import Run
from jbea.inference.sampling.summaries import summaries_of
from jbea.models.bayesian import with_priors
from jbea.models.model import Model, as_model
from jbea.models.regression import Regression
from jbea.models.supports import Chart, chart_of, freed
from jbea.results import InputError, PyTree, count, one_of
from jbea.smc.posterior import BLOCK

_FEASIBLE = 48  # parameters, up to which differences take minutes, and stand in if gradients fail
_POPULATION = 32  # individuals that follow the gradient


@question("sample", passes=1, moves="differences")
def sample(
    model: Model,
    *,
    key: Key,
    priors: Mapping[str, object] | None = None,
    starts: PyTree = None,
    quantiles: Numbers = (0.025, 0.5, 0.975),
    chains: int = 8,
    population: int | None = None,
    power: float = 1.0,
    grow: bool = True,
    passes: int = 2,
    moves: str = "auto",
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Sample:
    """Samples a posterior by sequential Monte Carlo, with a search for its modes, in float64.

    Args:
        model: A `bea.Model`, or one from `bea.regression` or `formula_model`.
        key: A JAX key or an integer.
        priors: The priors of a regression or a formula, by name. A parameter without one is uniform
            between its bounds. An unknown size of the errors is the parameter `sigma`, by default
            uniform in its logarithm.
        starts: Parameters that may lie near modes, from which jbea searches too: a list of them,
            arrays with a first axis over them, or a function of a key.
        quantiles: The levels to give.
        chains: The number of independent populations.
        population: The individuals in each, and so its draws. By default there are 32, each of
            which gives 32 to 128 draws. For differences there are 1,024, or 128 for each parameter.
        power: The power of the likelihood, which is the number of copies of the data.
        grow: False anneals on all rows from the start, in place of adding rows.
        passes: The factor on the number of moves.
        moves: `"gradients"`, or `"differences"` between individuals. By default the second serve
            only where the first do not exist, or do not settle.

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
    free = freed(full, volume=True)
    points = free_starts(starts, full, chart, stream(key, Stream.FAR_STARTS))
    with one_blas_thread():
        found = _draw(free, chart, options, moves, points, key)
    settings = {
        "model": describe(model) | describe(full),
        "seed": seed,
        **options._replace(population=found.population)._asdict(),
        "moves": found.moves,
        "quantiles": levels.tolist(),
        "draws": jax.tree.leaves(found.draws)[0].shape[1],
        "dtype": "float64",
    } | ({} if starts is None else {"starts": describe(starts)})
    draws = found.draws
    result = Sample(
        draws=draws,
        moves=found.moves,
        evaluations=int(found.evaluations),
        generations=found.generations,
        model=model,
        priors=priors,
        strands=found.strands,
        settings=settings | model.source.settings,
    )
    if found.fault:
        return replace(result, status=found.fault.status, message=found.fault.message)
    named, random = by_name(draws), np.random.default_rng(seed)
    means, sds, remark = summaries_of(found)
    with np.errstate(invalid="ignore"):
        at_levels = {name: np.quantile(1.0 * x, levels, (0, 1)) for name, x in named.items()}
    return replace(
        result,
        message=" ".join(filter(None, (*found.remarks, remark, model.source.remarks))),
        parameters=means,
        sd=sds,
        quantiles=at_levels,
        log_evidence=found.evidence,
        pairs=pairs_of(draws),
        curve=curve_of(model, draws, random) if isinstance(model, Regression) else None,
    )


def _draw(
    model: Model, chart: Chart, options: SampleOptions, moves: str, starts: np.ndarray, key: Key
) -> PosteriorDraws:
    """With `auto`, it tries gradients, and falls back on differences."""
    dim, given, remark = dimension(model), options.population, ""
    if model.rows > BLOCK:
        model = model.shuffled(stream(key, Stream.ISLANDS))

    def run(size: int, *, unbounded: bool) -> Run:
        posterior, bounds = flat_posterior(model, options.power, unbounded=unbounded)
        if unbounded:
            kernel = ByGradients(posterior, np.ones(dim), options.passes).kernel()
            compile_ahead(
                kernel, Starts(np.zeros((size, dim)), None, None, 1), dtype="float64", traced=True
            )
        first = stream(key, Stream.PRELIMINARY)
        origin = origin_of(posterior, bounds, options.chains * size, first, unbounded=unbounded)
        return Run(origin, chart, options, starts, key)

    if given is not None:
        count("population", given, 2, limits.INDIVIDUALS)
    fits_differences = given is None or (given >= 2 * dim + 4 and given % 2 == 0)
    if moves != "differences":
        size = _POPULATION if given is None else count("population", given, 6)
        if (attempt := run(size, unbounded=True)).origin.has_gradient:
            found = attempt.by_gradients(size)
            if attempt.compression and (found.unsettled or not found.fault):
                origin = attempt.origin.compressed(attempt.compression)
                again = Run(origin, chart, options, starts, key).by_gradients(size)
                found = found if again.unsettled and not found.fault else again
            if (
                not found.unsettled
                or moves == "gradients"
                or dim > _FEASIBLE
                or not fits_differences
            ):
                return found
            remark = "Gradient moves did not settle, so it was sampled by differences."
        elif moves == "gradients":
            raise InputError("JAX gives the model no finite gradient: use moves='differences'")
        else:
            remark = "JAX cannot differentiate the model, so it was sampled by differences."
    if not fits_differences:
        raise InputError(f"for differences, population must be even, and at least {2 * dim + 4}")
    size = given or 2 * population_for(model, None)
    found = run(size, unbounded=False).by_differences(size)
    return found._replace(remarks=(remark, *found.remarks))
