"""A strategy on an objective as a Markov kernel: the raw chain, and the normalized one."""

from typing import ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import ScalarFunction, expecting, noise_of, scalar_function
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.constants import Constant, Parametrized, by_short_name, constant, constants_in
from jbea.core.draws import U32, wrap
from jbea.core.kernel import Info, StrategyParts, Transition
from jbea.core.pytree import Scalar, as_floats, pytree, replace, static
from jbea.core.strategy import Evolution, PeerStrategy, Strategy
from jbea.core.vectors import as_position, is_single, log_norm
from jbea.es.objectives import ellipsoid, p_norm, star
from jbea.es.reduction import Reduced
from jbea.es.remembered_values import RememberedValues, values_to_remember
from jbea.es.sampling import Sampling
from jbea.es.selection import comparable, ties
from jbea.results import Function, InputError, PyTree

# Candidates lie at least |optimum| / this from it, or rounding would hide their steps.
_CLEARANCE = 64


class ChainState(NamedTuple):
    position: PyTree  # X in the raw chain, Z = (X - optimum) / sigma in the normalized one
    sigma: Array  # always 1 in the normalized chain
    log_eta: Array  # ln(sigma' / sigma) in the last step
    search: PyTree  # the strategy's own state, without its mean and sigma
    health: dict[str, Array]
    parent_noise: PyTree = None  # the key of a parent's noise, if that is not drawn again
    remembered: RememberedValues | None = None


class Generation(NamedTuple):
    search: PyTree  # the strategy's state after it
    state: ChainState  # the chain's, with only its counts and its memory brought up to date
    candidates: Array
    values: Array


