"""Irreducibility and aperiodicity, read off the proposal (ZPM 17 and 18)."""

from jbea.analysis.ergodicity.spectrum import finite_chain
from jbea.core.adapters.adoption import as_homogeneous
from jbea.core.adapters.naming import describe
from jbea.core.kernel import Kernel, Transition
from jbea.core.proposal import (
    FiniteMoves,
    GradientLed,
    IndependentDraws,
    ProposalFacts,
    SymmetricIncrements,
    rests_on,
)
from jbea.core.tracing import public
from jbea.results import Result, result

_REASONS = {
    SymmetricIncrements: "is positive near the present point (given a connected support)",
    GradientLed: "is positive everywhere",
    IndependentDraws: "is positive on the whole support",
}
_IMPOSSIBLE = 1e-14  # a probability of staying that may be the rounding of 1 - the sum of a row


@result
class Irreducibility(Result):
    """None stands for a property that is assumed, since the kernel does not show it."""

    question = "irreducibility"

    irreducible: bool | None
    aperiodic: bool | None


@public
def irreducibility(kernel: Kernel) -> Irreducibility:
    """Says whether the two properties are known, and why, or only assumed.

    What follows from the `kind` of a user's proposal has the nature `assumption` here, since this
    takes no step. `ergodicity` measures that claim.
    """
    transition = as_homogeneous(kernel)
    return irreducibility_of(transition, transition.proposal_facts())


def irreducibility_of(kernel: Transition, proposing: ProposalFacts | None) -> Irreducibility:
    irreducible = aperiodic = None
    message = "The kernel shows no proposal density, so both are assumed."
    for hypothesis, reason in _REASONS.items():
        if rests_on(proposing, hypothesis):
            irreducible, aperiodic, message = True, True, f"The proposal density {reason}."
    if rests_on(proposing, FiniteMoves):
        from scipy.sparse.csgraph import connected_components

        moves = finite_chain(kernel).transitions > _IMPOSSIBLE
        # A reversible chain has period 2 exactly if its two-step graph falls apart.
        irreducible, aperiodic = (
            bool(connected_components(m)[0] == 1) for m in (moves, moves @ moves)
        )
        message = "From the graph of the transition matrix."
    claimed = proposing is not None and proposing.claimed
    return Irreducibility(
        irreducible=irreducible,
        aperiodic=aperiodic,
        message=f"{message} That rests on the kernel's own word." if claimed else message,
        nature="assumption" if claimed or irreducible is None else "exact",
        settings={"kernel": describe(kernel)},
    )
