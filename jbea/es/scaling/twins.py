"""Runs of a strategy with the same draws, on one bowl and on copies of it in other terms."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.adapters.adoption import as_strategy
from jbea.core.draws import key_words, wrap
from jbea.core.precision import cast, working_in
from jbea.core.pytree import is_float, is_key, like, pytree, static
from jbea.core.tracing import Trace, copies_in, dependence
from jbea.core.vectors import by_name
from jbea.engine.batching.once import probe
from jbea.engine.blocks import unnumbered
from jbea.es.located import Located, Location, has_step_size
from jbea.es.scaling.action import Leaves
from jbea.results import PyTree
from jbea.results.memory import require_memory

GENERATIONS = 16  # of a run: in many more, rounding would part twins that are not exact
RUNS = 4
VIEWS = 5  # in each call, so that all calls share one program
_APART = 1e-4  # of the candidates' spread: a strategy may round to float32 inside
_ROUNDED = 1e-6  # of a candidate's size, for the same reason


class View(NamedTuple):
    """The bowl with x as `shift` (1, 2, ...) + `scale` x, and f as `factor` f or as 3 + ln f."""

    scale: PyTree = 1.0
    shift: PyTree = 0.0
    factor: PyTree = 1.0
    logarithmic: PyTree = 0.0

    def undone(self, x: PyTree) -> PyTree:
        return (
            x - np.broadcast_to(np.arange(1, x.shape[-1] + 1), x.shape) * self.shift
        ) / self.scale

    def values(self, candidates: Array) -> Array:
        x = self.undone(candidates)
        values = jnp.sum(np.linspace(1, 2, x.shape[1])[None] * x**2, 1)
        values = jnp.where(self.logarithmic > 0, 3 + jnp.log(values), self.factor * values)
        return jnp.where(jnp.isnan(values), jnp.inf, values)


class Run(NamedTuple):
    """Of one view: the candidates and the leaves after each generation, by run and generation."""

    candidates: np.ndarray
    leaves: Leaves

    @property
    def last(self) -> Leaves:
        return [leaf[:, -1] for leaf in self.leaves]

    def departs(self, plain: "Run", view: View) -> np.ndarray:
        """Returns, by run and generation, whether its candidates are not those of `plain`."""
        expected = plain.candidates
        with np.errstate(all="ignore"):
            spread = np.abs(expected - np.median(expected, 2, keepdims=True))
            slack = _APART * np.median(spread, (2, 3), keepdims=True)
            slack = slack + _ROUNDED * np.abs(expected).max(-1, keepdims=True)
            apart = ~(np.abs(view.undone(self.candidates) - expected) <= slack)
        return np.asarray(apart.any((2, 3)) & np.isfinite(expected).all((2, 3)))


@pytree
class Subject:
    """A strategy in a dimension. Its states are lists of leaves, with each key as its words."""

    strategy: PyTree
    dim: int = static()

    @property
    def rule(self) -> Located:
        return Located(as_strategy(self.strategy), always=True)

    def first(self, mean: Array, sigma: Array, key: Array) -> Location:
        first: Location = self.rule.first_state(mean, sigma, key)
        return first

    def template(self) -> Location:
        """Returns the shapes of a state."""
        shapes: Location = jax.eval_shape(
            lambda: self.first(jnp.ones(self.dim), jnp.ones(()), jax.random.key(0))
        )
        return shapes

    def state(self, leaves: Leaves) -> PyTree:
        model = jax.tree.map(jnp.zeros_like, self.template().own)
        return like(unnumbered({str(n): leaf for n, leaf in enumerate(leaves)}, model), model)

    def generation(self, own: PyTree, key: Array, view: View) -> tuple[PyTree, Array]:
        """Returns the next state, and the candidates. No derivative passes through the values."""
        candidates, asked = self.rule.ask(Location(jnp.ones(self.dim), jnp.ones(()), own), key)
        told = self.rule.tell(asked, lax.stop_gradient(view.values(candidates)))
        return like(told.own, own), candidates


def as_leaves(own: PyTree) -> Leaves:
    return [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(own)]


class Fields(NamedTuple):
    """What the trace of a generation shows of a state's leaves, which go by their numbers.

    Attributes:
        read: Those that bear on a later candidate.
        floats: Those of them that are floats.
        fixed: Those floats that no generation changes.
        mean: The field `mean`, if that is shaped like a point.
        step_size: Whether the state is a NamedTuple or a dataclass with a mean and a sigma.
        narrow: Whether some float is kept in fewer than 64 bits.
    """

    names: tuple[str, ...]
    read: tuple[int, ...]
    floats: tuple[int, ...]
    fixed: tuple[int, ...]
    mean: int | None
    step_size: bool
    narrow: bool


def fields_in(subject: Subject) -> Fields:
    with working_in("float64"):
        subject = cast(subject, "float64")
        own = Trace(
            lambda s: s.first(jnp.ones(s.dim), jnp.ones(()), jax.random.key(0)).own, subject
        ).out
        program = Trace(
            lambda x, s: s.generation(x, jax.random.key(0), View()), own, subject
        ).program
        blank = jax.tree.map(lambda x: np.empty(x.shape, bool), own)
    names, leaves = tuple(by_name(own)), jax.tree.leaves(own)
    size, shaped = len(leaves), by_name(own).get("mean")
    mean = names.index("mean") if shaped is not None and shaped.shape == (subject.dim,) else None
    reads, copies = dependence(program)[:, :size], copies_in(program)
    wanted = reads[size] if mean is None else reads[size] | reads[mean]
    for _ in names:
        wanted = wanted | reads[:size][wanted].any(0)
    read = tuple(n for n in range(size) if wanted[n] or n == mean)
    floats = tuple(n for n in read if is_float(leaves[n]) and leaves[n].size)
    return Fields(
        names,
        read,
        floats,
        fixed=tuple(n for n in floats if copies[n] == n),
        mean=mean,
        step_size=has_step_size(blank, np.empty(subject.dim)),
        narrow=any(leaves[n].dtype != np.float64 for n in floats),
    )


def _padded(entries: Sequence[PyTree]) -> PyTree:
    rows = [*entries, *[entries[0]] * (VIEWS - len(entries))]
    return jax.tree.map(lambda *parts: np.stack(parts), *rows)


def first_states(subject: Subject, views: Sequence[View]) -> list[Leaves]:
    """Returns the states that `init` makes of one start, in the terms of each view."""
    start = np.random.default_rng(0).standard_normal(subject.dim)
    stacked = _firsts(subject, start, _padded(views))
    return [[leaf[index] for leaf in stacked] for index in range(len(views))]


@probe
def _firsts(subject: Subject, start: Array, views: View) -> Leaves:
    def first(view: View, key: Array) -> Leaves:
        mean = view.shift * jnp.arange(1.0, subject.dim + 1) + view.scale * start
        return as_leaves(subject.first(mean, 0.6 * view.scale, key).own)

    keys = jax.random.split(jax.random.key(0), RUNS)
    return jax.vmap(jax.vmap(first, (None, 0)), (0, None))(views, keys)


def runs(subject: Subject, states: Sequence[Leaves], views: Sequence[View], key: int) -> list[Run]:
    """Returns the runs from the states of each view."""
    numbers = sum(leaf.size for leaf in states[0]) * VIEWS * GENERATIONS
    require_memory(24 * numbers, "testing how the strategy scales", "use a smaller population")
    candidates, leaves = _runs(subject, _padded(states), _padded(views), key_words(key))
    return [Run(candidates[n], [leaf[n] for leaf in leaves]) for n in range(len(views))]


@probe
def _runs(subject: Subject, states: Leaves, views: View, words: Array) -> PyTree:
    def run(leaves: Leaves, view: View, keys: Array) -> PyTree:
        def generation(own: PyTree, key: Array) -> PyTree:
            own, candidates = subject.generation(own, key, view)
            return own, (candidates, as_leaves(own))

        return lax.scan(generation, subject.state(leaves), keys)[1]

    keys = jax.random.split(wrap(words), (RUNS, GENERATIONS))
    return jax.vmap(jax.vmap(run, (0, None, 0)), (0, 0, None))(states, views, keys)