@pytree
class Chain(Transition[ChainState]):
    """The raw chain (X, sigma). On its way to an optimum it underflows."""

    name = "chain"

    strategy: PyTree  # as it was given
    objective: ScalarFunction
    sigma: Scalar

    def init(self, position: PyTree, key: Array) -> ChainState:
        return self._first(self._filled(position), self.sigma, key)

    def step(self, state: ChainState, key: Array) -> ChainState:
        return self.evaluating(state, key)[0]

    def evaluating(self, state: ChainState, key: Array) -> tuple[ChainState, Array, Array]:
        """Returns the state after a step of the raw chain, the candidates, and their values."""
        after = self._generation(state, self._search(state, state.sigma), key)
        log_eta = jnp.log(after.search.sigma / state.sigma)
        return self._packed(after.state, after.search, log_eta), after.candidates, after.values

    def with_remembered_values(self, state: ChainState, search: PyTree) -> PyTree:
        """Returns `search` with the values that its remembered points have now."""
        if not (remembered := state.remembered):
            return search
        words = remembered.noise_keys if noise_of(self.objective) else None
        return remembered.refreshed(search, self._values(state, remembered.points, words))

    @property
    def remembers(self) -> bool:
        """Whether the first candidate is a parent whose value a real run would not ask for."""
        noise = noise_of(self.objective)
        return self.rule.elitist and not (noise and noise.reevaluate)

    @property
    def rule(self) -> Evolution:
        return as_strategy(self.strategy)

    def strategy_parts(self) -> StrategyParts:
        return StrategyParts(self.rule, self.objective)

    def constants(self) -> dict[str, Constant]:
        of_objective = constants_in(self.objective, ("objective",), own=False)
        if isinstance(strategy := unwrapped(self.strategy), Parametrized):
            own = (each.under("strategy") for each in strategy.constants().values())
            return by_short_name(own, of_objective)
        return by_short_name(constants_in(strategy, ("strategy",)), of_objective)

    def position(self, state: ChainState) -> PyTree:
        return state.position

    def info(self, state: ChainState) -> Info:
        return Info(state.health, log_eta=state.log_eta)

    def observe(self, state: ChainState) -> dict[str, Array]:
        return {
            "log_eta": state.log_eta,
            "log_norm": log_norm(state.position),
            "log_sigma": jnp.log(state.sigma),
        }

    def refusals(self, state: ChainState) -> dict[str, Array]:
        value = self.objective(self._start(state))
        return {f"{self.objective.label} is NaN at the start": jnp.isnan(value)}

    def candidates(self, position: PyTree) -> int:
        """Returns how many points the strategy ranks in each generation."""
        state = self.init(position, jax.random.key(0))
        return len(self.rule.ask(self._search(state, state.sigma), jax.random.key(0))[0])

    def _start(self, state: ChainState) -> PyTree:
        return state.position

    def _placed(self, mean: Array, candidates: Array) -> Array:
        """Returns the points at which the objective is evaluated for these candidates."""
        return candidates

    def _filled(self, position: PyTree) -> PyTree:
        """Returns the start in floats. One number fills the strategy's dimension."""
        position = as_floats(as_position(position))
        return jnp.full(self.rule.dim or 1, position) if is_single(position) else position

    def _first(self, position: PyTree, sigma: Scalar, key: Array) -> ChainState:
        mean = ravel_pytree(position)[0]
        search = self.rule.init(mean, jnp.asarray(sigma, mean.dtype))
        health = {"nan": jnp.int32(0), "ties": jnp.int32(0)}
        keeps_noise = self.remembers and noise_of(self.objective)
        parent_noise = jax.random.bits(key, (2,), U32) if keeps_noise else None
        zero = jnp.zeros((), mean.dtype)
        state = self._packed(
            ChainState(position, zero, zero, None, health, parent_noise), search, zero
        )
        later = jax.eval_shape(lambda: self._generation(state, search, jax.random.key(0))[0])
        return self._packed(state, with_draws(search, later), zero)

    def _search(self, state: ChainState, sigma: Array) -> PyTree:
        return replace(state.search, mean=ravel_pytree(state.position)[0], sigma=sigma)

    def _packed(self, state: ChainState, search: PyTree, log_eta: Array) -> ChainState:
        with expecting(f"the sigma of `{name_of(self.strategy)}` must be one number"):
            chex.assert_rank(search.sigma, 0)
        position = ravel_pytree(state.position)[1](search.mean)
        rest = replace(search, mean=None, sigma=None)
        return ChainState(position, jnp.asarray(search.sigma), log_eta, rest, *state[4:])

    def _values(self, state: ChainState, candidates: Array, words: Array | None) -> Array:
        mean, unravel = ravel_pytree(state.position)
        points = self._placed(mean, candidates)
        if words is None:
            return jax.vmap(lambda x: self.objective(unravel(x)))(points)
        return jax.vmap(lambda x, w: self.objective(unravel(x), wrap(w)))(points, words)

    def _generation(self, state: ChainState, search: PyTree, key: Array) -> Generation:
        """Asks for candidates, evaluates them, and tells the strategy their values."""
        key, noise = jax.random.split(key) if noise_of(self.objective) else (key, None)
        before, words = self.with_remembered_values(state, search), None
        candidates, search = self.rule.ask(before, key)
        if noise is not None:
            words = jax.random.key_data(jax.random.split(noise, len(candidates)))
            words = (
                words
                if state.parent_noise is None
                else jnp.concatenate([state.parent_noise[None], words[1:]])
            )
        values = self._values(state, candidates, words)
        if (
            words is not None and state.parent_noise is not None
        ):  # a child that ties replaces its parent
            state = state._replace(parent_noise=words[::-1][jnp.argmin(comparable(values)[::-1])])
        values = lax.optimization_barrier(values)
        failed = jnp.isnan(values)
        health = {"nan": jnp.sum(failed.astype(np.int32), dtype=np.int32), "ties": ties(values)}
        told = self.rule.tell(search, jnp.where(failed, jnp.inf, values))
        remembered = state.remembered and state.remembered.after(
            before, told, candidates, values, words
        )
        return Generation(
            told, state._replace(health=health, remembered=remembered), candidates, values
        )


