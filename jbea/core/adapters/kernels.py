"""A user's kernel as a `Transition`, whether it is an object or is made of functions."""

import contextlib
import inspect
from collections.abc import Mapping

import jax
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from jbea.core.adapters.functions import attributing_errors, guarded, users_method
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.peers import adapter_for, library_of
from jbea.core.adapters.probing import (
    as_pytree,
    field_of,
    fields_of,
    flag,
    member,
    method,
    takes,
    unwrapped,
)
from jbea.core.adapters.strategies import ForeignStrategy, is_strategy
from jbea.core.constants import Constant, by_short_name, constants_in
from jbea.core.kernel import Coupling, Info, StrategyParts, Transition
from jbea.core.proposal import FiniteMoves, IndependentDraws, ProposalFacts, SymmetricIncrements
from jbea.core.pytree import pytree, static
from jbea.results import Function, InputError, PyTree

_KEYS = (["key"], ["rng_key"])

_KINDS = {kind.kind: kind for kind in (SymmetricIncrements, IndependentDraws, FiniteMoves)}
_OF_THE_PROBLEM = ("sigma", "optimum", "radius")  # among the fields of a strategy's chain


@pytree
class FunctionKernel:
    transition: Function
    initial: Function | None
    coupled_step: Function | None
    log_density: Function | None
    biased: bool = static(default=False)

    @property
    def name(self) -> str:
        return name_of(self.transition)

    def init(self, position: PyTree, key: Array) -> PyTree:
        return position if self.initial is None else self.initial(position, key)

    def step(self, state: PyTree, key: Array) -> PyTree:
        return self.transition(state, key)


def kernel(
    step: Function,
    init: Function | None = None,
    *,
    coupled_step: Function | None = None,
    log_density: Function | None = None,
    biased: bool = False,
) -> FunctionKernel:
    """Makes a kernel of a function `step(state, key) -> state`.

    Args:
        step: One step of one chain.
        init: `init(position, key) -> state`. Without it, the state is the position.
        coupled_step, log_density, biased: The optional members of `Kernel` with these names.

    >>> import jax, jbea
    >>> ar1 = jbea.kernel(lambda x, key: 0.6 * x + 0.8 * jax.random.normal(key))
    >>> end = jbea.run(ar1, 5.0, key=0, chains=4096, steps=50).state
    >>> round(float(end.var()))
    1
    """
    functions = {
        "step": step,
        "init": init,
        "coupled_step": coupled_step,
        "log_density": log_density,
    }
    for name, function in functions.items():
        if not callable(function) and (function is not None or name == "step"):
            raise InputError(f"{name} must be a function, got {type(function).__name__}")
    if library_of(step) == "blackjax":
        raise InputError(adapter_for(step))
    if inspect.isfunction(step) and list(inspect.signature(step).parameters)[:1] in _KEYS:
        raise InputError("step takes (state, key), in this order")
    if biased and log_density is None:
        raise InputError("biased=True needs the log_density that the kernel comes near")
    parts: PyTree = map(as_pytree, functions.values())
    return FunctionKernel(*parts, biased=bool(biased))  # type: ignore[misc]


