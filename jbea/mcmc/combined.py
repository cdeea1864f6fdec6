"""The three ways to make one kernel of several."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.adoption import adopt, as_kernel
from jbea.core.adapters.functions import ScalarFunction, require_same_shapes
from jbea.core.adapters.kernels import kernel as function_kernel
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.probing import Route, as_pytree
from jbea.core.constants import NON_NEGATIVE, Constant, Numbers, constant
from jbea.core.kernel import Coupling, FreeDensity, Info, Kernel, Transition
from jbea.core.pytree import pytree, replace, select, static
from jbea.core.tracing import dependence
from jbea.engine.batching.plan import begin
from jbea.mcmc.constrained import Constrained
from jbea.mcmc.gradient_based import GradientSampler
from jbea.mcmc.metropolis import as_log_density, squared_distance
from jbea.results import Function, InputError, PyTree


class Combination(NamedTuple):
    position: PyTree
    accepted: Array  # the share of the kernels that stepped; one with no test counts as accepted
    squared_jump: Array
    health: dict[str, Array]
    parts: tuple[PyTree, ...]  # the kernels' own states


Chains = tuple[Combination, ...]  # one, or a coupled pair
Move = Callable[[Transition, tuple[PyTree, ...], Array], tuple[PyTree, ...]]


@pytree
class Combined(Transition[Combination]):
    """With `shared`, all kernels have one kind of state on one target, and pass it on."""

    kernels: tuple[Transition, ...]
    target: ScalarFunction | None
    shared: bool = static()

    @abstractmethod
    def sweep(self, chains: Chains, move: Move, key: Array) -> Chains:
        """One step, made of `take`."""

    def init(self, position: PyTree, key: Array) -> Combination:
        kernels = self.kernels[:1] if self.shared else self.kernels
        keys = jax.random.split(key, len(kernels))
        parts = tuple(_begun(k, position, own) for k, own in zip(kernels, keys, strict=True))
        names = {
            name for k, part in zip(kernels, parts, strict=True) for name in k.info(part).health
        }
        health = dict.fromkeys(sorted(names), jnp.int32(0))
        return Combination(
            kernels[0].position(parts[0]), jnp.zeros(()), jnp.zeros(()), health, parts
        )

    def take(self, index: int, chains: Chains, move: Move, key: Array) -> Chains:
        """A step of one kernel. Its acceptance and its counts are added to those of the chains."""
        kernel, place = self.kernels[index], 0 if self.shared else index
        carrying, stepping = jax.random.split(key)
        parts = tuple(
            chain.parts[0]
            if self.shared
            else _carried(kernel, chain.parts[index], chain.position, jax.random.clone(carrying))
            for chain in chains
        )

        def after(chain: Combination, part: PyTree) -> Combination:
            counts, accepted, _ = kernel.info(part)
            health = {n: total + jnp.int32(counts.get(n, 0)) for n, total in chain.health.items()}
            if "gradients" in counts and not self.shared:
                health["gradients"] += 1
            accepted = chain.accepted + (1 if accepted is None else accepted)
            parts = (*chain.parts[:place], part, *chain.parts[place + 1 :])
            return Combination(kernel.position(part), accepted, chain.squared_jump, health, parts)

        return tuple(map(after, chains, move(kernel, parts, stepping)))

    def _advanced(self, chains: Chains, move: Move, key: Array) -> Chains:
        zeros = jax.tree.map(jnp.zeros_like, (chains[0].accepted, chains[0].health))
        blank = tuple(chain._replace(accepted=zeros[0], health=zeros[1]) for chain in chains)
        return tuple(
            new._replace(squared_jump=squared_distance(new.position, old.position))
            for new, old in zip(self.sweep(blank, move, key), chains, strict=True)
        )

    def step(self, state: Combination, key: Array) -> Combination:
        return self._advanced((state,), lambda k, parts, key: (k.step(parts[0], key),), key)[0]

    def coupling(self) -> Coupling:
        def step(first: Combination, second: Combination, key: Array) -> PyTree:
            return self._advanced(
                (first, second),
                lambda k, parts, key: k.coupling().step(parts[0], parts[1], key),
                key,
            )

        each = [kernel.coupling() for kernel in self.kernels]
        return Coupling(step, any(c.meets for c in each), any(c.claimed for c in each))

    def position(self, state: Combination) -> PyTree:
        return state.position

    def info(self, state: Combination) -> Info:
        return Info(state.health, state.accepted)

    def observe(self, state: Combination) -> dict[str, PyTree]:
        return {"position": state.position, "accepted": state.accepted}

    def refusals(self, state: Combination) -> dict[str, Array]:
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

    def constants(self) -> dict[str, Constant]:
        """The kernels' own. A name that two of them have takes the kernel's number: `1.scale`."""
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


def _begun(kernel: Transition, position: PyTree, key: Array) -> PyTree:
    state = begin(kernel, kernel.start_at(position), key)
    name = name_of(kernel).replace("{", "{{").replace("}", "}}")
    complaint = f"the start has shape {{}}, but the position of `{name}` has {{}}"
    require_same_shapes(position, kernel.position(state), complaint)
    return state


def _carried(kernel: Transition, state: PyTree, position: PyTree, key: Array) -> PyTree:
    """The state at another position. Only what `init` derives from a position is made anew."""
    program = jax.make_jaxpr(lambda x: _begun(kernel, x, jax.random.key(0)))(position)
    derived = iter(map(any, dependence(program)))
    fresh = _begun(kernel, position, key)
    return jax.tree.map(lambda new, old: new if next(derived) else old, fresh, state)


@pytree
class Cycle(Combined):
    name = "cycle"

    def sweep(self, chains: Chains, move: Move, key: Array) -> Chains:
        for index, own in enumerate(jax.random.split(key, len(self.kernels))):
            chains = self.take(index, chains, move, own)
        return tuple(c._replace(accepted=c.accepted / len(self.kernels)) for c in chains)


@pytree
class Gibbs(Cycle):
    name = "gibbs"


@pytree
class Mixture(Combined):
    name = "mixture"

    weights: np.ndarray

    def sweep(self, chains: Chains, move: Move, key: Array) -> Chains:
        """Chains that run side by side draw different lots, so every kernel's step is computed."""
        lot, *keys = jax.random.split(key, len(self.kernels) + 1)
        chosen, taken = jax.random.categorical(lot, jnp.log(self.weights)), chains
        for index, own in enumerate(keys):
            taken = select(chosen == index, self.take(index, chains, move, own), taken)
        return taken

    def constants(self) -> dict[str, Constant]:
        weights = Constant(("weights",), self.weights, NON_NEGATIVE, own=True)
        return super().constants() | {"weights": weights}


