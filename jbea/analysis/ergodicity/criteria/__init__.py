"""The theorems on geometric ergodicity, in the order in which they are tried."""

from jbea.analysis.ergodicity.criteria import samplers, steps, strategies
from jbea.analysis.ergodicity.criteria.criterion import Criterion

CRITERIA: list[Criterion] = [
    strategies.markov_chain,
    strategies.grows_on_a_slope,
    strategies.settles,
    strategies.geometric_drift,
    samplers.claimed_proposal,
    samplers.irreducible_and_aperiodic,
    samplers.aperiodic,
    samplers.on_a_lattice,
    samplers.bounded_likelihood,
    samplers.exponential_tails,
    samplers.geometric_drift,
    samplers.returns,
    samplers.keeps_moving,
    samplers.tails_on_the_line,
    samplers.spectral_gap,
    steps.keeps_pulling,
    steps.moves_near_an_edge,
    steps.leaves_its_orbit,
    steps.never_overshoots,
    samplers.stays_finite,
    samplers.forgets_its_start,  # last, since it may withdraw a proof
]