@pytree
class Normalized(Chain):
    """The chain Z = (X - optimum) / sigma, which can run for ever."""

    name = "normalized"
    sloping: ClassVar[bool] = False

    optimum: PyTree
    radius: Scalar
    reduced: bool = static(default=False)

    @property
    def rule(self) -> Evolution:
        rule = as_strategy(self.strategy)
        return Reduced(rule, self.sloping) if self.reduced and isinstance(rule, Sampling) else rule

    def init(self, position: PyTree, key: Array) -> ChainState:
        mean, unravel = ravel_pytree(self._filled(position))
        state = self._first(unravel((mean - self._centre(mean.size)) / self.sigma), 1.0, key)
        return state._replace(
            remembered=values_to_remember(self.rule, self._search(state, state.sigma))
        )

    def step(self, state: ChainState, key: Array) -> ChainState:
        one = jnp.ones_like(state.sigma)
        search, state, *_ = self._generation(state, self._search(state, one), key)
        eta = search.sigma
        if normalize := self.rule.normalize:
            # It may divide the mean by the new scale itself, or leave that scale in sigma.
            probe = normalize(replace(search, mean=jnp.ones_like(search.mean)))
            search, eta = normalize(search), probe.sigma / probe.mean[0]
        search = replace(search, mean=search.mean / search.sigma, sigma=one)
        if state.remembered:
            state = state._replace(remembered=state.remembered.moved(lambda points: points / eta))
        return self._packed(state, search, jnp.log(eta))

    def observe(self, state: ChainState) -> dict[str, Array]:
        return {"log_eta": state.log_eta, "log_norm": log_norm(state.position)}

    def strategy_parts(self) -> StrategyParts:
        return StrategyParts(self.rule, self.objective, self.optimum, self.sigma)

    def start_at(self, position: PyTree) -> PyTree:
        z, unravel = ravel_pytree(position)
        return unravel(self._centre(z.size) + self.sigma * z)

    def _centre(self, dim: int) -> Array:
        centre = ravel_pytree(self.optimum)[0].astype(float)
        if centre.size not in (1, dim):
            raise InputError(f"optimum has {centre.size} numbers, but the dimension is {dim}")
        return centre

    def _start(self, state: ChainState) -> PyTree:
        return self.start_at(state.position)

    def _placed(self, mean: Array, candidates: Array) -> Array:
        """Returns the candidates, scaled to about `radius` from the optimum.

        A scaling-invariant function ranks them the same at any scale, and here it neither
        overflows nor saturates, however large Z is.
        """
        size = jnp.sum(mean**2) + (0 if self.rule.elitist else mean.size)
        scale = self.radius / jnp.sqrt(jnp.where(size > 0, size, 1))
        centre = self._centre(mean.size)[None]
        return jnp.asarray(centre + lax.optimization_barrier(scale) * candidates)


def with_draws(first: PyTree, later: PyTree) -> PyTree:
    """Returns `first` with zeros in each field that is None there and holds draws `later`."""
    return jax.tree.map(
        lambda a, b: jax.tree.map(jnp.zeros_like, b) if a is None else a,
        first,
        later,
        is_leaf=lambda node: node is None,
    )


def as_objective(f: object) -> ScalarFunction:
    if any(f is factory for factory in (ellipsoid, p_norm, star)):
        raise InputError(f"es.{name_of(f)} makes an objective: call it, as in es.{name_of(f)}()")
    return scalar_function(f, "objective")


def chain(strategy: Strategy, f: Function, *, sigma: Scalar = 1.0) -> Chain:
    """Returns the kernel of a strategy as it minimizes `f`, from the step size `sigma`.

    Its state has `position` (the mean X, shaped like the start), `sigma` and `log_eta`.
    """
    return Chain(as_strategy(strategy).given(), as_objective(f), constant("sigma", sigma))


def normalized(
    strategy: Strategy, f: Function, optimum: PyTree = 0.0, *, sigma: Scalar = 1.0
) -> Normalized:
    """Returns the kernel of Z = (X - optimum) / sigma. A start is X, and `position` is Z.

    Z is a Markov chain if the strategy ranks, has no scale of its own, and `f` is
    scaling-invariant about `optimum`. The analyses check that; this function does not.

    After each generation the mean is divided by sigma, and sigma is set to 1. A strategy with
    other fields in the unit of sigma has a method `normalize(state)`, which does all of that.
    Values of `f` that it remembers need no care: their points are evaluated anew.
    """
    optimum = as_position(optimum, "optimum")
    leaves = [leaf for leaf in jax.tree.leaves(optimum) if isinstance(leaf, np.ndarray)]
    radius = max([1.0, *(float(np.abs(leaf).max()) / _CLEARANCE for leaf in leaves)])
    optimum = jax.tree.map(lambda leaf: leaf.astype(float), optimum)
    own = unwrapped(strategy)
    given = as_strategy(own.converging() if isinstance(own, PeerStrategy) else strategy).given()
    return Normalized(given, as_objective(f), constant("sigma", sigma), optimum, radius)
