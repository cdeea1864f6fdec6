"""Sampling by large populations, whose moves are their own differences and need no gradient.

Populations that lag behind their target all lag the same way, so their spread cannot show it.
Each individual is compared with what it was, which shows a drift even where the moves are slow.
"""

from typing import NamedTuple

import numpy as np

from jbea.core.draws import Key, seed_of
from jbea.inference.islands import MOST_GENERATIONS, Islands, population_for
from jbea.inference.sampling.bridge_sampling import bridge_sampling, pooled
from jbea.inference.sampling.draws import PosteriorDraws, SampleOptions, about_nan, check_edges
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.supports import Chart
from jbea.numerics.convergence import alarm_level, standings
from jbea.results import Fault, Status

_STRETCHES = (1, 1, 2, 4, 8, 16)  # generations: each doubles those at the final target
_DRIFT = 3  # standard errors. A false alarm costs only another stretch
_APART = 0.25  # posterior sd between populations' means: each is then worth 16 draws

_LOST = 8  # unbiased selection weights exceed the true log evidence by this once in 3,000 runs
_ADVICE = (
    "Raise population or passes, or give the prior or `initial` a scale nearer the posterior's."
)


class Relaxation(NamedTuple):
    generations: int
    failure: str  # empty if the last stretch changed nothing


def relax(islands: Islands, names: list[str]) -> Relaxation:
    """Moves the populations until they agree and no longer drift. `names` name the coordinates."""
    generations, after = 0, _columns(islands)
    for stretch in _STRETCHES:
        for _ in range(stretch):
            islands.generation("moving at the final target")
        generations, before, after = generations + stretch, after, _columns(islands)
        name = drifting(before, after, [*names, "the log likelihood"])
        failure = disagreement(islands.x, names) or (
            name
            and f"After {generations} generations at the final target, further moves still "
            f"changed the law of {name}."
        )
        if not failure:
            break
    return Relaxation(generations, failure)


def _columns(islands: Islands) -> np.ndarray:
    both = np.concatenate([islands.x, islands.log_likelihood[..., None]], -1)
    return both.reshape(-1, both.shape[-1])


def drifting(before: np.ndarray, after: np.ndarray, names: list[str]) -> str:
    """Returns the name of a column whose law has changed, if any. Rows are individuals."""
    change = np.diff(standings(before, after), axis=0)[0]
    scores = np.abs(change.sum(0)) / np.sqrt(np.sum(change**2, 0) + 1e-300)
    worst = names[scores.max(0).argmax()]
    return worst if scores.max() > alarm_level(_DRIFT, scores.size) else ""


def disagreement(x: np.ndarray, names: list[str]) -> str:
    """Returns a message if the populations, along the first axis, are no samples of one law."""
    if (x.std(1) == 0).any():
        return "A population has collapsed to one point."
    apart = x.mean(1).std(0, ddof=1) / x.std((0, 1))
    if apart.max() > _APART:
        name = names[apart.argmax()]
        return f"The populations' means of {name} differ by {apart.max():.2g} posterior sd."
    return ""


def by_differences(model: Model, chart: Chart, options: SampleOptions, key: Key) -> PosteriorDraws:
    """Evolves the populations to the posterior, and moves them there until they stop changing."""
    size = 2 * population_for(model, None) if options.population is None else options.population
    islands = Islands(
        model,
        options.chains,
        key=key,
        population=size,
        power=options.power,
        grow=options.grow,
        passes=options.passes,
    )
    generations, further = sum(1 for _ in islands.evolve(rest=True)), 0
    surface = Surface(islands.kernel.model, islands.like, islands.state.spread[0], with_prior=True)
    failure = f"Not all populations had taken in the data after {MOST_GENERATIONS} generations."
    fault = check_edges(islands.x, surface, chart)
    if not fault and islands.arrived(0).all():
        further, failure = relax(islands, chart.names(islands.like))

    def log_density(x: np.ndarray) -> np.ndarray:
        prior, _, likelihood = surface.log_densities(x)
        return np.asarray(prior + options.power * likelihood)

    state, random = islands.state, np.random.default_rng(seed_of(key))
    x = islands.x[:, random.permutation(size)]  # copies lie side by side
    evidence, remark = None, ""
    if not (fault or failure) and model.prior.proper:
        densities = state.scores.prior + options.power * islands.log_likelihood
        bridges = bridge_sampling(islands.x, densities, log_density, random)
        # Populations that needed further moves had lagged, which biases their weights.
        evidence, remark = pooled(bridges, state.log_evidence if further == 1 else None)
        if state.log_evidence.max() > bridges.logs.max() + _LOST > -np.inf:
            failure = "The populations have lost mass that they had found earlier."
    if failure and not fault:
        fault = Fault(Status.UNCONVERGED, f"{failure} {_ADVICE}")
    return PosteriorDraws(
        moves="differences",
        x=x,
        like=islands.like,
        population=size,
        evaluations=state.evaluations.sum(),
        generations=generations + further,
        fault=fault,
        evidence=evidence,
        remarks=(remark, about_nan(islands.invalid)),
    )
