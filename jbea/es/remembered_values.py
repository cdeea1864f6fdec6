"""Values of the objective that a strategy remembers, while its chain is being normalized.

Each normalization makes them stale. So the chain keeps the point behind each such value, scales it
with the mean, and evaluates it anew in each generation. Those evaluations are not counted.
"""

import contextlib
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.generators import U32
from jbea.core.pytree import is_float, pytree, replace, static
from jbea.core.strategy import Evolution
from jbea.core.tracing import dependence
from jbea.core.vectors import by_name
from jbea.results import InputError, PyTree

_MOVED = {"mean", "sigma"}


@pytree
class RememberedValues:
    """The points behind the values in a strategy's `fields`, one row for each entry.

    Attributes:
        known: Whether the entry is the value of its point. What `init` put there is not.
        noise_keys: The words of the key of each point's noise, which stays as it was.
        negated: The fields that hold each value with its sign changed, as a fitness.
    """

    fields: tuple[str, ...] = static()
    points: Array
    known: Array
    noise_keys: Array
    negated: tuple[str, ...] = static(default=())

    @classmethod
    def empty(cls, fields: tuple[str, ...], search: PyTree, negated: tuple[str, ...] = ()) -> Self:
        """Returns a record of these fields, in which no point is known yet."""
        size, mean = sum(jnp.size(by_name(search)[name]) for name in fields), search.mean
        points = jnp.zeros((size, mean.size), mean.dtype)
        return cls(fields, points, jnp.zeros(size, bool), jnp.zeros((size, 2), U32), negated)

    def entries(self, search: PyTree) -> Array:
        leaves = by_name(search)
        return jnp.concatenate(
            [self._signed(name, jnp.ravel(leaves[name])) for name in self.fields]
        )

    def _signed(self, name: str, values: Array) -> Array:
        return -values if name in self.negated else values

    def refreshed(self, search: PyTree, values: Array) -> PyTree:
        """Returns `search` with these values of the points in its fields."""
        leaves, rest = by_name(search), jnp.where(self.known, values, self.entries(search))
        for name in self.fields:
            own, rest = jnp.split(rest, [leaves[name].size])
            leaves[name] = (
                self._signed(name, own).reshape(leaves[name].shape).astype(leaves[name].dtype)
            )
        return jax.tree.unflatten(jax.tree.structure(search), list(leaves.values()))

    def after(
        self,
        before: PyTree,
        told: PyTree,
        candidates: Array,
        values: Array,
        noise_keys: Array | None,
    ) -> Self:
        """Returns the points after a generation.

        Each value that `tell` leaves in the fields is a candidate's, or was in them before.
        """
        offered = jnp.concatenate([values, jnp.where(self.known, self.entries(before), jnp.nan)])
        same = (self.entries(told)[:, None] == offered[None]) & jnp.isfinite(offered)[None]

        def follow(new: Array, old: Array) -> Array:
            return jnp.concatenate([new, old]).at[jnp.argmax(same, 1)].get(mode="promise_in_bounds")

        noise_keys = self.noise_keys if noise_keys is None else follow(noise_keys, self.noise_keys)
        points = follow(candidates, self.points)
        return type(self)(self.fields, points, same.any(1), noise_keys, self.negated)

    def moved(self, change: Callable[[Array], Array]) -> Self:
        new: Self = replace(self, points=change(self.points))
        return new


def values_to_remember(strategy: Evolution, search: PyTree) -> RememberedValues | None:
    """Returns an empty record if the strategy keeps values and reads them later, or None."""
    fields: tuple[str, ...] = ()
    if strategy.may_remember():
        # A tell that hands the values to the host cannot be followed.
        with contextlib.suppress(InputError):
            fields = _fields_with_values(strategy, jax.tree.map(jnp.asarray, search))
    return RememberedValues.empty(fields, search) if fields else None


def _fields_with_values(strategy: Evolution, search: PyTree) -> tuple[str, ...]:
    """Returns the fields in which the strategy keeps values that it later compares.

    They are found by differentiation, since a derivative follows a value through sorts and
    selections, and ends at a comparison.
    """
    leaves, structure = by_name(search), jax.tree.structure(search)
    asked = jax.eval_shape(lambda: strategy.ask(search, jax.random.key(0))[0])
    values = jnp.zeros(len(asked), search.mean.dtype)
    floats = np.array([name for name, leaf in leaves.items() if is_float(leaf)])

    def generation(values: Array, some: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        state = jax.tree.unflatten(structure, list((leaves | some).values()))
        candidates, state = strategy.ask(state, jax.random.key(0))
        return candidates, by_name(strategy.tell(state, values))

    def reached(held: set[str]) -> set[str]:
        given = values, {name: leaves[name] for name in held}

        def tangents(*moves: PyTree) -> list[Array]:
            found = jax.jvp(lambda *args: generation(*args)[1], given, moves)[1]
            return [found[name] for name in floats]

        return set(floats[dependence(jax.make_jaxpr(tangents)(*given)).any(1)].tolist())

    held: set[str] = set()
    while not held & _MOVED and (more := reached(held) - held):
        held |= more
    if not held or held & _MOVED:  # then it uses values as numbers, and has no normalized chain
        return ()

    names = sorted(leaves)
    reads = dependence(jax.make_jaxpr(lambda some: generation(values, some))(leaves))
    wanted = reads[0] | np.isin(names, list(_MOVED))
    for _ in names:
        wanted = wanted | reads[1:][wanted].any(0)
    return tuple(name for name, read in zip(names, wanted, strict=True) if read and name in held)
