"""The path of targets that leads from a model's origin to its posterior.

Each stage takes in some rows. Its log target is  (1 - share) * before + share * after,  where
`before` is the log density that the last stage ended with, and the share grows from 0 to 1.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.pytree import Scalar, pytree
from jbea.models.model import Model
from jbea.numerics.arrays import array_module
from jbea.numerics.bijectors import IntervalBijector, TailBijector
from jbea.results import PyTree

BLOCK = 1024  # rows that are evaluated at a time, and that the first stage has


class Stage(NamedTuple):
    """The rows before `seen` count in full, and those from there up to `rows` by `share`."""

    seen: PyTree
    rows: PyTree
    share: PyTree


class LogTerms(NamedTuple):
    """The log densities at the two ends of a stage. Neither is NaN or +inf."""

    before: PyTree
    after: PyTree

    @property
    def gain(self) -> PyTree:
        xp, possible = array_module(self.after), self.after > -math.inf
        return self.after - xp.where(possible, self.before, 0)

    def at(self, share: PyTree) -> Array:
        """Returns the log target. What the data rule out is ruled out from the start.

        At the end nothing is left of the origin: neither its support, nor its rounding.
        """
        value = jnp.where(share < 1, (1 - share) * self.before, 0) + share * self.after
        return jnp.where(self.after > -jnp.inf, value, -jnp.inf)


@pytree
class FlatPosterior:
    """A posterior as a function of one vector. Calling it gives its log density.

    Attributes:
        like: One set of parameters, for its shape.
        ends: The bounds that the coordinates put at infinity, or None if they are the model's own.
        tails: A further map, for coordinates with heavy tails.
    """

    name = "posterior"

    model: Model
    power: Scalar
    like: PyTree
    ends: tuple[PyTree, PyTree] | None
    tails: TailBijector | None = None

    def constrain(self, u: PyTree) -> PyTree:
        """Returns the model's flat coordinates."""
        v = u if self.tails is None else self.tails.expand(u)
        return v if self.ends is None else IntervalBijector(*self.ends).constrain(v)

    def unconstrain(self, x: PyTree) -> PyTree:
        v = x if self.ends is None else IntervalBijector(*self.ends).unconstrain(x)
        return v if self.tails is None else self.tails.compress(v)

    def _log_det_jacobian(self, u: Array) -> PyTree:
        v, total = u, 0.0
        if self.tails is not None:
            v, total = self.tails.expand(u), self.tails.log_det_jacobian(u)
        if self.ends is None:
            return total
        return total + IntervalBijector(*self.ends).log_det_jacobian(v)

    def __call__(self, u: Array) -> PyTree:
        return self.terms(u, Stage(0, self.model.rows, 1.0))[0].after

    def terms(self, u: Array, stage: Stage) -> tuple[LogTerms, Array]:
        """Returns the terms of the stage's target, and whether the likelihood was NaN."""
        model, parameters = self.model, ravel_pytree(self.like)[1](self.constrain(u))
        if model.rows <= BLOCK:
            old, (prior, origin, new) = jnp.zeros(()), model.log_densities(parameters)
        else:
            prior, origin = (part.log_prob(parameters) for part in (model.prior, model.origin))
            old, new = self._in_blocks(parameters, stage)
        shared = self.power * old + self._log_det_jacobian(u)  # an `initial` has only one stage
        ends = origin + shared, prior + shared + self.power * new
        terms = LogTerms(*(jnp.where(end < jnp.inf, end, -jnp.inf) for end in ends))
        return terms, jnp.isnan(new) & (prior > -jnp.inf)

    def _in_blocks(self, parameters: PyTree, stage: Stage) -> Array:
        """Returns the log likelihoods of the old and of the new rows. Later ones cost nothing.

        Unlike `Model.sum_rows`, it has a fixed length, which reverse differentiation needs.
        """
        model = self.model

        def sums(first: Array) -> Array:
            begin = jnp.minimum(first, model.rows - BLOCK)
            block = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, begin, BLOCK), model.data)
            values = jax.vmap(model.log_likelihood, (None, 0))(parameters, block)
            total = jnp.sum(jnp.where(begin + jnp.arange(BLOCK) >= first, values, 0))
            return jnp.where(jnp.array([first < stage.seen, first >= stage.seen]), total, 0)

        @jax.checkpoint  # so that a gradient holds one block in memory, and not all
        def add(totals: Array, first: Array) -> tuple[Array, None]:
            return totals + lax.cond(first < stage.rows, sums, lambda _: jnp.zeros(2), first), None

        return jnp.asarray(lax.scan(add, jnp.zeros(2), jnp.arange(0, model.rows, BLOCK))[0])
