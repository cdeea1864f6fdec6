"""Any prior, or a dict of them, behind one interface."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.distributions import is_distribution, is_proper, log_prob_of
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import Described
from jbea.core.adapters.probing import all_ours, as_pytree, unwrapped
from jbea.core.pytree import kind_of, pytree, static
from jbea.mcmc.proposals import Sampled
from jbea.models.priors import support_ends
from jbea.results import Function, InputError, PyTree

_FEW = 4  # parts of one kind, up to which each is drawn by itself


@pytree
class Distribution(Described, Sampled):
    """A user's distribution, or a dict of them, behind one interface."""

    parts: PyTree
    role: str = static()

    @property
    def described(self) -> PyTree:
        return self.parts

    @property
    def proper(self) -> bool:
        with attributing_errors(f"the {self.role}"):
            return all(map(is_proper, self._leaves()))

    def _leaves(self) -> list[PyTree]:
        return jax.tree.leaves(self.parts, is_leaf=_is_part)

    def each(self, function: Function, *trees: PyTree) -> PyTree:
        """`function(part, *its share of each tree)`, shaped like the parameters."""
        with attributing_errors(f"the {self.role}"):
            return jax.tree.map(function, self.parts, *trees, is_leaf=_is_part)

    def sample(self, key: Array) -> PyTree:
        """Parts of ours that differ only in their numbers are drawn together, to compile less."""
        parts, keys = self._leaves(), jax.random.split(key, len(self._leaves()))
        alike: dict[object, list[int]] = {}
        for index, part in enumerate(parts):
            leaves, structure = jax.tree.flatten(part)
            kind = structure, *map(kind_of, leaves)
            alike.setdefault(kind if all_ours(structure) else index, []).append(index)
        drawn: dict[int, Array] = {}
        for indices in (each for each in alike.values() if len(each) > _FEW):
            stacked = jax.tree.map(lambda *x: jnp.stack(x), *(parts[i] for i in indices))
            rows = jax.vmap(lambda part, key: part.sample(key))(stacked, keys[np.array(indices)])
            drawn |= dict(zip(indices, rows, strict=True))
        places = itertools.count()

        def draw(part: PyTree) -> PyTree:
            index = next(places)
            return drawn[index] if index in drawn else _arrays(part.sample(keys[index]))

        return self.each(draw)

    def log_prob(self, x: PyTree) -> Array:
        """-inf outside the support, and never NaN."""
        total = sum(jax.tree.leaves(self.each(log_prob_of, x)))
        return jnp.where(jnp.isnan(total), -jnp.inf, total).astype(float)

    def bounds(self, like: PyTree) -> tuple[PyTree, PyTree]:
        """A box around the support, shaped like the parameters. Unknown ends are infinite."""

        def end(side: int, part: PyTree, x: PyTree) -> PyTree:
            return jax.tree.map(
                lambda leaf: jnp.full(leaf.shape, support_ends(part)[side], float), x
            )

        return self.each(partial(end, 0), like), self.each(partial(end, 1), like)


def _arrays(draw: PyTree) -> PyTree:
    return jax.tree.map(jnp.asarray, draw, is_leaf=_is_part)


def _is_part(node: object) -> bool:
    return not isinstance(node, dict)


def as_distribution(value: object, role: str) -> Distribution:
    def check(part: PyTree) -> PyTree:
        if not is_distribution(part):
            raise InputError(
                f"the {role} must have sample(key) and log_prob(x), as bea.uniform(0, 1) has, or "
                f"be a dict of such; got {type(unwrapped(part)).__name__}"
            )
        return as_pytree(part)

    if isinstance(value, Distribution):
        return value
    if isinstance(value, dict) and not value:
        raise InputError(f"the {role} is an empty dict")
    return Distribution(jax.tree.map(check, value, is_leaf=_is_part), role)
