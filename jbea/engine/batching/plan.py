"""A kernel, traced for one chain. Bad shapes are refused here, and no later step runs its code."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jbea.core.adapters.functions import attributing_errors, require_same_shapes
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import all_ours, as_pytree, is_ours, member
from jbea.core.devices import traced_for_accelerator
from jbea.core.draws import wrap
from jbea.core.generators import U32
from jbea.core.kernel import Transition
from jbea.core.precision import cast, working_in
from jbea.core.pytree import as_floats, is_float, is_key, like, shapes
from jbea.core.tracing import Trace, copies_in, inputs_of, once
from jbea.core.vectors import shaped
from jbea.engine.backend import Backend
from jbea.engine.batching.layout import Layout
from jbea.engine.cost import cost_of
from jbea.engine.starts import Starts
from jbea.results import Function, InputError, PyTree

WORDS = jax.ShapeDtypeStruct((2,), U32)
_MOVED, _SPOILED = np.int32(1), np.int32(2)  # what a step does to a number; the greater counts


class Setup(NamedTuple):
    kernel: Transition
    observe: Function | None  # `kernel, state -> pytree`, in place of the kernel's own
    draw: Function | None  # of starts
    position: PyTree  # or None, if starts are drawn


class Plan:
    """The traces of a kernel, made inside `working_in(dtype)`. Equal traces make equal plans.

    Attributes:
        start: `kernel, draw, position, words -> state, complaints`.
        step: `kernel, state, key -> state, health counts`.
        change: `kernel, new, old -> whether the step is spoiled, has moved, comes after the end`.
        look: `kernel, observe, state -> what is observed`.
        definition: The traces by which a checkpoint knows the kernel. No tuning may change them.
        position, state, observed: The shapes of a start, a state, and what is observed.
        start_leaves: Those of the state that hold the start, if the position has more than those.
        health: The names of the counts, sorted.
        cost: Of one step.
        batched: False if one chain fills a core by itself.
        built_in: Whether it holds no code but ours.
    """

    def __init__(self, setup: Setup) -> None:
        kernel, observe, draw, position = setup
        self.name, self.shapes = name_of(kernel), [shapes(jax.tree.leaves(x)) for x in setup]
        self.batched, self.for_accelerator = kernel.batched, traced_for_accelerator()
        self.built_in = all_ours(jax.tree.structure(setup))
        drawn = Trace(drawn_start, draw, position, WORDS)
        self.position, (begin, self.step) = drawn.out, _first_step(setup, drawn)
        self.state, health = self.step.out  # so a field that init sets to 0 may become a float
        if self.state != begin.out:
            self.step = _traced_step(kernel, self.state)
        self.start = Trace(partial(_start, begin, self.state), kernel, draw, position, WORDS)
        self._layout = layout = Layout(kernel, self.position, self.state, self.step)
        self.start_leaves = layout.start_leaves

        def change(join: Function) -> Trace:
            function = partial(_change, join, layout.shows_movement)
            return Trace(function, kernel, self.state, self.state)

        plain = change(_one_by_one)
        self.change = plain if self.for_accelerator else change(_by_shape)
        self.look = Trace(_observed, kernel, observe, self.state)
        self.observed, self.health = self.look.out, sorted(health)
        cost = cost_of(self.step.program)
        self.cost = cost._replace(work=cost.work + 1)  # and the making of its key
        self.traces = self.start, self.step, self.change, self.look
        self.definition = self.start, self.step, plain, self.look
        self._key = *(t.key for t in self.traces), jax.tree.structure(self.observed), *self.health
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._key == other._key

    @property
    def size(self) -> int:
        """How many numbers are observed."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.observed))

    @functools.cached_property
    def hidden(self) -> dict[int, str]:
        """The leaves of the state, besides the position's, that bear on what is observed later.

        The dict gives the path for the number of each. A count that no step reads is left out.
        """
        paths = jax.tree.leaves_with_path(self.state)
        first, size = len(self.shapes[0]), len(paths)  # the kernel's own leaves come first

        def read_by(trace: Trace, outputs: list[bool], offset: int) -> np.ndarray:
            return inputs_of(trace.program, outputs)[offset : offset + size]

        seen = [True] * len(jax.tree.leaves(self.observed))
        wanted = read_by(self.look, seen, first + len(self.shapes[1]))
        while ((read := read_by(self.step, wanted.tolist(), first)) & ~wanted).any():
            wanted |= read
        return {
            number: jax.tree_util.keystr(path, simple=True, separator=".")
            for number, (path, leaf) in enumerate(paths)
            if read[number] and leaf.size and not is_key(leaf) and number not in self._layout.placed
        }

    @property
    def draws(self) -> bool:
        """Whether a step reads its key."""
        return bool(inputs_of(self.step.program, [True] * len(jax.tree.leaves(self.state)))[-1])

    @functools.cached_property
    def rewritten(self) -> dict[int, str]:
        """Like `hidden`, for the floats that a step computes anew, the position's among them."""
        copies, first = copies_in(self.step.program), len(self.shapes[0])
        return {
            number: jax.tree_util.keystr(path, simple=True, separator=".")
            for number, (path, leaf) in enumerate(jax.tree.leaves_with_path(self.state))
            if (number in self.hidden or number in self._layout.placed)
            and is_float(leaf)
            and copies[number] != first + number
        }

    def footprint(self, entries: int) -> int:
        """Returns the bytes that one chain takes, with so many entries in its trace."""
        state: int = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(self.state))
        return 2 * state + (48 + 16 * entries) * self.size + 64

    def unpack(self, packed: PyTree) -> PyTree:
        """Returns the observed pytree, from its entries along the last axis of `packed`."""
        return shaped(packed, self.observed)