@pytree
class ForeignKernel(Transition[PyTree], Described):
    """A user's kernel, with each optional member of `Kernel` read as its type.

    Attributes:
        whole: Whether all of the state is the position.
        start_leaves: The position's structure and the state's leaves that hold it, if known.
    """

    kernel: PyTree
    whole: bool = static(default=False)
    start_leaves: tuple[PyTreeDef, tuple[int, ...]] | None = static(default=None)

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    @property
    def described(self) -> PyTree:
        return self.kernel

    def given(self) -> PyTree:
        return unwrapped(self.kernel)

    def init(self, position: PyTree, key: Array) -> PyTree:
        with attributing_errors(f"the init of `{self.name}`"):
            return self.kernel.init(position, key)

    def step(self, state: PyTree, key: Array) -> PyTree:
        return guarded(
            f"the step of `{self.name}`", lambda k, *a: k.step(*a), self.kernel, state, key
        )

    def position(self, state: PyTree) -> PyTree:
        if self.start_leaves:
            (structure, numbers), leaves = self.start_leaves, jax.tree.leaves(state)
            return jax.tree.unflatten(structure, [leaves[number] for number in numbers])
        return state if self.whole else field_of(state, "position", state)

    def restartable(
        self, start: PyTree, state: PyTree, start_leaves: tuple[int, ...] | None
    ) -> "ForeignKernel":
        """Returns the kernel with a position that `init` takes as a start.

        If a start is a whole state, its field `position` is only one coordinate of it. If a state
        has no such field, the position is where `init` puts the start: at `start_leaves`.
        """
        if start_leaves and not method(self.kernel, "start_at"):
            return ForeignKernel(
                self.kernel, start_leaves=(jax.tree.structure(start), start_leaves)
            )
        part = self.position(state)
        start, inner, state = map(jax.tree.structure, (start, part, state))
        is_whole_state = start == state and state != inner
        if not is_whole_state or method(self.kernel, "start_at"):
            return self
        if density := self.log_density:
            with contextlib.suppress(InputError):
                jax.eval_shape(density, part)
                return self  # the density is of that field alone
        return ForeignKernel(self.kernel, whole=True)

    def info(self, state: PyTree) -> Info:
        health, accepted, log_eta = (field_of(state, name) for name in Info._fields)
        counts = dict(health if isinstance(health, Mapping) else fields_of(health))
        return Info(counts, accepted, log_eta)

    def observe(self, state: PyTree) -> PyTree:
        return (users_method(self.kernel, "observe") or super().observe)(state)

    def refusals(self, state: PyTree) -> dict[str, Array]:
        return dict((users_method(self.kernel, "refusals") or super().refusals)(state))

    def start_at(self, position: PyTree) -> PyTree:
        return (users_method(self.kernel, "start_at") or super().start_at)(position)

    @property
    def batched(self) -> bool:
        return flag(self.kernel, "batched", True)

    @property
    def homogeneous(self) -> bool:
        return flag(self.kernel, "homogeneous", True)

    @property
    def draw_start(self) -> Function | None:
        return users_method(self.kernel, "draw_start")

    @property
    def log_density(self) -> Function | None:
        return users_method(self.kernel, "log_density")

    @property
    def biased(self) -> bool:
        return flag(self.kernel, "biased", False)

    def stride(self) -> ArrayLike | None:
        scale = member(self.kernel, "scale")
        numeric = isinstance(scale, int | float | np.ndarray | np.number | Array)
        return scale if numeric and np.max(scale) > 0 else None

    @property
    def coupled_step(self) -> Function | None:
        return users_method(self.kernel, "coupled_step")

    def coupling(self) -> Coupling:
        return super().coupling()._replace(claimed=self.coupled_step is not None)

    def proposal_facts(self) -> ProposalFacts | None:
        return claimed_proposal(self.kernel)

    def strategy_parts(self) -> StrategyParts | None:
        strategy, objective, optimum, sigma = (
            member(self.kernel, n) for n in StrategyParts._fields
        )
        if not (is_strategy(strategy) and callable(objective)):
            return None
        return StrategyParts(ForeignStrategy(as_pytree(strategy)), objective, optimum, sigma)

    def constants(self) -> dict[str, Constant]:
        found = list(constants_in(self.kernel, ("kernel",)))
        if self.strategy_parts():  # then those of the strategy come first, and count as its own too
            inner = list(constants_in(self.kernel.strategy, ("kernel", "strategy")))
            rest = [each for each in found if each.path[1] != "strategy"]
            rest = [
                each._replace(own=each.own and each.path[1] not in _OF_THE_PROBLEM) for each in rest
            ]
            found = inner + sorted(rest, key=lambda each: each.path[1] != "objective")
        return by_short_name(found, hidden=1)


def claimed_proposal(kernel: PyTree) -> ProposalFacts | None:
    """Returns what the `kind` of a user's proposal claims.

    It returns None if the kernel lacks a member that goes with that kind.
    """
    proposal = member(kernel, "proposal")
    hypothesis = _KINDS.get(str(member(proposal, "kind")))
    log_q = users_method(kernel, "log_proposal")
    log_q = log_q if takes(log_q, 2) else None
    complete = {
        SymmetricIncrements: True,
        IndependentDraws: log_q and takes(method(proposal, "propose"), 3),
        FiniteMoves: log_q
        and method(kernel, "log_density")
        and np.ndim(member(proposal, "probabilities")) == 2,
    }
    if hypothesis and complete[hypothesis]:
        return ProposalFacts(hypothesis, True, proposal, log_q)
    return None
