"""A kernel's chain, held at one size far from 0, with the factor by which each step grows it.

So a path can neither overflow nor underflow, and whatever the kernel adds to a state is negligible.
Each step is taken at a second size too, with the same draws. The two must agree, which tests at
every state that the kernel commutes with scaling, and tells a 0 from the rounding that hides it.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.analysis.wrapping import Wrapping
from jbea.core.kernel import Info, Transition
from jbea.core.pytree import as_floats, is_float, like, pytree, select, static
from jbea.engine.batching.plan import begin, checked_step
from jbea.results import PyTree

Degree = float | tuple[float, ...]  # of a leaf, or of each of its entries

LEVEL_IN_FLOAT32 = 40  # the highest: the square of a state of this size is still finite
_SECOND = 0.0856  # the second size, relative to the first. No power of two, so it rounds otherwise
_FILLING = 16  # plain steps, in which a kernel's noise gives a direction to a start such as 0
_WATCHED = 16  # entries of the direction that must settle
_NUDGE = 0.5  # of the length of a start
_APART = 1e-4  # the relative gap between the two sizes' growth, which no rounding explains
_ROUNDINGS = 1024  # by which a step that keeps the size may seem to grow it
_CANCELLED = 1e-5  # a growth below which constants that were made in float32 decide its digits


@dataclass(frozen=True)
class Scaling:
    """How a state scales. Multiplying it by a multiplies each entry by a to its degree.

    Attributes:
        degrees: For the number of each leaf that scales.
        records: The numbers of the leaves that do not bear on the position, and are not updated.
        keys: The numbers of the leaves that are keys, which a step draws from and replaces.
        level: The size at which the steps are taken, as a power of two.
        exact: Whether the kernel commutes with scaling at the size of its start too.
        random: Whether chance was seen to bear on the scaled parts, far out.
    """

    degrees: tuple[tuple[int, Degree], ...] = ()
    records: tuple[int, ...] = ()
    keys: tuple[int, ...] = ()
    level: int = 0
    exact: bool = True
    random: bool = True

    def parts(self, state: PyTree) -> list[Array]:
        leaves = jax.tree.leaves(state)
        return [leaves[number] for number, _ in self.degrees]

    def with_parts(self, state: PyTree, parts: list[Array]) -> PyTree:
        leaves, structure = jax.tree.flatten(state)
        for (number, _), part in zip(self.degrees, parts, strict=True):
            leaves[number] = part.astype(leaves[number].dtype)
        return jax.tree.unflatten(structure, leaves)

    def _each(self, state: PyTree) -> list[tuple[Array, np.ndarray]]:
        """The scaled leaves, with the degree of each entry."""
        return [
            (part, np.resize(degree, part.shape))
            for part, (_, degree) in zip(self.parts(state), self.degrees, strict=True)
        ]

    def scaled(self, state: PyTree, factor: PyTree) -> PyTree:
        def times(part: Array, degrees: np.ndarray) -> Array:
            return _by_degree(degrees, lambda d: part * (factor if d == 1 else factor**d))

        return self.with_parts(state, [times(*pair) for pair in self._each(state)])

    def vector(self, state: PyTree) -> Array:
        """The entries of positive degree side by side, each as the root that has the degree 1."""
        roots = [
            _by_degree(degrees, functools.partial(_root, part)).ravel()
            for part, degrees in self._each(state)
        ]
        return jnp.concatenate(roots)

    def with_vector(self, state: PyTree, vector: Array) -> PyTree:
        """The inverse of `vector`."""
        parts, start = [], 0
        for part, degrees in self._each(state):
            roots = vector[start : start + part.size].reshape(part.shape)
            powers = _by_degree(degrees, lambda d, x=roots: _root(x, 1 / d if d > 0 else 0))
            parts.append(jnp.where(degrees > 0, powers, part))
            start += part.size
        return self.with_parts(state, parts)

    def normalized(self, state: PyTree) -> tuple[PyTree, Array]:
        """The state at the size 1, unless it is 0, and its size."""
        size = length(self.vector(state))
        return self.scaled(state, 1 / jnp.where(size == 0, 1, size)), size


def _by_degree(degrees: np.ndarray, value: PyTree) -> Array:
    """`value(degree)`, with each entry taken from that of its own degree."""
    first, *others = np.unique(degrees).tolist()
    found: Array = value(first)
    for degree in others:
        found = jnp.where(degrees == degree, value(degree), found)
    return found


def _root(x: Array, degree: float) -> Array:
    if degree <= 0:
        return jnp.zeros_like(x)
    if degree == 1:
        return x
    return jnp.sign(x) * (jnp.sqrt(abs(x)) if degree == 2 else abs(x) ** (1 / degree))


def length(vector: Array) -> Array:
    """Without squaring a number that is near the limits of its type."""
    top = jnp.max(abs(vector))
    if vector.size == 1:
        return top
    return top * jnp.sqrt(jnp.sum((vector * (1 / jnp.where(top > 0, top, 1))) ** 2))


def first_state(kernel: Transition, position: PyTree, key: Array) -> PyTree:
    """With the types that steps lead to. A start is made of floats if nothing else would be one."""

    def promoted(position: PyTree) -> PyTree:
        state = begin(kernel, position, key)
        for _ in range(2):  # a float may reach a second leaf through the first
            state = like(state, jax.eval_shape(checked_step, kernel, state, key)[0])
        return state

    if len(jax.tree.leaves(position)) > 1:
        state = promoted(position)
        if any(map(is_float, jax.tree.leaves(state))):
            return state
    return promoted(as_floats(position))


class Grown(NamedTuple):
    inner: PyTree  # at the size 1
    growth: Array  # the logarithm of the last step's factor, or 0 if it vanished
    vanished: Array  # whether that step led to 0. It is then not taken
    zeros: Array  # how many steps have led to 0 so far
    parted: Array  # whether the step grew the two sizes by other factors
    cancelled: Array  # whether it left only the last few digits of the state
    odd: Array  # flips in each step, so that rounding never decides whether a chain has moved


@pytree
class Rescaled(Wrapping[Grown]):
    """Attributes:
    nudge: 1 to move each start in a random direction, which keeps the signs of its entries.
    block: If given, 1 for the entries of a block that is followed by itself, and else 0.
    """

    scaling: Scaling = static()
    nudge: float = 0.0
    block: PyTree = None

    def init(self, position: PyTree, key: Array) -> Grown:
        key, own = jax.random.split(key)
        state, scaling = first_state(self.kernel, position, key), self.scaling
        state, size = scaling.normalized(state if scaling.exact else self._filled(state))
        vector = scaling.vector(state)
        draws = _NUDGE * jax.random.normal(own, vector.shape, vector.dtype)
        nudged = vector + jnp.where(vector < 0, -1, 1) * abs(draws) / vector.size**0.5
        nudged = scaling.normalized(scaling.with_vector(state, nudged))[0]
        no = jnp.zeros((), bool)
        state = select(self.nudge > 0, nudged, state)
        if self.block is not None:
            own = jnp.where((vector * self.block).any(), vector, 1) * self.block
            state = scaling.normalized(scaling.with_vector(state, own))[0]
        return Grown(state, jnp.zeros_like(size), size == 0, jnp.zeros_like(size), no, no, no)

    def _filled(self, state: PyTree) -> PyTree:
        """The scaled parts after some plain steps, whose draws are the same for all chains."""
        scaling = self.scaling

        def step(index: Array, old: PyTree) -> PyTree:
            new = like(self.kernel.step(old, jax.random.fold_in(jax.random.key(0), index)), old)
            size = length(scaling.vector(new))
            return select((size > 0) & jnp.isfinite(size), new, old)

        vector = scaling.vector(last := lax.fori_loop(0, _FILLING, step, state))
        state = scaling.with_parts(state, scaling.parts(last))
        return select(vector.any(), state, scaling.with_vector(state, jnp.ones_like(vector)))

    def step(self, state: Grown, key: Array) -> Grown:
        scaling, old = self.scaling, state.inner

        def at(size: Array) -> PyTree:
            new = like(self.kernel.step(scaling.scaled(old, size), key), old)
            return scaling.scaled(new, 1 / size)

        wide = jnp.result_type(float) == jnp.float64
        level = scaling.level if wide else min(scaling.level, LEVEL_IN_FLOAT32)
        both = jax.vmap(at)(jnp.array([1, _SECOND]) * 2.0**level)
        first, second = (jax.tree.map(lambda x, n=n: x[n], both) for n in range(2))
        first = first if self.block is None else self._within_block(first)
        new, size = scaling.normalized(first)
        other = scaling.vector(second)
        gap = jnp.max(abs(scaling.vector(first) - other))

        # What is left of a 0 is rounding, or is added noise, and neither follows the size.
        eps = max(float(jnp.finfo(part.dtype).eps) for part in scaling.parts(old))
        vanished = (size == 0) | ((gap > eps**0.2 * size) & (size < eps**0.6))
        cancelled = ~vanished & (gap > eps**0.6 * size) & (size < _CANCELLED)
        parted = abs(size - length(other)) > _APART * jnp.maximum(size, 1)

        new = scaling.with_parts(new, select(vanished, scaling.parts(old), scaling.parts(new)))
        leaves, structure = jax.tree.flatten(new)
        for number in scaling.records:
            leaves[number] = jax.tree.leaves(old)[number]
        growth = jnp.log(jnp.where(vanished, 1, size)).astype(state.growth.dtype)
        new = jax.tree.unflatten(structure, leaves)
        return Grown(new, growth, vanished, state.zeros + vanished, parted, cancelled, ~state.odd)

    def _within_block(self, state: PyTree) -> PyTree:
        """Without the noise that was added outside it. NaN if the block bears on the rest."""
        vector = self.scaling.vector(state)
        leaked = length(vector * (1 - self.block)) > jnp.finfo(vector.dtype).eps
        return self.scaling.with_vector(state, jnp.where(leaked, jnp.nan, vector * self.block))

    def position(self, state: Grown) -> list[Array]:
        return [*self.scaling.parts(state.inner), state.odd]

    def info(self, state: Grown) -> Info:
        grew = state.growth > _ROUNDINGS * jnp.finfo(state.growth.dtype).eps
        return Info({"parted": state.parted, "cancelled": state.cancelled, "grew": grew})

    def observe(self, state: Grown) -> dict[str, Array]:
        """A sign tells only which of two mirror images a chain is in, so it is left out.

        With the 1, changes of an entry that has become negligible are within rounding.
        """
        vector = self.scaling.vector(state.inner)
        watched = vector[:: -(-vector.size // _WATCHED)]
        return {"value": state.growth, "direction": 1 + abs(watched), "zeros": state.zeros}

    def refusals(self, state: Grown) -> dict[str, Array]:
        complaint = "a start is 0, which the kernel never leaves: give one that has a direction"
        return {complaint: state.vanished}
