"""A strategy on an objective as a Markov kernel: the raw chain, and the normalized one."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.border.adoption import as_strategy
from jbea.core.border.functions import ScalarFunction, expecting, noise_of, scalar_function
from jbea.core.border.naming import name_of
from jbea.core.constants import constant
from jbea.core.draws import U32, wrap
from jbea.core.kernel import Evolving, Info, Transition
from jbea.core.parametrized import Constant, by_short_name, constants_in
from jbea.core.pytree import Scalar, as_floats, pytree, replace
from jbea.core.strategy import Evolution, Strategy
from jbea.core.vectors import as_position, is_single
from jbea.es.objectives import ellipsoid, p_norm, star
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
    luck: PyTree = None  # the key of a parent's noise, if that is not drawn again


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
        search, state = self._generation(state, self._search(state, state.sigma), key)
        return self._packed(state, search, jnp.log(search.sigma / state.sigma))

    @property
    def remembers(self) -> bool:
        """Whether the first candidate is a parent whose value a real run would not ask for."""
        noise = noise_of(self.objective)
        return self.rule.keeps_parent() and not (noise and noise.reevaluate)

    @property
    def rule(self) -> Evolution:
        return as_strategy(self.strategy)

    def evolving(self) -> Evolving:
        return Evolving(self.rule, self.objective)

    def constants(self) -> dict[str, Constant]:
        of_objective = constants_in(self.objective, ("objective",), own=False)
        return by_short_name(constants_in(self.strategy, ("strategy",)), of_objective)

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
        """How many points the strategy ranks in each generation."""
        state = self.init(position, jax.random.key(0))
        return len(self.rule.ask(self._search(state, state.sigma), jax.random.key(0))[0])

    def _start(self, state: ChainState) -> PyTree:
        return state.position

    def _placed(self, mean: Array, candidates: Array) -> Array:
        """Where the objective is evaluated."""
        return candidates

    def _filled(self, position: PyTree) -> PyTree:
        """A single number stands for a vector of the strategy's dimension."""
        position = as_floats(as_position(position))
        return jnp.full(self.rule.dim or 1, position) if is_single(position) else position

    def _first(self, position: PyTree, sigma: Scalar, key: Array) -> ChainState:
        mean = ravel_pytree(position)[0]
        search = self.rule.init(mean, jnp.asarray(sigma, mean.dtype))
        health = {"nan": jnp.int32(0), "ties": jnp.int32(0)}
        lucky = self.remembers and noise_of(self.objective)
        luck, zero = jax.random.bits(key, (2,), U32) if lucky else None, jnp.zeros((), mean.dtype)
        state = self._packed(ChainState(position, zero, zero, None, health, luck), search, zero)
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

    def _generation(
        self, state: ChainState, search: PyTree, key: Array
    ) -> tuple[PyTree, ChainState]:
        """Ask, evaluate, tell. Returns the strategy's state, and `state` with its new counts."""
        key, noise = jax.random.split(key) if noise_of(self.objective) else (key, None)
        mean, unravel = ravel_pytree(state.position)
        candidates, search = self.rule.ask(search, key)
        points = self._placed(mean, candidates)
        if noise is None:
            values = jax.vmap(lambda x: self.objective(unravel(x)))(points)
        else:
            words = jax.random.key_data(jax.random.split(noise, len(points)))
            words = words if state.luck is None else jnp.concatenate([state.luck[None], words[1:]])
            values = jax.vmap(lambda x, w: self.objective(unravel(x), wrap(w)))(points, words)
            if state.luck is not None:  # a child that ties replaces its parent
                state = state._replace(luck=words[::-1][jnp.argmin(comparable(values)[::-1])])
        values = lax.optimization_barrier(values)
        failed = jnp.isnan(values)
        health = {"nan": jnp.sum(failed.astype(np.int32), dtype=np.int32), "ties": ties(values)}
        told = self.rule.tell(search, jnp.where(failed, jnp.inf, values))
        return told, state._replace(health=health)


