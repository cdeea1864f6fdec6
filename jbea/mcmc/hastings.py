"""Metropolis-Hastings with a user's own proposal (Hastings, 1970)."""

import inspect
import operator

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.functions import (
    ScalarFunction,
    guarded,
    require_same_shapes,
    scalar_function,
)
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.probing import as_pytree, takes
from jbea.core.kernel import Coupling, HasPosterior, Transition
from jbea.core.proposal import Proposal
from jbea.core.pytree import pytree, replace, static
from jbea.core.vectors import shaped
from jbea.mcmc.constrained import constrained
from jbea.mcmc.maximal import MaximalCoupling, matched_draws
from jbea.mcmc.metropolis import (
    Metropolis,
    MetropolisState,
    as_log_density,
    decide,
    metropolis_state,
)
from jbea.mcmc.proposals import exponential
from jbea.mcmc.recognition import MeasuredSteps, is_density, recognized
from jbea.results import Document, Function, InputError, PyTree

_DENSITY = (
    "log_proposal(x, y) = ln q(y | x), with every term that depends on x or y, and -inf wherever "
    "propose cannot go."
)
_SET_ASIDE = "log_proposal did not pass as the density of propose, so the coupling does without it."
_MEASURED = (
    "The steps of propose were measured to be {}, and the same at every point. The pairs take such "
    "steps, at the measured scale."
)


@pytree
class UsersProposal(Proposal):
    """A function `(position, key) -> position`. Without a density it is claimed symmetric."""

    claimed = True

    function: Function
    density: ScalarFunction | None

    def __call__(self, position: PyTree, key: Array) -> PyTree:
        label = f"the proposal `{name_of(self.function)}`"
        own = jax.tree.map(lambda leaf: leaf, position)  # a dict that the function may change
        new = jax.tree.map(jnp.asarray, guarded(label, operator.call, self.function, own, key))
        require_same_shapes(position, new, "the start has shape {}, but the proposal has {}")
        return new


@pytree
class MetropolisHastings(Metropolis, Described):
    """Attributes:
    coupler: Of the two proposals of a pair. Without it they have a common key, unless `matching`.
    measured: The law of the steps, if the coupling draws from that in place of the proposal.
    matching: Whether the pair's proposals are taken from two lists of draws, which are matched.
    """

    name = "metropolis_hastings"

    target: ScalarFunction
    proposal: UsersProposal
    coupler: MaximalCoupling | None
    measured: MeasuredSteps | None = None
    matching: bool = static(default=False)

    @property
    def label(self) -> str:
        return self.target.label

    @property
    def described(self) -> Document:
        functions = {"propose": self.proposal.function, "log_proposal": self.proposal.density}
        return {"name": self.name, "target": self.target} | functions

    def log_density(self, position: PyTree) -> Array:
        return self.target(position)

    def init(self, position: PyTree, key: Array) -> MetropolisState:
        position = jax.tree.map(jnp.asarray, position)
        return metropolis_state(position, self.target(position))

    def step(self, state: MetropolisState, key: Array) -> MetropolisState:
        proposing, testing = jax.random.split(key)
        return self._test(state, self.proposal(state.position, proposing), exponential(testing))

    def _test(self, state: MetropolisState, y: PyTree, threshold: Array) -> MetropolisState:
        x, log_q, value = state.position, self.proposal.density, self.target(y)
        if log_q is None:
            return decide(state, y, value, 1.0, 0.0, threshold)
        hastings = log_q(y, x) - log_q(x, y)
        broken = jnp.isnan(hastings) & (value > -jnp.inf)  # which is counted, as a NaN density is
        value, hastings = jnp.where(broken, jnp.nan, value), jnp.where(broken, 0, hastings)
        return decide(state, y, value, 1.0, hastings, threshold)

    @property
    def coupled_step(self) -> Function | None:
        return self._coupled_step if self.coupler or self.matching else None

    def _coupled_step(
        self, first: MetropolisState, second: MetropolisState, key: Array
    ) -> tuple[MetropolisState, MetropolisState]:
        """Couples the proposals maximally, and tests both against one threshold."""
        draw = self.measured.draw if self.measured else self.proposal
        log_q = self.measured.log_q if self.measured else self.proposal.density
        proposing, testing = jax.random.split(key)
        if self.coupler and log_q:
            x, y = self.coupler(draw, log_q, first.position, second.position, proposing)
        else:
            x, y = matched_draws(draw, first.position, second.position, proposing)
        threshold = exponential(testing)
        return self._test(first, x, threshold), self._test(second, y, threshold)

    def coupling(self) -> Coupling:
        advice = f"{'See that it has' if self.proposal.density else 'Give it'} {_DENSITY}"
        return super().coupling()._replace(claimed=self.coupler is not None, advice=advice)

    @property
    def has_couplings_to_try(self) -> bool:
        return True

    def couplings_to_try(self, positions: PyTree, seed: int) -> list[tuple[Transition, str]]:
        seen = recognized(self.proposal, positions, seed)
        moving = shaped(seen.moving, jax.tree.map(lambda rows: rows[0], positions))
        mirroring, found, density = MaximalCoupling(moving, seen.root), [], self.proposal.density
        note = _SET_ASIDE if density else ""
        if density and is_density(
            (self.proposal, density, self.target), positions, seen.moving, seed
        ):
            found, note = [(replace(self, coupler=mirroring), "")], ""
            if seen.root is not None:  # on a curved surface, a mirror image may be no state
                found.append((replace(self, coupler=MaximalCoupling(moving)), ""))
        if seen.steps:
            measured = replace(self, coupler=mirroring, measured=seen.steps)
            found.append((measured, f"{note} {_MEASURED.format(seen.steps.law)}".strip()))
        if seen.few and not found:
            found.append((replace(self, coupler=None, matching=True), note))
        return [*found, (replace(self, coupler=None), note)]

    def stride(self) -> None:
        """Returns None: only the proposal's code knows."""

    def proposal_facts(self) -> None:
        """Returns None: a function carries no hypothesis of a theorem."""


