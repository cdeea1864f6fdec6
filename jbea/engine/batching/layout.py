"""Which leaves of a user's state are the chain's place, and which only keep records.

A counter, or a copy of the last proposal, changes in a chain that is frozen.
"""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np

from jbea.core.adapters.kernels import ForeignKernel
from jbea.core.kernel import Transition
from jbea.core.pytree import as_floats, is_float, is_key
from jbea.core.tracing import Trace, copies_in, dependence
from jbea.results import InputError, PyTree


def _is_foreign(node: object) -> bool:
    return isinstance(node, ForeignKernel)


class Layout:
    """`start` and `state` are shapes, and `step` is the trace of `kernel, state, key`.

    Attributes:
        placed: For each leaf of the position, the leaf of the state that it is, if it is one.
        start_leaves: The leaves in which the start lives on, if the position has more than those.
        telling: Which leaves of the position tell whether the chain has moved.
    """

    def __init__(self, kernel: Transition, start: PyTree, state: PyTree, step: Trace) -> None:
        self._first, self._leaves, self._step = (
            len(jax.tree.leaves(kernel)),
            jax.tree.leaves(state),
            step,
        )
        self.placed = self._copies(
            Trace(lambda kernel, state: kernel.position(state), kernel, state)
        )
        self.start_leaves: tuple[int, ...] | None = None
        self.telling = [True] * len(self.placed)
        if len(self.placed) > 1 and any(map(_is_foreign, jax.tree.leaves(kernel, _is_foreign))):
            if len(self.placed) > len(jax.tree.leaves(start)):
                self.start_leaves = self._start_leaves(kernel, start)
            self.telling = self._telling()

    def _copies(self, trace: Trace) -> list[int | None]:
        """For each output, the leaf of the argument after the kernel that it is, if it is one."""
        return [None if n is None else n - self._first for n in copies_in(trace.program)]

    @functools.cached_property
    def _reads(self) -> np.ndarray:
        """Whether each new leaf (a row) depends on each old one and, last, on the key."""
        return dependence(self._step.program)[: len(self._leaves), self._first :]

    @functools.cached_property
    def _random(self) -> np.ndarray:
        """Which leaves some draw bears on, sooner or later. A key is no such leaf."""
        keys = np.array(list(map(is_key, self._leaves)))
        random = self._reads[:, -1] | keys
        for _ in self._leaves:
            random = random | (self._reads[:, :-1] & random).any(1)
        return np.asarray(random & ~keys)

    def _start_leaves(self, kernel: Transition, start: PyTree) -> tuple[int, ...] | None:
        """Of several copies of the start, one that the steps change and read is the place."""
        kept, key = self._copies(self._step), jax.eval_shape(jax.random.key, 0)
        changed = np.array([kept[number] != number for number in range(len(self._leaves))])
        merit = 2 * changed + (self._reads[changed, :-1].any(0) & changed)
        for given in (jax.eval_shape(as_floats, start), start):
            with contextlib.suppress(InputError, ValueError):
                copies = self._copies(Trace(_first_state, kernel, given, key))
                start_leaves = [
                    max((n for n, copy in enumerate(copies) if copy == leaf), key=merit.__getitem__)
                    for leaf in range(len(jax.tree.leaves(start)))
                ]
                # A start that stays while something else is drawn was a parameter.
                return (
                    tuple(start_leaves)
                    if changed[start_leaves].any() or not self._random.any()
                    else None
                )
        return None

    def _telling(self) -> list[bool]:
        if None in self.placed:
            return self.telling
        placed = np.array(self.placed)
        floats = [is_float(self._leaves[number]) for number in placed]
        choices = (
            np.isin(placed, self.start_leaves or ()),
            self._random[placed],
            floats,
            self.telling,
        )
        return next(list(map(bool, flags)) for flags in choices if any(flags))


def _first_state(kernel: Transition, start: PyTree, key: jax.Array) -> PyTree:
    return jax.tree.map(jnp.asarray, kernel.init(start, key))