def planned(
    kernel: Transition, starts: Starts, observe: Function | None, dtype: str, backend: Backend
) -> tuple[Plan, Setup]:
    """Returns the plan of a kernel, and the arrays that it was made for."""
    point = starts.point if starts.points is None else jax.tree.map(lambda x: x[0], starts.points)
    setup = cast(Setup(kernel, as_pytree(observe), starts.draw, point), dtype)
    with working_in(dtype), backend.tracing():
        return once((Plan, type(backend)), setup, lambda: Plan(setup)), setup


def begin(kernel: Transition, position: PyTree, key: Array) -> PyTree:
    """Returns the kernel's first state, in arrays. An error names the kernel's `init`."""
    with attributing_errors(f"the init of `{name_of(kernel)}`", users=False):
        return jax.tree.map(jnp.asarray, kernel.init(position, key))


def drawn_start(draw: Function | None, position: PyTree, words: Array) -> PyTree:
    """Returns the start of the chain whose key has these words."""
    if draw is None:
        return position
    with attributing_errors(f"starts (`{name_of(draw)}`)"):
        return jax.tree.map(jnp.asarray, draw(jax.random.fold_in(wrap(words), 2**32 - 1)))


def _first_step(setup: Setup, drawn: Trace) -> tuple[Trace, Trace]:
    """Returns the traces of `init` and of a step.

    An integer start is made a float, unless the kernel keeps it an integer, as on a finite space.
    """
    kernel, _, draw, position = setup

    def traces(convert: Function) -> tuple[Trace, Trace]:
        def first(kernel: Transition, *given: PyTree) -> PyTree:
            position = convert(drawn(*given))
            return begin(kernel, position, jax.random.fold_in(wrap(given[-1]), 2**32 - 2))

        found = Trace(first, kernel, draw, position, WORDS)
        return found, _traced_step(kernel, found.out)

    if not all(map(is_float, jax.tree.leaves(drawn.out))):
        with contextlib.suppress(InputError):
            first, step = traces(lambda position: position)
            if kernel.position(first.out) == kernel.position(step.out[0]):
                return first, step
    return traces(as_floats)


def checked_step(kernel: Transition, state: PyTree, key: Array) -> tuple[PyTree, dict[str, PyTree]]:
    """Returns the next state and its health counts, and refuses a change of shape.

    The counts always have `nan` and `undone`, to which the engine adds the steps that it undoes.
    """
    label = f"the step of `{name_of(kernel)}`"
    with attributing_errors(label, users=False):
        new, info = kernel.advance(state, key)
        new = jax.tree.map(jnp.asarray, new)
    label = label.replace("{", "{{").replace("}", "}}")
    require_same_shapes(state, new, label + " must keep the state's shape {}, but returned {}")
    return new, {"nan": 0, "undone": 0} | info.health


