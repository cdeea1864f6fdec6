"""Cycles and mixtures, which make one kernel of several."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.adoption import as_kernel
from jbea.core.adapters.functions import ScalarFunction, require_same_shapes
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import Route
from jbea.core.constants import NON_NEGATIVE, Constant, Numbers, constant
from jbea.core.kernel import Coupling, Info, Kernel, Transition
from jbea.core.pytree import pytree, replace, select, static
from jbea.core.tracing import dependence
from jbea.engine.batching.plan import begin
from jbea.mcmc.constrained import Constrained
from jbea.mcmc.gradient_based import GradientSampler
from jbea.mcmc.metropolis import squared_distance
from jbea.results import Function, InputError, PyTree


class CombinedState(NamedTuple):
    position: PyTree
    accepted: Array  # the share of the kernels that stepped; one with no test counts as accepted
    squared_jump: Array
    health: dict[str, Array]
    parts: tuple[PyTree, ...]  # the kernels' own states


Chains = tuple[CombinedState, ...]  # one, or a coupled pair
Move = Callable[[Transition, tuple[PyTree, ...], Array], tuple[PyTree, ...]]


@pytree
class Combined(Transition[CombinedState]):
    """Several kernels that step one position.

    With `shared`, they all have one kind of state on one target, and pass that state on.
    """

    kernels: tuple[Transition, ...]
    target: ScalarFunction | None
    shared: bool = static()

    @abstractmethod
    def sweep(self, chains: Chains, move: Move, key: Array) -> Chains:
        """Returns the chains after one step, which is made of calls of `take`."""

    def init(self, position: PyTree, key: Array) -> CombinedState:
        kernels = self.kernels[:1] if self.shared else self.kernels
        keys = jax.random.split(key, len(kernels))
        parts = tuple(_state_at(k, position, own) for k, own in zip(kernels, keys, strict=True))
        names = {
            name for k, part in zip(kernels, parts, strict=True) for name in k.info(part).health
        }
        health = dict.fromkeys(sorted(names), jnp.int32(0))
        return CombinedState(
            kernels[0].position(parts[0]), jnp.zeros(()), jnp.zeros(()), health, parts
        )

    def take(self, index: int, chains: Chains, move: Move, key: Array) -> Chains:
        """Returns the chains after a step of one kernel, with its acceptance and counts added."""
        kernel, place = self.kernels[index], 0 if self.shared else index
        carrying, stepping = jax.random.split(key)
        parts = tuple(
            chain.parts[0]
            if self.shared
            else _moved_to(kernel, chain.parts[index], chain.position, jax.random.clone(carrying))
            for chain in chains
        )

        def after(chain: CombinedState, part: PyTree) -> CombinedState:
            counts, accepted, _ = kernel.info(part)
            health = {n: total + jnp.int32(counts.get(n, 0)) for n, total in chain.health.items()}
            if "gradients" in counts and not self.shared:
                health["gradients"] += 1
            accepted = chain.accepted + (1 if accepted is None else accepted)
            parts = (*chain.parts[:place], part, *chain.parts[place + 1 :])
            return CombinedState(kernel.position(part), accepted, chain.squared_jump, health, parts)

        return tuple(map(after, chains, move(kernel, parts, stepping)))

    def _advanced(self, chains: Chains, move: Move, key: Array) -> Chains:
        zeros = jax.tree.map(jnp.zeros_like, (chains[0].accepted, chains[0].health))
        blank = tuple(chain._replace(accepted=zeros[0], health=zeros[1]) for chain in chains)
        return tuple(
            new._replace(squared_jump=squared_distance(new.position, old.position))
            for new, old in zip(self.sweep(blank, move, key), chains, strict=True)
        )

    def step(self, state: CombinedState, key: Array) -> CombinedState:
        return self._advanced((state,), lambda k, parts, key: (k.step(parts[0], key),), key)[0]

    def coupling(self) -> Coupling:
        def step(first: CombinedState, second: CombinedState, key: Array) -> PyTree:
            return self._advanced(
                (first, second),
                lambda k, parts, key: k.coupling().step(parts[0], parts[1], key),
                key,
            )

        each = [kernel.coupling() for kernel in self.kernels]
        advice = next(filter(None, (c.advice for c in each)), "")
        return Coupling(step, any(c.meets for c in each), any(c.claimed for c in each), advice)

    @property
    def has_couplings_to_try(self) -> bool:
        return any(kernel.has_couplings_to_try for kernel in self.kernels)

    def couplings_to_try(self, positions: PyTree, seed: int) -> list[tuple[Transition, str]]:
        """Returns the kernels' first couplings together, then their second, and so on."""
        each = [kernel.couplings_to_try(positions, seed) for kernel in self.kernels]
        found = []
        for rank in range(max(map(len, each))):
            forms, notes = zip(*(own[min(rank, len(own) - 1)] for own in each), strict=True)
            found.append((replace(self, kernels=forms), " ".join(dict.fromkeys(notes)).strip()))
        return found

    def position(self, state: CombinedState) -> PyTree:
        return state.position

    def info(self, state: CombinedState) -> Info:
        return Info(state.health, state.accepted)

    def observe(self, state: CombinedState) -> dict[str, PyTree]:
        return {"position": state.position, "accepted": state.accepted}

    def refusals(self, state: CombinedState) -> dict[str, Array]:
        pairs = zip(self.kernels, state.parts, strict=False)
        return {name: flag for k, part in pairs for name, flag in k.refusals(part).items()}

    @property
    def homogeneous(self) -> bool:
        return all(kernel.homogeneous for kernel in self.kernels)

    @property
    def draw_start(self) -> Function | None:
        return next(filter(None, (kernel.draw_start for kernel in self.kernels)), None)

    @property
    def log_density(self) -> Function | None:
        return self.target or next(filter(None, (k.log_density for k in self.kernels)), None)

    @property
    def biased(self) -> bool:
        return any(kernel.biased for kernel in self.kernels)

    def constants(self) -> dict[str, Constant]:
        """Returns the kernels' own constants.

        A name that two of them have takes the kernel's number, as in `1.scale`.
        """
        found = [
            (index, name, each)
            for index, kernel in enumerate(self.kernels)
            for name, each in kernel.constants().items()
            if each.own
        ]
        times = Counter(name for _, name, _ in found)
        return {
            name if times[name] == 1 else f"{index}.{name}": each.under(str(index))
            for index, name, each in found
        }

    def with_constants(self, paths: Sequence[Route], values: Sequence[PyTree]) -> Self:
        new = self
        for (first, *rest), value in zip(paths, values, strict=True):
            if not rest:
                new = replace(new, **{first: value})
                continue
            kernels = list(new.kernels)
            kernels[int(first)] = kernels[int(first)].with_constants([tuple(rest)], [value])
            new = replace(new, kernels=tuple(kernels))
        return new