def metropolis_hastings(
    log_density: Function | HasPosterior, propose: Function, log_proposal: Function | None = None
) -> Transition:
    """Proposes y from x, and accepts it with probability min(1, p(y) q(x | y) / (p(x) q(y | x))).

    Two such chains are coupled maximally, so `mixing` bounds their total variation. The analyses
    test that the kernel keeps `log_density`, which it does not if the Hastings term is wrong.

    Args:
        log_density: ln p up to a constant, or a `Model` for its posterior. For a NumPyro model,
            the other two functions work in its unconstrained coordinates.
        propose: `propose(position, key) -> position`. A position may be any pytree, of floats,
            integers or booleans.
        log_proposal: `log_proposal(x, y)` is ln q(y | x), up to a constant that depends on
            neither. Leave it out if the proposal is symmetric.

    >>> import jbea
    >>> def propose(x, key):
    ...     return x + 2 * jax.random.normal(key)
    >>> kernel = metropolis_hastings(lambda x: -(x**2) / 2, propose)
    >>> round(jbea.run(kernel, 0.0, key=0).mean["accepted"].value, 2)
    0.5
    """
    target = as_log_density(log_density)
    _require_two_arguments("propose", propose, "(position, key)")
    if inspect.isfunction(propose) and propose.__code__.co_varnames[0] in ("key", "rng_key"):
        raise InputError("propose takes (position, key), in this order")
    density = None
    if log_proposal is not None:
        _require_two_arguments("log_proposal", log_proposal, "(x, y), for ln q(y | x)")
        density = scalar_function(log_proposal, "log_proposal")
    proposal = UsersProposal(as_pytree(propose), density)
    coupler = None if density is None else MaximalCoupling()
    return constrained(MetropolisHastings(target, proposal, coupler), target)


def _require_two_arguments(name: str, function: PyTree, arguments: str) -> None:
    if not (callable(function) and takes(function, 2)):
        raise InputError(f"{name} must be a function of {arguments}")
