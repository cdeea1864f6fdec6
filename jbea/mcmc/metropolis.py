"""The one Metropolis test, and the state that every single-chain kernel has."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jbea.core.adapters.functions import ScalarFunction, require_same_shapes, scalar_function
from jbea.core.adapters.kernels import claimed_proposal
from jbea.core.adapters.probing import is_ours
from jbea.core.constants import POSITIVE, Domain
from jbea.core.kernel import HasPosterior, Info, Transition
from jbea.core.proposal import Proposal, ProposalFacts
from jbea.core.pytree import Scalar, select
from jbea.core.vectors import flat
from jbea.results import PyTree

_COARSE = 0.25  # a log ratio that is rounded by more than this no longer decides the test


class MetropolisState(NamedTuple):
    """The state of a Metropolis kernel."""

    position: PyTree
    log_density: Array  # at temperature 1; for the kernels of a model, the log likelihood
    accepted: Array
    squared_jump: Array
    health: dict[str, Array]
    progress: PyTree = None  # where a kernel with a schedule has got to


class Metropolis(Transition[MetropolisState]):
    """A kernel that puts the points of its `proposal`, at its `scale`, to the test."""

    domains: ClassVar[dict[str, Domain]] = {"scale": POSITIVE, "temperature": POSITIVE}

    proposal: Proposal
    scale: PyTree

    @property
    @abstractmethod
    def label(self) -> str:
        """What a message calls the target."""

    def position(self, state: MetropolisState) -> PyTree:
        return state.position

    def info(self, state: MetropolisState) -> Info:
        return Info(state.health, state.accepted)

    def observe(self, state: MetropolisState) -> dict[str, PyTree]:
        return {"position": state.position, "accepted": state.accepted}

    def refusals(self, state: MetropolisState) -> dict[str, Array]:
        return refusals_of(self.label, self.at_start(state))

    def at_start(self, state: MetropolisState) -> Array:
        """Returns the log density by which a start is accepted or refused."""
        return state.log_density

    def log_proposal(self, x: PyTree, y: PyTree) -> Array:
        return self.proposal.log_q(x, y, self.scale)

    @property
    def exact(self) -> bool:
        return is_ours(self) and is_ours(self.proposal) and not self.proposal.claimed

    def stride(self) -> ArrayLike | None:
        return None if callable(self.scale) else flat(self.scale)

    def proposal_facts(self) -> ProposalFacts | None:
        if not is_ours(self.proposal):
            return claimed_proposal(self)
        return ProposalFacts(type(self.proposal), False, self.proposal, self.log_proposal)


def refusals_of(label: str, value: Array, gradient: PyTree = None) -> dict[str, Array]:
    """Returns the complaints about a start, judged by its log density and its gradient."""
    found = {
        f"{label} is NaN at the start": jnp.isnan(value),
        f"{label} gives zero density at the start": value == -jnp.inf,
        f"{label} gives infinite density at the start": value == jnp.inf,
    }
    if gradient is not None:
        broken = jnp.isfinite(value) & ~jnp.isfinite(ravel_pytree(gradient)[0]).all()
        found[f"the gradient of {label} is not finite at the start"] = broken
    return found


def squared_distance(first: PyTree, second: PyTree) -> Array:
    gaps = jax.tree.map(lambda a, b: jnp.sum((a.astype(float) - b) ** 2), first, second)
    return jnp.asarray(sum(jax.tree.leaves(gaps)))


def metropolis_state(
    position: PyTree, log_density: Array, progress: PyTree = None
) -> MetropolisState:
    """Returns the first state of a Metropolis kernel."""
    no = jnp.zeros((), bool)
    health = {"nan": no, "rounding": no}
    return MetropolisState(position, log_density, no, jnp.zeros(()), health, progress)


def accepts(log_ratio: Array, threshold: Array) -> Array:
    """Returns true with probability min(1, ratio), for a standard exponential `threshold`.

    NaN never passes.
    """
    return log_ratio >= -threshold


def decide(
    state: MetropolisState,
    proposed: PyTree,
    value: Array,
    power: Scalar,
    other: Scalar,
    threshold: Array,
) -> MetropolisState:
    """Returns the state after a test of the log ratio power * (value - present value) + other.

    `other` is -inf where the prior rules a point out; its value may then be anything.
    """
    require_same_shapes(state.position, proposed, "the start has shape {}, but the proposal has {}")
    invalid = ~(value < jnp.inf)
    gain = jnp.where(value == state.log_density, 0, power * (value - state.log_density))
    accepted = accepts(gain + other, threshold) & ~invalid
    position, log_density, jump = select(
        accepted,
        (proposed, value, squared_distance(proposed, state.position)),
        (*state[:2], jnp.zeros(())),
    )
    spacing = power * jnp.abs(log_density) * jnp.finfo(log_density.dtype).eps
    health = {
        "nan": invalid & (other > -jnp.inf),
        "rounding": (spacing > _COARSE) & (spacing < jnp.inf),
    }
    return MetropolisState(position, log_density, accepted, jump, health, state.progress)


def as_log_density(value: object) -> ScalarFunction:
    return scalar_function(
        value.posterior() if isinstance(value, HasPosterior) else value, "log density"
    )
