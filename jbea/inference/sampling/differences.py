"""Sampling by large populations, whose moves are their own differences and need no gradient."""

import numpy as np

from jbea.core.draws import Key, seed_of
from jbea.inference.islands import MOST_GENERATIONS, Islands, population_for
from jbea.inference.sampling.bridge_sampling import bridged, pooled
from jbea.inference.sampling.drawn import Asked, Drawn, about_nan
from jbea.inference.sampling.edges import crowding
from jbea.inference.sampling.relaxation import relax
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.supports import Chart
from jbea.results import Fault, Status

_LOST = 8  # unbiased selection weights exceed the true log evidence by this once in 3,000 runs
_ADVICE = (
    "Raise population or passes, or give the prior or `initial` a scale nearer the posterior's."
)


def by_differences(model: Model, chart: Chart, asked: Asked, key: Key) -> Drawn:
    size = 2 * population_for(model, None) if asked.population is None else asked.population
    options = {"power": asked.power, "grow": asked.grow, "passes": asked.passes}
    islands = Islands(model, asked.chains, key=key, population=size, **options)
    generations, further = sum(1 for _ in islands.evolve(rest=True)), 0
    surface = Surface(islands.kernel.model, islands.like, islands.state.spread[0], with_prior=True)
    doubt = f"Not all populations had taken in the data after {MOST_GENERATIONS} generations."
    fault = crowding(islands.x, surface, chart)
    if not fault and islands.arrived(0).all():
        further, doubt = relax(islands, chart.names(islands.like))

    def log_density(x: np.ndarray) -> np.ndarray:
        prior, _, likelihood = surface.parts(x)
        return np.asarray(prior + asked.power * likelihood)

    state, random = islands.state, np.random.default_rng(seed_of(key))
    x = islands.x[:, random.permutation(size)]  # copies lie side by side
    evidence, remark = None, ""
    if not (fault or doubt) and model.prior.proper:
        densities = state.scores.prior + asked.power * islands.log_likelihood
        final = bridged(islands.x, densities, log_density, random)
        evidence, remark = pooled(final, state.log_evidence if further == 1 else None)
        if state.log_evidence.max() > final.logs.max() + _LOST > -np.inf:
            doubt = "The populations have lost mass that they had found earlier."
    fault = fault or (Fault(Status.UNCONVERGED, f"{doubt} {_ADVICE}") if doubt else None)
    spent, remarks = (
        (state.evaluations.sum(), generations + further),
        (remark, *about_nan(islands.invalid)),
    )
    return Drawn("differences", x, islands.like, size, *spent, fault, 1, evidence, remarks)
