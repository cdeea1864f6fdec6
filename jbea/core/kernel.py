"""A kernel as users write it, and as jbea sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxpr_as_fun
from jax.typing import ArrayLike
from typing_extensions import TypeVar

from jbea.core.constants import Parametrized
from jbea.core.proposal import ProposalFacts
from jbea.core.strategy import Evolution
from jbea.core.tracing import calls_out
from jbea.results import Function, PyTree

State = TypeVar("State", default=PyTree)


class Kernel(Protocol[State]):
    """A Markov kernel, written for one chain in plain JAX.

    A state is a pytree. Its `position` is that field if it has one, and else the whole state. Its
    `health`, if it has one, is a dict of counts for the last step, which the engine adds up. To
    the analyses that place chains themselves, a start that is a whole state makes all of it the
    position, unless `log_density` takes only that field.

    Optional members (one that has such a name and another type means nothing to jbea):
        observe(state): The quantities that `run` streams by default.
        draw_start(key): A position, for runs that are given no start.
        batched: False if a chain is so large that each should run by itself.
        refusals(state): A dict from a complaint about a first state to whether it applies.
        homogeneous: False if the step changes with time, as under a schedule.
        log_density(position): Of the distribution that the step leaves invariant, and -inf outside
            the chain's space. The analyses test that the step does.
        biased: True if by design the step only comes near `log_density`, as ULA's does. Results
            then give the measured `bias`, in place of the status `wrong_target`.
        coupled_step(first, second, key): Steps two states, each as `step` would, so that their
            positions can become equal.
        proposal: Of a Metropolis kernel, with `kind` ("local", "independent", "finite" or
            "other") and, where the kernel has it, `log_proposal(x, y)`. An independent one also
            has `propose(position, key, scale)`, which returns a tuple with the point first. The
            kind is a claim, which jbea measures before a verdict rests on it.
        strategy, objective: Of a chain of an evolution strategy.
        start_at(position): The start that gives a position, if that is not the position itself.
    """

    def init(self, position: PyTree, key: Array) -> State:
        """Returns the first state."""

    def step(self, state: State, key: Array) -> State:
        """Returns the next state, which has the same shapes."""


class Info(NamedTuple):
    """What a step reports. A field is None if the kernel has no such quantity."""

    health: dict[str, PyTree]
    accepted: Array | None = None
    log_eta: Array | None = None


class Coupling(NamedTuple):
    """`step(first, second, key)` moves two states, each by the law of the kernel's own step."""

    step: Callable[[PyTree, PyTree, Array], tuple[PyTree, PyTree]]
    meets: bool  # whether the two can become equal, or at best contract
    claimed: bool = False  # whether only a user's word stands behind the two laws
    advice: str = ""  # what to do if it fails, where that is not to write a coupled_step


class StrategyParts(NamedTuple):
    """The parts of a strategy's chain. Only a normalized chain has `optimum` and `sigma`."""

    strategy: Evolution
    objective: Function
    optimum: PyTree = None
    sigma: PyTree = None


class Transition(Parametrized, ABC, Generic[State]):
    """A `Kernel` that has all the optional members. One that does not apply is None."""

    @abstractmethod
    def init(self, position: PyTree, key: Array) -> State: ...

    @abstractmethod
    def step(self, state: State, key: Array) -> State: ...

    def position(self, state: State) -> PyTree:
        return state

    def info(self, state: State) -> Info:
        """Returns the report of the step that led to `state`."""
        return Info({})

    def advance(self, state: State, key: Array) -> tuple[State, Info]:
        state = self.step(state, key)
        return state, self.info(state)

    def observe(self, state: State) -> PyTree:
        return {"position": self.position(state)}

    def refusals(self, state: State) -> dict[str, Array]:
        """Returns each complaint about a first state, with whether it applies."""
        return {}

    def stopped(self, state: State) -> Array | None:
        """Whether the chain has come to its end, so that the engine holds it still."""
        return None

    def start_at(self, position: PyTree) -> PyTree:
        """Returns the start from which `init` makes a state with this position."""
        return position

    @property
    def batched(self) -> bool:
        return True

    @property
    def homogeneous(self) -> bool:
        return True

    def given(self) -> PyTree:
        """Returns the object that the user handed in."""
        return self

    @property
    def draw_start(self) -> Function | None:
        """The function that draws a start from a key, if the kernel has one."""
        return None

    @property
    def log_density(self) -> Function | None:
        """The log density that the step leaves invariant or, if it takes no test, aims at."""
        return None

    @property
    def biased(self) -> bool:
        """Whether by design the step only comes near `log_density`."""
        return False

    @property
    def exact(self) -> bool:
        """Whether its type proves that the step keeps `log_density`, so that no test is needed."""
        return False

    def stride(self) -> ArrayLike | None:
        """Returns the typical size of a step, if known: one, or one for each coordinate or part."""
        return None

    def proposal_facts(self) -> ProposalFacts | None:
        """Returns what is known of the proposal, if this is a Metropolis kernel."""
        return None

    def strategy_parts(self) -> StrategyParts | None:
        """Returns the strategy and the objective, if this is the chain of a strategy."""
        return None

    @property
    def coupled_step(self) -> Function | None:
        """Steps two states, each as `step` would, so that their positions can become equal."""
        return None

    def coupling(self) -> Coupling:
        """Returns the kernel's own coupling, or else that by a common key, which need not meet."""
        if self.coupled_step:
            return Coupling(self.coupled_step, meets=True)
        return Coupling(self._with_common_key, meets=False)

    def _with_common_key(self, first: State, second: State, key: Array) -> tuple[State, State]:
        """Steps both as one batch, so that the step is compiled once and draws once."""
        step, out = jax.make_jaxpr(lambda *given: self.step(*given), return_shape=True)(first, key)
        if not self.batched or calls_out(step):  # which may count on a single batch axis
            return self.step(first, key), self.step(second, key)
        both = jax.tree.leaves(jax.tree.map(lambda *x: jnp.stack(x), first, second))
        leaves = jax.vmap(lambda state: jaxpr_as_fun(step)(*state, key))(both)
        pair = jax.tree.unflatten(jax.tree.structure(out), leaves)
        return jax.tree.map(lambda x: x[0], pair), jax.tree.map(lambda x: x[1], pair)

    def meeting_form(self) -> "tuple[Transition, str] | None":
        """Returns a similar kernel whose pairs can meet, and its description in words.

        It returns None if the kernel needs no such help, or has none.
        """
        return None

    @property
    def has_couplings_to_try(self) -> bool:
        """Whether only a trial can tell which coupling is valid, as with a user's proposal."""
        return False

    def couplings_to_try(self, positions: PyTree, seed: int) -> "list[tuple[Transition, str]]":
        """Returns the kernel with each coupling that may suit it, and a note on that coupling.

        The best comes first, and the last is surely valid. `positions` are some of its space.
        """
        return [(self, "")]


class HasPosterior(ABC):
    """A model, which may stand wherever a log density does."""

    @abstractmethod
    def posterior(self) -> Function:
        """Returns the log density of the posterior."""


class FreeDensity(ABC):
    """A log density in unconstrained coordinates, of parameters that users know by other values."""

    @abstractmethod
    def __call__(self, free: PyTree) -> Array: ...

    @abstractmethod
    def natural(self, free: PyTree) -> PyTree:
        """Returns the parameters at a point in unconstrained coordinates."""

    @abstractmethod
    def free(self, natural: PyTree) -> PyTree:
        """Returns the unconstrained coordinates of the parameters."""

    @abstractmethod
    def draw_start(self, key: Array) -> PyTree:
        """Returns a random start in unconstrained coordinates."""
