"""Proposals of Metropolis kernels. The class of one states the hypotheses that theorems need."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, TypeGuard

from jax import Array
from jax.typing import ArrayLike

from jbea.core.pytree import Scalar
from jbea.results import InputError, PyTree

Proposed = tuple[PyTree, Scalar, Array]


class Proposal:
    """A proposal of which nothing is known, unless a subclass states a hypothesis.

    `kind` names that hypothesis for users.
    """

    kind: ClassVar[str] = "other"
    claimed: ClassVar[bool] = False  # whether only a user's word stands behind its Hastings term

    def propose(self, position: PyTree, key: Array, scale: ArrayLike) -> Proposed:
        """Returns the point y, ln q(x | y) - ln q(y | x), and -ln u for the test."""
        raise NotImplementedError  # not abstract, since the classes are passed as hypotheses

    def log_q(self, x: PyTree, y: PyTree, scale: ArrayLike) -> Array:
        """Returns ln q(y | x), the log density of the point y when the chain is at x."""
        raise InputError("the proposal is a function, and has no density")


class SymmetricIncrements(Proposal):
    """y = x + z, where z is as likely as -z, has a density near 0, and does not depend on x."""

    kind = "local"


class GradientLed(Proposal):
    """y leans from x toward the gradient there, and has a density that is positive everywhere."""


class IndependentDraws(Proposal):
    """y does not depend on x, and has a density on the whole support."""

    kind = "independent"


class FiniteMoves(Proposal):
    """On the states 0, 1, ...: from i, j is proposed with the probability `probabilities[i, j]`."""

    kind = "finite"
    probabilities: Array


class ProposalFacts(NamedTuple):
    """How a kernel proposes the points that it puts to the Metropolis test.

    Attributes:
        hypothesis: A class of `Proposal`.
        claimed: Whether only a user's word stands behind that. No theorem may use it unmeasured.
        log_q: `x, y -> ln q(y | x)`, if that density is known.
    """

    hypothesis: type[Proposal]
    claimed: bool
    proposal: Proposal
    log_q: Callable[[PyTree, PyTree], Array] | None


def rests_on(
    proposing: ProposalFacts | None, *hypotheses: type[Proposal]
) -> TypeGuard[ProposalFacts]:
    """Whether there is a proposal, and it has one of these hypotheses."""
    return proposing is not None and issubclass(proposing.hypothesis, hypotheses)