@pytree
class Normalized(Chain):
    """The chain Z = (X - optimum) / sigma, which can run for ever."""

    name = "normalized"

    optimum: PyTree
    radius: Scalar

    def init(self, position: PyTree, key: Array) -> ChainState:
        mean, unravel = ravel_pytree(self._filled(position))
        return self._first(unravel((mean - self._centre(mean.size)) / self.sigma), 1.0, key)

    def step(self, state: ChainState, key: Array) -> ChainState:
        one = jnp.ones_like(state.sigma)
        search, state = self._generation(state, self._search(state, one), key)
        eta = search.sigma
        if normalize := self.rule.normalizer():
            # It may divide the mean by the new scale itself, or leave that scale in sigma.
            probe = normalize(replace(search, mean=jnp.ones_like(search.mean)))
            search, eta = normalize(search), probe.sigma / probe.mean[0]
        search = replace(search, mean=search.mean / search.sigma, sigma=one)
        return self._packed(state, search, jnp.log(eta))

    def observe(self, state: ChainState) -> dict[str, Array]:
        return {"log_eta": state.log_eta, "log_norm": log_norm(state.position)}

    def evolving(self) -> Evolving:
        return Evolving(self.rule, self.objective, self.optimum, self.sigma)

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
        """The candidates, scaled to about `radius` from the optimum.

        A scaling-invariant function ranks them the same at any scale, and here it neither
        overflows nor saturates, however large Z is.
        """
        size = jnp.sum(mean**2) + (0 if self.rule.keeps_parent() else mean.size)
        scale = self.radius / jnp.sqrt(jnp.where(size > 0, size, 1))
        centre = self._centre(mean.size)[None]
        return jnp.asarray(centre + lax.optimization_barrier(scale) * candidates)


def with_draws(first: PyTree, later: PyTree) -> PyTree:
    """A field that init leaves None, and that holds the draws from then on, starts as zeros."""
    return jax.tree.map(
        lambda a, b: jax.tree.map(jnp.zeros_like, b) if a is None else a,
        first,
        later,
        is_leaf=lambda node: node is None,
    )


def log_norm(position: PyTree) -> Array:
    """ln|x|, without squaring a number that is near the limits of its type."""
    x = ravel_pytree(position)[0]
    top = jnp.maximum(jnp.max(jnp.abs(x)), jnp.finfo(x.dtype).tiny)
    return jnp.log(top * jnp.sqrt(jnp.maximum(jnp.sum((x * (1 / top)) ** 2), 1)))


def as_objective(f: object) -> ScalarFunction:
    if any(f is factory for factory in (ellipsoid, p_norm, star)):
        raise InputError(f"es.{name_of(f)} makes an objective: call it, as in es.{name_of(f)}()")
    return scalar_function(f, "objective")


def chain(strategy: Strategy, f: Function, *, sigma: Scalar = 1.0) -> Chain:
    """The kernel of a strategy as it minimizes `f`, from the step size `sigma`.

    Its state has `position` (the mean X, shaped like the start), `sigma` and `log_eta`.
    """
    return Chain(as_strategy(strategy).given(), as_objective(f), constant("sigma", sigma))


def normalized(
    strategy: Strategy, f: Function, optimum: PyTree = 0.0, *, sigma: Scalar = 1.0
) -> Normalized:
    """The kernel of Z = (X - optimum) / sigma. A start is a value of X, and `position` is Z.

    Z is a Markov chain if the strategy ranks, has no scale of its own, and `f` is
    scaling-invariant about `optimum`. The analyses check that; this function does not.

    After each generation the mean is divided by sigma, and sigma is set to 1. A strategy with
    other fields in the unit of sigma has a method `normalize(state)`, which does all of that.
    """
    optimum = as_position(optimum, "optimum")
    leaves = [leaf for leaf in jax.tree.leaves(optimum) if isinstance(leaf, np.ndarray)]
    radius = max([1.0, *(float(np.abs(leaf).max()) / _CLEARANCE for leaf in leaves)])
    optimum = jax.tree.map(lambda leaf: leaf.astype(float), optimum)
    return Normalized(
        as_strategy(strategy).given(), as_objective(f), constant("sigma", sigma), optimum, radius
    )
