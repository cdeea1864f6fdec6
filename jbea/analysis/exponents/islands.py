"""A population of chains that is weighted by growth to a power, and resampled in each step.

The product of its mean weights over t steps is an unbiased estimate of E|x_t|^p.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jbea.analysis.exponents.rescaled import Grown, Rescaled, length
from jbea.analysis.wrapping import Wrapping
from jbea.core.generators import U32
from jbea.core.kernel import Info
from jbea.core.pytree import is_float, pytree, select, static
from jbea.numerics.resampling import systematic_resampling
from jbea.results import PyTree

POWERS = (1, 2, 4)  # of the weights, whose means tell how many of them share their variance
_SPREADING = 4  # steps that a start inside the subspace gets to leave it
_LEFT = 1e-9  # of a state, below which only rounding lies outside a subspace


class Island(NamedTuple):
    members: PyTree  # the states, with a first axis over the members
    log_means: Array  # of the last weights to each of `POWERS`; 0 if all were 0
    health: dict[str, Array]


@pytree
class Islands(Wrapping[Island]):
    """Attributes:
    order: The power p.
    size: The members of an island.
    head_start: The most plain steps that a member takes before it is first weighted.
    removed: Orthonormal columns, or columns of zeros. After each step a state loses its part
        along them, so that what lies outside an invariant subspace is followed by itself.
    """

    kernel: Rescaled
    order: float
    size: int = static()
    head_start: PyTree
    removed: PyTree = None

    @property
    def batched(self) -> bool:
        return False

    def init(self, position: PyTree, key: Array) -> Island:
        key, walking = jax.random.split(key)
        members = jax.vmap(lambda key: self._first(position, key))(jax.random.split(key, self.size))
        members = members if self.removed is not None else self._walked(members, walking)
        health = dict.fromkeys(("parted", "vanished", "extinct"), jnp.int32(0))
        return Island(members, jnp.zeros(len(POWERS)), health)

    def _walked(self, members: PyTree, key: Array) -> PyTree:
        """Returns the members where plain paths go, some early on the way and most at its end.

        A regime that carries a moment may lie behind a step that shrinks the state so much that no
        weighted member survives it. One that starts there shows its growth.
        """
        steps = self.head_start * jnp.minimum(2 * jnp.arange(self.size) / self.size, 1) ** 4

        def walk(index: Array, members: PyTree) -> PyTree:
            keys = jax.random.split(jax.random.fold_in(key, index), self.size)
            moved = jax.vmap(self._moved)(members, keys)
            return jax.vmap(select)((index < steps) & ~moved.vanished, moved.inner, members)

        return jax.lax.fori_loop(0, self.head_start, walk, members)

    def _first(self, position: PyTree, key: Array) -> PyTree:
        key, own = jax.random.split(key)
        state = self.kernel.init(position, key)
        if self.removed is None:
            return state.inner

        def spread(index: Array, state: Grown) -> Grown:
            moved = self.kernel.step(state, jax.random.fold_in(own, index))
            return Grown(*select(self._outside(state).vanished, moved, state))

        return self._outside(jax.lax.fori_loop(0, _SPREADING, spread, state)).inner

    def _outside(self, state: Grown) -> Grown:
        scaling = self.kernel.scaling
        vector = scaling.vector(state.inner)
        vector = vector - self.removed @ (vector @ self.removed)
        size = length(vector)
        vanished = state.vanished | (size < _LEFT)
        size = jnp.where(vanished, 1, size)
        inner = select(vanished, state.inner, scaling.with_vector(state.inner, vector / size))
        return state._replace(inner=inner, growth=state.growth + jnp.log(size), vanished=vanished)

    def _moved(self, member: PyTree, key: Array) -> Grown:
        leaves, structure = jax.tree.flatten(member)
        for number in self.kernel.scaling.keys:  # or the copies of a member would never part
            key, own = jax.random.split(key)
            fresh = functools.partial(jax.random.fold_in, data=jax.random.bits(own, dtype=U32))
            leaves[number] = jax.vmap(fresh)(leaves[number].ravel()).reshape(leaves[number].shape)
        member, zero, no = jax.tree.unflatten(structure, leaves), jnp.zeros(()), jnp.zeros((), bool)
        state = self.kernel.step(Grown(member, zero, no, zero, no, no, no), key)
        return state if self.removed is None else self._outside(state)

    def step(self, state: Island, key: Array) -> Island:
        moving, picking = jax.random.split(key)
        moved = jax.vmap(self._moved)(state.members, jax.random.split(moving, self.size))
        extinct = moved.vanished.all()
        logs = jnp.where(moved.vanished & ~extinct, -jnp.inf, self.order * moved.growth * ~extinct)
        weights = jnp.exp(logs - logs.max())
        log_means = jnp.stack([n * logs.max() + jnp.log(jnp.mean(weights**n)) for n in POWERS])
        picks = systematic_resampling(weights, self.size, jax.random.uniform(picking))
        # A NaN must reach the engine, which counts it, even if its member is not picked.
        sound = [~jnp.isnan(x).any() for x in jax.tree.leaves(moved.inner) if is_float(x)]
        log_means = jnp.where(jnp.stack(sound).all(), log_means, math.nan)
        counts = {
            "parted": moved.parted.sum(),
            "vanished": moved.vanished.sum(),
            "extinct": extinct,
        }
        members = jax.tree.map(lambda x: x[picks], moved.inner)
        return Island(members, log_means, jax.tree.map(jnp.int32, counts))

    def position(self, state: Island) -> Array:
        return state.log_means

    def info(self, state: Island) -> Info:
        return Info(state.health)

    def observe(self, state: Island) -> Array:
        return state.log_means