def _traced_step(kernel: Transition, state: PyTree) -> Trace:
    return Trace(checked_step, kernel, state, jax.eval_shape(wrap, WORDS))


def _start(first: Trace, model: PyTree, kernel: Transition, *given: PyTree) -> PyTree:
    state = like(first(kernel, *given), model)
    floats, derived = (
        filter(is_float, jax.tree.leaves(kernel.position(state))),
        derived_leaves(state),
    )
    finite = jnp.array([jnp.isfinite(x).all() for x in floats if id(x) not in derived], bool).all()
    overflow = f"a start is not finite in {jnp.result_type(float)}"
    return state, {overflow: jnp.logical_not(finite)} | kernel.refusals(state)


def derived_leaves(state: PyTree) -> set[int]:
    """Returns the identities of the leaves that only record what follows from the others.

    No step reads them, so they may be NaN or infinite without harm to the chain.
    """

    def records(node: object) -> bool:
        return is_ours(node) and member(node, "derived") is not None

    nodes = filter(records, jax.tree.leaves(state, is_leaf=records))
    derived = Counter(id(leaf) for node in nodes for leaf in jax.tree.leaves(node.derived))
    also_elsewhere = Counter(map(id, jax.tree.leaves(state))) - derived
    return derived.keys() - also_elsewhere.keys()


def _change(
    join: Function, shows_movement: list[bool], kernel: Transition, new: PyTree, old: PyTree
) -> tuple[Array, Array, Array | None]:
    """Returns whether a step is spoiled, whether it moved, and whether the chain had stopped.

    A step is spoiled if it made the position infinite, or put NaN anywhere in the state.

    Args:
        join: `_one_by_one` or `_by_shape`, which give the same answer from the flags of each kind.
    """
    position = {id(leaf) for leaf in jax.tree.leaves(kernel.position(new))}
    derived = derived_leaves(new)

    def spoils(a: Array, b: Array) -> ArrayLike:
        if not is_float(a):
            return False
        return ~jnp.isfinite(a) if id(a) in position else jnp.isnan(a) & ~jnp.isnan(b)

    def flags(test: Function, *trees: PyTree) -> Iterator[ArrayLike]:
        pairs = zip(*map(jax.tree.leaves, trees), strict=True)
        return (test(a, b) for a, b in pairs if not is_key(a) and id(a) not in derived)

    def moving() -> Iterator[ArrayLike]:
        places = (jax.tree.leaves(kernel.position(state)) for state in (new, old))
        yield from flags(jnp.not_equal, *(list(compress(x, shows_movement)) for x in places))

    spoiled, moved = join(flags(spoils, new, old), moving())
    return spoiled, moved, kernel.stopped(old)


def _one_by_one(spoiling: Iterator[ArrayLike], moving: Iterator[ArrayLike]) -> tuple[Array, Array]:
    """Returns whether any flag of the first kind is set, and whether only some of the second are.

    Checkpoints know a user's kernel by a digest of these very operations, so their order is fixed.
    """
    spoiled, moved = (
        functools.reduce(jnp.logical_or, [jnp.any(x) for x in flags], jnp.zeros((), bool))
        for flags in (spoiling, moving)
    )
    return spoiled, moved & ~spoiled


def _by_shape(spoiling: Iterator[ArrayLike], moving: Iterator[ArrayLike]) -> tuple[Array, Array]:
    """All flags of one shape share a reduction. An accelerator would pay a launch for that."""
    by_shape: dict[tuple[int, ...], Array] = {(): jnp.zeros((), np.int32)}
    spoilings = [_SPOILED * x for x in spoiling if isinstance(x, Array)]
    for x in [*spoilings, *(_MOVED * jnp.asarray(x) for x in moving)]:
        by_shape[x.shape] = jnp.maximum(by_shape.get(x.shape, x), x)
    gravest = functools.reduce(jnp.maximum, (x.max(initial=0) for x in by_shape.values()))
    gravest = lax.optimization_barrier(gravest)
    return gravest == _SPOILED, gravest == _MOVED


def _observed(kernel: Transition, observe: Function | None, state: PyTree) -> PyTree:
    with attributing_errors(f"the observe of `{name_of(kernel)}`", users=False):
        return as_floats(observe(kernel, state) if observe else kernel.observe(state))
