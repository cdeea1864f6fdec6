"""Steps of a kernel from states that have been made huge, which show how the state scales."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.analysis.exponents.rescaled import first_state
from jbea.core.adapters.functions import attributing_errors
from jbea.core.kernel import Transition
from jbea.core.precision import cast, working_in
from jbea.core.pytree import is_float, is_key, like, select, shapes
from jbea.core.tracing import Trace, dependence
from jbea.engine.batching.layout import Layout
from jbea.engine.batching.once import probe
from jbea.engine.batching.plan import checked_step
from jbea.engine.starts import Starts
from jbea.results import Function, PyTree

FURTHER = 16  # powers of two between the sizes that are compared
_TRIALS, _NUMBERS = 64, 2**20  # states that are tried, and the numbers in all of them
_STEPS = 8  # in which a size has time to pass from one leaf to the others
_SAME = 1e-5  # the relative gap that a part in float32 may leave

Leaves = list[np.ndarray]  # of the states of all trials, which are the first axis
Degrees = dict[int, np.ndarray]  # of each entry, for the number of each leaf that scales


def _first(kernel: Transition, draw: Function | None, position: PyTree, seed: Array) -> PyTree:
    drawing, key = jax.random.split(jax.random.key(seed))
    with attributing_errors("starts"):
        position = position if draw is None else jax.tree.map(jnp.asarray, draw(drawing))
    return position, first_state(kernel, position, key)


@probe
def _first_states(
    kernel: Transition, draw: Function | None, positions: PyTree, seeds: Array
) -> PyTree:
    return jax.vmap(lambda *own: _first(kernel, draw, *own)[1])(positions, seeds)


@probe
def _stepped(kernel: Transition, states: PyTree, counts: Array, seeds: Array) -> PyTree:
    def trial(state: PyTree, count: Array, seed: Array) -> PyTree:
        def step(index: Array, old: PyTree) -> PyTree:
            new = kernel.step(old, jax.random.fold_in(jax.random.key(seed), index))
            return select(index < count, like(new, old), old)

        return lax.fori_loop(0, counts.max(), step, state)

    return jax.vmap(trial)(states, counts, seeds)


class Trials:
    """States that the kernel reaches in its first steps, and tests of scalings on them.

    Attributes:
        bears: Whether each leaf (a row) depends on each (a column), after any number of steps.
        position: The numbers of the position's leaves.
        relevant, floats: Those of the leaves that bear on the position, and of its floats.
    """

    def __init__(self, kernel: Transition, starts: Starts) -> None:
        self.kernel = kernel
        point = (
            starts.point if starts.points is None else jax.tree.map(lambda x: x[0], starts.points)
        )
        with working_in("float64"):
            kernel, draw, point = cast((kernel, starts.draw, point), "float64")
            start, state = Trace(_first, kernel, draw, point, np.int64(0)).out
            step = Trace(checked_step, kernel, state, jax.eval_shape(jax.random.key, 0))
            layout = Layout(kernel, start, shapes(state), step)
        paths, self.structure = jax.tree.flatten_with_path(state)
        names = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in paths)
        self.names = [f"state[{name}]" if name.isdigit() else name for name in names]
        first, size = len(jax.tree.leaves(kernel)), len(paths)
        self.bears = dependence(step.program)[:size, first : first + size]
        for _ in range(size.bit_length()):
            self.bears = self.bears | (self.bears @ self.bears)
        placed = layout.start_leaves or layout.placed
        self.position = set(range(size)) if None in placed else {n for n in placed if n is not None}
        bearing = np.flatnonzero(self.bears[list(self.position)].any(0)).tolist()
        self.relevant = sorted({*self.position, *bearing})
        self.floats = [n for n in self.relevant if is_float(paths[n][1]) and paths[n][1].size]

        self.size = int(np.clip(_NUMBERS // sum(leaf.size for _, leaf in paths), 4, _TRIALS))
        begun = _first_states(self.kernel, draw, self._points(starts), np.arange(self.size))
        self.states = self._reached(jax.tree.leaves(begun))
        self.overflowed = False

    def _points(self, starts: Starts) -> PyTree:
        if starts.points is not None:
            return starts.repeated(self.size).points
        return jax.tree.map(lambda x: np.repeat(x[None], self.size, 0), starts.point)

    def _reached(self, begun: Leaves) -> Leaves:
        """A leaf that is always 0 would show nothing, so it is set to 1."""
        states = self.stepped(begun, np.arange(self.size) % (2 * _STEPS), draws=1)
        sound = np.ones(self.size, bool)
        for number in self.floats:
            sound &= (abs(states[number]) < 2.0**100).reshape(self.size, -1).all(1)
        for number in (n for n, leaf in enumerate(states) if not is_key(leaf)):
            states[number] = np.where(sound, states[number].T, begun[number].T).T
            if number in self.floats and not states[number].any():
                states[number] = np.ones_like(states[number])
        return states

    def stepped(self, states: Leaves, counts: PyTree, draws: int = 2) -> Leaves:
        """Each value of `draws` has its own random numbers."""
        seeds = draws * self.size + np.arange(self.size)
        given = jax.tree.unflatten(self.structure, states)
        return jax.tree.leaves(_stepped(self.kernel, given, counts + 0 * seeds, seeds))

    def scaled(self, states: Leaves, degrees: Degrees, powers: PyTree) -> Leaves:
        """By 2 to a power, which may differ between the trials."""
        found = list(states)
        for number, degree in degrees.items():
            fraction, whole = np.modf(np.multiply.outer(powers + np.zeros(self.size), degree))
            found[number] = np.ldexp(states[number] * 2**fraction, whole.astype(int)).astype(
                states[number].dtype
            )
        return found

    def _powers(self, degrees: Degrees) -> np.ndarray:
        """Of two, that are about the size of each trial's state."""
        roots = [
            np.where(degree > 0, np.log2(abs(self.states[number])) / degree, -np.inf)
            for number, degree in degrees.items()
        ]
        largest = np.max([root.reshape(self.size, -1).max(1) for root in roots], 0)
        return np.asarray(np.where(np.isfinite(largest), 2 * np.round(largest / 2), 0))

    def far(
        self,
        degrees: Degrees,
        level: int,
        counts: PyTree = 1,
        draws: int = 2,
        changed: Degrees | None = None,
    ) -> Leaves:
        """The states after steps at a size, divided by it. Some leaves may be `changed` first."""
        states = [(changed or {}).get(number, leaf) for number, leaf in enumerate(self.states)]
        found = self.stepped(
            self.scaled(states, degrees, level - self._powers(degrees)), counts, draws
        )
        self.overflowed |= not all(np.isfinite(found[number]).all() for number in degrees)
        return self.scaled(found, degrees, -level)

    def ones(self, leaves: tuple[int, ...]) -> Degrees:
        return {number: np.ones(self.states[number].shape[1:]) for number in leaves}

    def candidate(self, seeds: tuple[int, ...], level: int) -> Degrees:
        """The powers with which entries follow the size of these leaves."""
        ones, counts = self.ones(seeds), 1 + np.arange(self.size) % _STEPS
        found: Degrees = {}
        near, far = (self.far(ones, power, counts) for power in (level - FURTHER, level))
        for number in self.floats:
            slopes = np.log2(abs(far[number] / near[number])) / FURTHER + (number in seeds)
            known = np.isfinite(slopes)
            slopes = np.where(known, slopes.round(4), 0)
            degree = np.take_along_axis(slopes, abs(slopes).argmax(0)[None], 0)[0]
            degree = np.where(known.any(0), degree, max(degree.max(), number in seeds))
            found |= {number: degree} if degree.any() else {}
        own = [d[d > 0].min() for n, d in found.items() if n in self.position and d.max() > 0]
        return (
            {number: (degree / min(own)).round(4) for number, degree in found.items()}
            if own
            else {}
        )

    def differing(self, first: Leaves, second: Leaves, among: list[int]) -> list[int]:
        def differ(a: np.ndarray, b: np.ndarray) -> bool:
            if is_float(a):
                return not np.isclose(a, b, _SAME, _SAME).all()
            return not (is_key(a) or np.array_equal(a, b))

        return [number for number in among if differ(first[number], second[number])]

    def failing(self, degrees: Degrees, level: int) -> list[int]:
        """The leaves in which a step does not commute with this scaling, far out."""
        near, far = (self.far(degrees, power) for power in (level - FURTHER, level))
        return self.differing(near, far, self.relevant)

    def exact(self, degrees: Degrees, level: int) -> bool:
        """Whether the step commutes with it from far below the size of the start, too."""
        far = self.far(degrees, level)
        return not any(
            self.differing(self.far(degrees, p), far, self.relevant) for p in (0, -level)
        )

    def inert(self, number: int, level: int) -> bool:
        """Whether a huge leaf keeps its size, as a constant, a counter or a switch does."""
        ones = self.ones((number,))
        before, after = (self.far(ones, level, count)[number] for count in (0, _STEPS))
        return bool(np.isclose(abs(before), abs(after), _SAME, _SAME).all())

    def modulators(self, degrees: Degrees, level: int) -> set[int]:
        plain, found = self.far(degrees, level, _STEPS // 2), set()
        for number in (n for n in self.floats if n not in degrees):
            leaf = self.states[number]
            other = np.roll(leaf, 1, 0) if np.ptp(leaf, axis=0).any() else 2 * leaf + 1
            changed = self.far(degrees, level, _STEPS // 2, changed={number: other})
            found |= {number} if self.differing(plain, changed, list(degrees)) else set()
        return found

    def random(self, degrees: Degrees, level: int) -> bool:
        """Whether the draws bear on an entry, however small, by more than added noise does."""
        counts = 1 + np.arange(self.size) % _STEPS
        first, second = (self.far(degrees, level, counts, draws) for draws in (2, 3))
        return not all(self.alike(first[n], second[n], level).all() for n in degrees)

    @staticmethod
    def alike(first: np.ndarray, second: np.ndarray, level: int) -> np.ndarray:
        """For each entry, whether the two differ by no more than rounding or added noise."""
        return np.asarray(np.isclose(first, second, _SAME**2, 2 ** (-level / 2)))

    def advancing_keys(self) -> tuple[int, ...]:
        """The numbers of the keys in the state that a step replaces."""
        after, data = self.stepped(self.states, 1), jax.random.key_data
        keys = (number for number in self.relevant if is_key(self.states[number]))
        return tuple(n for n in keys if not np.array_equal(data(self.states[n]), data(after[n])))