def _state_at(kernel: Transition, position: PyTree, key: Array) -> PyTree:
    """Returns the kernel's first state with this position."""
    state = begin(kernel, kernel.start_at(position), key)
    name = name_of(kernel).replace("{", "{{").replace("}", "}}")
    complaint = f"the start has shape {{}}, but the position of `{name}` has {{}}"
    require_same_shapes(position, kernel.position(state), complaint)
    return state


def _moved_to(kernel: Transition, state: PyTree, position: PyTree, key: Array) -> PyTree:
    """Returns the state at another position, with only what depends on that made anew."""
    program = jax.make_jaxpr(lambda x: _state_at(kernel, x, jax.random.key(0)))(position)
    derived = iter(map(any, dependence(program)))
    fresh = _state_at(kernel, position, key)
    return jax.tree.map(lambda new, old: new if next(derived) else old, fresh, state)


@pytree
class Cycle(Combined):
    name = "cycle"

    def sweep(self, chains: Chains, move: Move, key: Array) -> Chains:
        for index, own in enumerate(jax.random.split(key, len(self.kernels))):
            chains = self.take(index, chains, move, own)
        return tuple(c._replace(accepted=c.accepted / len(self.kernels)) for c in chains)


@pytree
class Mixture(Combined):
    name = "mixture"

    weights: np.ndarray

    def sweep(self, chains: Chains, move: Move, key: Array) -> Chains:
        """Computes every kernel's step, since chains that run side by side choose differently."""
        choosing, *keys = jax.random.split(key, len(self.kernels) + 1)
        chosen, taken = jax.random.categorical(choosing, jnp.log(self.weights)), chains
        for index, own in enumerate(keys):
            taken = select(chosen == index, self.take(index, chains, move, own), taken)
        return taken

    def constants(self) -> dict[str, Constant]:
        weights = Constant(("weights",), self.weights, NON_NEGATIVE, own=True)
        return super().constants() | {"weights": weights}


def combine(
    kind: type[Combined], given: Sequence[object], target: ScalarFunction | None, *more: PyTree
) -> Transition:
    """Returns the combination of this kind. Samplers of a model combine in free coordinates."""
    if not given:
        raise InputError(f"{name_of(kind)} needs at least one kernel or update")
    kernels = tuple(map(as_kernel, given))
    inner = [k for k in kernels if isinstance(k, Constrained)]
    if len(inner) == len(kernels) and target is None:
        return Constrained(combine(kind, [k.kernel for k in inner], None, *more), inner[0].chart)
    targets = [k.target for k in kernels if isinstance(k, GradientSampler)]
    shared = len(targets) == len(kernels) and all(
        _same_target(each, targets[0]) for each in targets
    )
    return kind(kernels, target, shared, *more)


def _same_target(first: ScalarFunction, second: ScalarFunction) -> bool:
    flat: PyTree = map(jax.tree.flatten, (first, second))
    (leaves, structure), (others, other) = flat
    return bool(structure == other) and all(
        a is b or (isinstance(a, float) and isinstance(b, float) and a == b)
        for a, b in zip(leaves, others, strict=True)
    )


def cycle(*kernels: Kernel) -> Transition:
    """Makes a kernel that steps each kernel in turn. They must have one target and position.

    When another kernel has moved the chain, what `init` derives from the position is made anew,
    and the rest of a kernel's state stays. A constant that several have is named with the number
    of its kernel, as in `1.step_size`.
    """
    return combine(Cycle, kernels, None)


def mixture(kernels: Sequence[Kernel], weights: Numbers | None = None) -> Transition:
    """Makes a kernel that steps one of the kernels, drawn in proportion to `weights`.

    In all else it is like `cycle`.
    """
    if not isinstance(kernels, Sequence):
        raise InputError(f"kernels must be a list, got {type(kernels).__name__}")
    shares = np.ones(len(kernels)) if weights is None else weights
    shares = constant("weights", shares, NON_NEGATIVE, array=True)
    if kernels and (np.shape(shares) != (len(kernels),) or not np.any(shares)):
        raise InputError(f"weights must be {len(kernels)} numbers, not all 0: one for each kernel")
    return combine(Mixture, kernels, None, shares)
