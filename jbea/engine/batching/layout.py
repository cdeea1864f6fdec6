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
    """Where a state holds the position, as far as the traces show.

    `start` and `state` are shapes, and `step` is the trace of `kernel, state, key`.

    Attributes:
        placed: For each leaf of the position, the leaf of the state that it is, if it is one.
        start_leaves: The leaves in which the start lives on, if the position has more than those.
        shows_movement: Which leaves of the position tell whether the chain has moved.
    """

    def __init__(self, kernel: Transition, start: PyTree, state: PyTree, step: Trace) -> None:
        self._first = len(jax.tree.leaves(kernel))  # the state's leaves come after the kernel's
        self._leaves, self._step = jax.tree.leaves(state), step
        self.placed = self._copies(
            Trace(lambda kernel, state: kernel.position(state), kernel, state)
        )
        self.start_leaves: tuple[int, ...] | None = None
        self.shows_movement = [True] * len(self.placed)
        if len(self.placed) > 1 and any(map(_is_foreign, jax.tree.leaves(kernel, _is_foreign))):
            if len(self.placed) > len(jax.tree.leaves(start)):
                self.start_leaves = self._start_leaves(kernel, start)
            self.shows_movement = self._shows_movement()

    def _copies(self, trace: Trace) -> list[int | None]:
        """Returns, for each output, the leaf of the second argument that it copies, or None."""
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
        """Returns the leaves of the state that hold the start, or None if none do.

        Of several copies of the start, the best is one that the steps change and read.
        """
        kept, key = self._copies(self._step), jax.eval_shape(jax.random.key, 0)
        changed = np.array([kept[number] != number for number in range(len(self._leaves))])
        read_again = self._reads[changed, :-1].any(0) & changed
        score = changed.astype(int) + read_again
        for given in (jax.eval_shape(as_floats, start), start):
            with contextlib.suppress(InputError, ValueError):
                copies = self._copies(Trace(_first_state, kernel, given, key))
                start_leaves = [
                    max((n for n, copy in enumerate(copies) if copy == leaf), key=score.__getitem__)
                    for leaf in range(len(jax.tree.leaves(start)))
                ]
                # A start that stays while something else is drawn was a parameter.
                is_parameter = not changed[start_leaves].any() and self._random.any()
                return None if is_parameter else tuple(start_leaves)
        return None

    def _shows_movement(self) -> list[bool]:
        """Returns flags for the leaves that hold the start, or else for the random ones.

        Failing those, it flags the floats, and failing those all.
        """
        if None in self.placed:
            return self.shows_movement
        placed = np.array(self.placed)
        floats = [is_float(self._leaves[number]) for number in placed]
        choices = (
            np.isin(placed, self.start_leaves or ()),
            self._random[placed],
            floats,
            self.shows_movement,
        )
        return next(list(map(bool, flags)) for flags in choices if any(flags))


def _first_state(kernel: Transition, start: PyTree, key: jax.Array) -> PyTree:
    return jax.tree.map(jnp.asarray, kernel.init(start, key))