def _combined(
    kind: type[Combined], given: Sequence[object], target: ScalarFunction | None, *more: PyTree
) -> Transition:
    if not given:
        raise InputError(f"{name_of(kind)} needs at least one kernel or update")
    kernels = tuple(map(as_kernel, given))
    inner = [k for k in kernels if isinstance(k, Constrained)]
    if len(inner) == len(kernels) and target is None:
        return Constrained(_combined(kind, [k.kernel for k in inner], None, *more), inner[0].chart)
    targets = [k.target for k in kernels if isinstance(k, GradientSampler)]
    shared = len(targets) == len(kernels) and all(_same(each, targets[0]) for each in targets)
    return kind(kernels, target, shared, *more)


def _same(first: ScalarFunction, second: ScalarFunction) -> bool:
    flat: PyTree = map(jax.tree.flatten, (first, second))
    (leaves, structure), (others, other) = flat
    return bool(structure == other) and all(
        a is b or (isinstance(a, float) and isinstance(b, float) and a == b)
        for a, b in zip(leaves, others, strict=True)
    )


def cycle(*kernels: Kernel) -> Transition:
    """A step of each kernel in turn. They must have one target, and one shape of position.

    When another kernel has moved the chain, what `init` derives from the position is made anew,
    and the rest of a kernel's state stays. A constant that several have is named with the number
    of its kernel, as in `1.step_size`.
    """
    return _combined(Cycle, kernels, None)


def mixture(kernels: Sequence[Kernel], weights: Numbers | None = None) -> Transition:
    """A step of one of the kernels, drawn in proportion to `weights`; otherwise as `cycle`."""
    if not isinstance(kernels, Sequence):
        raise InputError(f"kernels must be a list, got {type(kernels).__name__}")
    shares = np.ones(len(kernels)) if weights is None else weights
    shares = constant("weights", shares, NON_NEGATIVE, array=True)
    if kernels and (np.shape(shares) != (len(kernels),) or not np.any(shares)):
        raise InputError(f"weights must be {len(kernels)} numbers, not all 0: one for each kernel")
    return _combined(Mixture, kernels, None, shares)


@pytree
class _Update(Described):
    function: Function

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def described(self) -> Function:
        return self.function

    def __call__(self, position: PyTree, key: Array) -> PyTree:
        new = self.function(dict(position) if isinstance(position, dict) else position, key)
        return position | new if isinstance(position, dict) and isinstance(new, dict) else new


def gibbs(*updates: Function | Kernel, log_density: Function | None = None) -> Transition:
    """A sweep that draws each block from its conditional distribution, in turn.

    Args:
        updates: Each is `update(position, key) -> position`, or a kernel. For a position that is a
            dict, an update need only return the entries that it has drawn.
        log_density: Of the joint distribution. `ergodicity` can say more with it.

    >>> import jax, jbea
    >>> def draw(name, other):
    ...     return lambda p, key: {name: 0.6 * p[other] + 0.8 * jax.random.normal(key)}
    >>> kernel = gibbs(draw("x", "y"), draw("y", "x"))
    >>> round(float(jbea.run(kernel, {"x": 0.0, "y": 0.0}, key=0).variance["position"]["x"]), 1)
    1.0
    """

    def as_step(update: PyTree) -> object:
        if adopt(update) is not None:
            return update
        return function_kernel(_Update(as_pytree(function_kernel(update).transition)))

    target = None if log_density is None else as_log_density(log_density)
    if target and isinstance(target.function, FreeDensity):
        raise InputError(
            "the log_density of gibbs must take the position that the updates take, and that of "
            "this model is in unconstrained coordinates: leave it out"
        )
    return _combined(Gibbs, list(map(as_step, updates)), target)
