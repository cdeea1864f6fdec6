"""Any prior, or a dict of them, behind one interface."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbea.core.adapters.distributions import is_distribution, is_proper, log_prob_of
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import Described
from jbea.core.adapters.probing import all_ours, as_pytree, unwrapped
from jbea.core.pytree import kind_of, pytree, static
from jbea.mcmc.proposals import Sampled
from jbea.models.priors import support_ends
from jbea.results import Function, InputError, PyTree

_FEW = 4  # parts of one kind, up to which each is taken by itself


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

    def _each_in_groups(self, function: Function, shares: list[PyTree]) -> list[PyTree]:
        """Returns `function(part, its share)` for each part.

        Parts of ours that differ only in their numbers are taken together, to compile less.
        """
        pairs = list(zip(self._leaves(), shares, strict=True))
        alike: dict[object, list[int]] = {}
        for index, pair in enumerate(pairs):
            leaves, structure = jax.tree.flatten(pair)
            kind = structure, *map(kind_of, leaves)
            alike.setdefault(kind if all_ours(structure) else index, []).append(index)
        found: dict[int, PyTree] = {}
        with attributing_errors(f"the {self.role}"):
            for indices in (each for each in alike.values() if len(each) > _FEW):
                stacked = jax.tree.map(lambda *x: jnp.stack(x), *(pairs[i] for i in indices))
                rows = lax.optimization_barrier(jax.vmap(function)(*stacked))
                found |= dict(zip(indices, rows, strict=True))
            return [found[n] if n in found else function(*pair) for n, pair in enumerate(pairs)]

    def sample(self, key: Array) -> PyTree:
        keys = jax.random.split(key, len(self._leaves()))
        draws = iter(self._each_in_groups(lambda part, key: _arrays(part.sample(key)), list(keys)))
        return self.each(lambda part: next(draws))

    def log_prob(self, x: PyTree) -> Array:
        """-inf outside the support, and never NaN."""
        shares: list[PyTree] = []
        self.each(lambda part, share: shares.append(share), x)
        total = sum(self._each_in_groups(log_prob_of, shares))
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
