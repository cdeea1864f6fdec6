"""A kernel's shapes and cost, found by tracing it once. Bad shapes are refused here."""

import contextlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jbea.engine import chain
from jbea.engine.draws import U32, wrap
from jbea.engine.functions import blame
from jbea.engine.kernel import position_of
from jbea.engine.machine import Cost, cost_of
from jbea.engine.pytree import PyTree, is_float, name_of
from jbea.engine.vectors import shaped
from jbea.results.errors import InputError

WORDS = jax.ShapeDtypeStruct((2,), U32)


class Setup(NamedTuple):
    """All that a compiled program depends on, with arrays reduced to their shapes."""

    kernel: Any
    observe: Any
    draw: Any  # the function that draws starts, or None
    position: PyTree  # or None, if starts are drawn


def shapes(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree)


class Plan:
    """Built inside `working_in(dtype)`.

    Attributes:
        state: The shapes of one chain's state.
        observed: The shapes of what is observed of it.
        health: The names of its health counts, sorted.
        cost: Of one step.
    """

    state: PyTree
    observed: PyTree
    health: list[str]
    cost: Cost

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        position = jax.eval_shape(self._position, setup.draw, setup.position, WORDS)
        self._floats = True
        if not all(map(is_float, jax.tree.leaves(position))):
            # An integer start stays so if the kernel keeps it so, as on a finite space.
            self._floats = False
            with contextlib.suppress(InputError):
                before, after = self._trace()
                if position_of(before) == position_of(after):
                    return
            self._floats = True
        self._trace()

    @staticmethod
    def _position(draw: Any, position: PyTree, words: Array) -> PyTree:
        if draw is None:
            return position
        with blame(f"starts (`{name_of(draw)}`)"):
            return jax.tree.map(jnp.asarray, draw(jax.random.fold_in(wrap(words), 2**32 - 1)))

    def _begin(self, kernel: Any, draw: Any, position: PyTree, words: Array) -> Any:
        position = self._position(draw, position, words)
        if self._floats:
            position = jax.tree.map(lambda x: x.astype(float), position)
        return chain.begin(kernel, position, jax.random.fold_in(wrap(words), 2**32 - 2))

    def _trace(self) -> tuple[PyTree, PyTree]:
        kernel, observe, draw, position = self.setup
        first = shapes(jax.eval_shape(self._begin, kernel, draw, position, WORDS))
        jaxpr, after = jax.make_jaxpr(
            lambda kernel, state, words: chain.step(kernel, state, wrap(words)), return_shape=True
        )(kernel, first, WORDS)
        self.state = shapes(after)  # so a field that init sets to 0 may become a float
        self.observed = shapes(jax.eval_shape(chain.observed, kernel, observe, self.state))
        self.health = sorted(chain.health_of(self.state))
        self.cost = cost_of(jaxpr)
        return first, self.state

    @property
    def size(self) -> int:
        """How many numbers are observed."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.observed))

    def footprint(self, entries: int) -> int:
        """The bytes that one chain takes, with so many entries in its trace."""
        state = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(self.state))
        return 2 * state + (48 + 16 * entries) * self.size + 64

    def unpack(self, packed: Any) -> PyTree:
        """What is observed, from its entries along the last axis."""
        return shaped(packed, self.observed)

    def start(self, shared: Any, own: Any) -> tuple[Any, dict[str, Array]]:
        """One chain's first state, and the complaints about it."""
        (kernel, draw), (position, words) = shared, own
        state = chain.like(self._begin(kernel, draw, position, words), self.state)
        floats = filter(is_float, jax.tree.leaves(position_of(state)))
        finite = jnp.array([jnp.isfinite(x).all() for x in floats], bool).all()
        refusals = kernel.refusals(state) if hasattr(kernel, "refusals") else {}
        overflow = f"a start is not finite in {jnp.result_type(float)}"
        return state, {overflow: jnp.logical_not(finite)} | refusals
