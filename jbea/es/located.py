"""A mean and a step size, read off a strategy whose own state may be any pytree."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.functions import expecting
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import field_of, fields_of, member
from jbea.core.pytree import Scalar, like
from jbea.core.strategy import Evolution
from jbea.es.sampling import Float32Draws, Sampling
from jbea.results import InputError, PyTree


class Location(NamedTuple):
    """The strategy never reads `mean` and `sigma` here, so a change of them moves nothing."""

    mean: Array  # the strategy's own, or else the best candidate of the last generation
    sigma: Array  # the spread of that generation's candidates
    own: PyTree
    candidates: Array | None = None  # set between ask and tell


def has_mean(state: PyTree, mean: PyTree) -> bool:
    """Whether a state has a field `mean` that is shaped like a point."""
    found = field_of(state, "mean")
    return bool(member(found, "shape") == mean.shape)


def has_step_size(state: PyTree, mean: PyTree) -> bool:
    """Whether a state is a NamedTuple or a dataclass with a `mean` and one number as `sigma`."""
    sigma = None if isinstance(state, dict) else fields_of(state).get("sigma")
    single = isinstance(sigma, float) or member(sigma, "shape") == ()
    return has_mean(state, mean) and single


class Located(Evolution):
    """A strategy whose states all have a mean and a sigma. One that lacks them is a `Location`.

    Args:
        always: Whether to make a `Location` even of a state that has both.
        by_mean: Whether a field `mean` is to be taken for the mean.
    """

    def __init__(self, strategy: Evolution, *, always: bool = False, by_mean: bool = True) -> None:
        self.strategy, self.dim = strategy, strategy.dim
        self._always, self._by_mean = always, by_mean

    def given(self) -> PyTree:
        return self.strategy.given()

    def may_remember(self) -> bool:
        return self.strategy.may_remember()

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PyTree:
        own = self.strategy.init(mean, sigma, key)
        if has_step_size(own, mean) and not self._always:
            return own
        return Location(mean, jnp.asarray(sigma, mean.dtype), jax.tree.map(jnp.asarray, own))

    def ask(self, state: PyTree, key: Array) -> tuple[Array, PyTree]:
        wrapped = isinstance(state, Location)
        candidates, own = self.strategy.ask(state.own if wrapped else state, key)
        wanted = f"candidates of shape (population, {jnp.size(state.mean)})"
        with expecting(f"{self._label('ask')} must return {wanted}, got {jnp.shape(candidates)}"):
            chex.assert_shape(candidates, (None, jnp.size(state.mean)))
        return candidates, state._replace(own=own, candidates=candidates) if wrapped else own

    def tell(self, state: PyTree, values: Array) -> PyTree:
        if not isinstance(state, Location):
            if not has_step_size(told := self.strategy.tell(state, values), state.mean):
                raise InputError(
                    f"{self._label('tell')} must return a state like that of init, with a mean of "
                    f"shape {jnp.shape(state.mean)} and one number as sigma"
                )
            return told
        assert state.candidates is not None, "tell follows ask"
        own = self.strategy.tell(state.own, values)
        by_mean = self._by_mean and has_mean(own, state.mean)
        mean = field_of(own, "mean") if by_mean else best_row(state.candidates, values)
        mean, sigma = like((mean, _spread(state, state.candidates)), (state.mean, state.sigma))
        return Location(mean, sigma, own)

    def first_state(self, mean: Array, sigma: Scalar, key: Array) -> PyTree:
        """Returns the state of `init`, with the fields and the types that later ones have."""
        first = self.init(mean, sigma, key)

        def generation() -> PyTree:
            candidates, asked = self.ask(first, jax.random.key(0))
            return self.tell(asked, jnp.zeros(len(candidates), mean.dtype))

        later = jax.eval_shape(generation)
        with expecting(f"{self._label('tell')} must return a state like that of init"):
            chex.assert_trees_all_equal_shapes(filled := with_draws(first, later), later)
        return like(filled, later)

    def _label(self, name: str) -> str:
        return f"the {name} of `{name_of(self.given())}`"


def located(strategy: Evolution) -> Evolution:
    """Returns the strategy as one whose states have a mean and a sigma."""
    return strategy if isinstance(strategy, Sampling | Float32Draws) else Located(strategy)


def best_row(candidates: Array, values: Array) -> Array:
    """Returns the first candidate with the least value, in a way that vectorizes over chains."""
    index = jnp.arange(len(values))
    first = index == jnp.where(values == values.min(), index, len(values)).min()
    return jnp.sum(jnp.where(first[:, None], candidates, 0), 0)


def _spread(before: Location, candidates: Array) -> Array:
    """Returns the standard deviation of the candidates, in the mean over the coordinates.

    If they are all one point it is the step to that point, and if there was none it stays.
    """
    offsets = candidates - candidates[:1]  # so that equal points give exactly 0
    squares = jnp.sum((offsets - offsets.mean(0, keepdims=True)) ** 2)
    variance = squares / max(candidates.size - candidates.shape[1], 1)
    variance = jnp.where(variance > 0, variance, jnp.mean((candidates[0] - before.mean) ** 2))
    return jnp.where(variance > 0, jnp.sqrt(variance), before.sigma)


def with_draws(first: PyTree, later: PyTree) -> PyTree:
    """Returns `first` with zeros in each field that it lacks and that holds draws `later`."""

    def filled(own: PyTree, model: PyTree) -> PyTree:
        if isinstance(own, dict) and isinstance(model, dict) and own.keys() < model.keys():
            return with_draws(dict.fromkeys(model) | own, model)
        if isinstance(own, dict):
            return {name: with_draws(entry, model[name]) for name, entry in own.items()}
        return jax.tree.map(jnp.zeros_like, model) if own is None else own

    return jax.tree.map(filled, first, later, is_leaf=lambda x: x is None or type(x) is dict)
