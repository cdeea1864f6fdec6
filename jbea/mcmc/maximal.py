"""A maximal coupling of two proposals, from their draws and their density alone.

The first chain draws X ~ p. The second takes the same point with probability min(1, q / p), and
else its mirror image as often as q allows (Wang, O'Leary and Jacob, 2021). What is then left over
of q is drawn by rejection.

That loop would be long where little is left over, so it has an end, and the law stays exact. With
the share e left over, M tries all fail with probability (1 - e)^M, and so the leftover is drawn
too seldom by e (1 - e)^M. That is also the chance that X was matched, and that of M tries only the
first was left over. In that event the second chain takes this try in place of the match.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.pytree import like, pytree, select
from jbea.mcmc.metropolis import accepts
from jbea.mcmc.preconditioner import Root
from jbea.results import PyTree

_TRIES = 32  # M. The chance to meet is then within 1 / (2.7 M) of the greatest possible

Draw = Callable[[PyTree, Array], PyTree]
Density = Callable[[PyTree, PyTree], Array]


class _Search(NamedTuple):
    tries: Array
    found: Array  # how many of them were left over
    point: PyTree  # the first that was, or else the last


@pytree
class MaximalCoupling:
    """Attributes:
    moving: Flags, shaped like the position, for the block that the proposal moves. Its density is
        in that block, and only that block can meet. None stands for all.
    root: Of the shape of a step, in whose metric points are mirrored. None, as on a lattice,
        leaves the mirror out.
    """

    moving: PyTree = None
    root: np.ndarray | None = None

    def _onto(self, point: PyTree, base: PyTree) -> PyTree:
        """Returns `base`, with the block that moves taken from `point`."""
        return point if self.moving is None else jax.tree.map(jnp.where, self.moving, point, base)

    def _mirrored(self, point: PyTree, x: PyTree, y: PyTree) -> PyTree:
        """Returns the image in the plane between x and y. The map is its own inverse."""
        assert self.root is not None
        (z, unravel), root = ravel_pytree(point), Root(jnp.asarray(self.root))
        first, second = ravel_pytree(x)[0], ravel_pytree(self._onto(y, x))[0]
        normal, offset = root.solve(first - second), root.solve(z - (first + second) / 2)
        square = jnp.sum(normal**2)
        side = jnp.sum(normal * offset) / jnp.where(square > 0, square, 1)
        return like(unravel((z - 2 * side * (first - second)).astype(z.dtype)), point)

    def _shares(self, log_q: Density, z: PyTree, own: PyTree, other: PyTree) -> tuple[Array, Array]:
        """Returns the logarithms of the chances that z, drawn at `own`, meets and is matched."""

        def at(start: PyTree, point: PyTree) -> Array:
            value = log_q(start, self._onto(point, start))
            return jnp.where(jnp.isnan(value), -jnp.inf, value)

        here = at(own, z)
        in_block = jnp.array(jax.tree.leaves(jax.tree.map(_same, self._onto(z, own), z))).all()
        meets = matched = at(other, z) - here
        if self.root is not None:
            image = self._mirrored(z, own, other)
            theirs, ours = at(other, image), at(own, image)
            spare = theirs + jnp.log(-jnp.expm1(jnp.minimum(ours - theirs, 0)))
            matched = jnp.logaddexp(meets, jnp.where(theirs > ours, spare - here, -jnp.inf))
        return jnp.where(in_block, meets, -jnp.inf), jnp.where(in_block, matched, -jnp.inf)

    def __call__(
        self, draw: Draw, log_q: Density, x: PyTree, y: PyTree, key: Array
    ) -> tuple[PyTree, PyTree]:
        """Returns a proposal from x and one from y. `log_q(x, z)` is ln q(z | x)."""
        drawing, matching, searching = jax.random.split(key, 3)
        first, threshold = _drawn(draw, x, drawing, matching)
        meets, matched = (accepts(share, threshold) for share in self._shares(log_q, first, x, y))
        match = first if self.root is None else select(meets, first, self._mirrored(first, x, y))

        def going(search: _Search) -> Array:
            only_the_first = (search.tries == 0) | (search.found == 1)
            return (search.tries < _TRIES) & jnp.where(matched, only_the_first, search.found == 0)

        def tried(search: _Search) -> _Search:
            drawing, matching = jax.random.split(jax.random.fold_in(searching, search.tries))
            point, threshold = _drawn(draw, y, drawing, matching)
            left_over = ~accepts(self._shares(log_q, point, y, x)[1], threshold)
            kept = select(search.found == 0, point, search.point)
            return _Search(search.tries + 1, search.found + left_over, kept)

        search = lax.while_loop(going, tried, _Search(jnp.int32(0), jnp.int32(0), y))
        second = select(matched & (search.found != 1), self._onto(match, y), search.point)
        return first, lax.optimization_barrier(second)


def _drawn(draw: Draw, x: PyTree, drawing: Array, matching: Array) -> tuple[PyTree, Array]:
    """Returns a proposal and -ln u. XLA would else compile their draws into every use of them."""
    point = like(draw(x, drawing), x)
    found: tuple[PyTree, Array] = lax.optimization_barrier(
        (point, jax.random.exponential(matching))
    )
    return found


def matched_draws(draw: Draw, x: PyTree, y: PyTree, key: Array) -> tuple[PyTree, PyTree]:
    """Returns a proposal from x and one from y, coupled on a finite set with no density at all.

    Each draws a list of proposals. The lists are paired one to one, with as many pairs equal as
    can be, and one pair is chosen at random. So each side is a random entry of its own list.
    """
    choosing, *keys = jax.random.split(key, 3)
    lists = [
        jax.vmap(lambda key, start=start: like(draw(start, key), start))(
            jax.random.split(own, _TRIES)
        )
        for start, own in zip((x, y), keys, strict=True)
    ]
    first, second = (jax.vmap(lambda point: ravel_pytree(point)[0])(each) for each in lists)

    def equal(a: Array, b: Array) -> Array:
        return jnp.all(a[:, None] == b[None], -1)

    # The n-th copy of a point in one list goes with its n-th copy in the other.
    copies = [jnp.tril(equal(each, each)).sum(1) for each in (first, second)]
    paired = equal(first, second) & (copies[0][:, None] == copies[1][None])
    single, others = ~paired.any(1), ~paired.any(0)
    i = jax.random.randint(choosing, (), 0, _TRIES)
    in_turn = others & (jnp.cumsum(others) == jnp.cumsum(single)[i])
    j = jnp.argmax(jnp.where(single[i], in_turn, paired[i]))
    return jax.tree.map(lambda a: a[i], lists[0]), jax.tree.map(lambda b: b[j], lists[1])


def _same(a: Array, b: Array) -> Array:
    return jnp.all(a == b)
