"""What is known of how the fields of one strategy scale."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.functions import expecting
from jbea.core.pytree import like
from jbea.es.located import with_draws
from jbea.es.scaling.action import Leaves, Points, Redundancy, Scaling
from jbea.es.scaling.counterexamples import at_other_scales, in_other_units, least_factor
from jbea.es.scaling.thresholds import DEEPEST, at_a_threshold
from jbea.es.scaling.twins import VIEWS, Fields, Subject
from jbea.results import Document, Function, PyTree


class Degrees:
    """`discovery.degrees_found` fills it in. Leaves go by their numbers.

    Attributes:
        reached: States of some runs on the bowl.
        lengths: What scaling the problem does, while its values stay.
        values: What scaling the values does.
        points: The entries that move with the problem, if it is known of all whether they do.
        redundancies: Scalings that change no candidate.
        unknown: The leaves that have no degree.
        computed: The leaves that follow the values, but hold more than some of them as given.
        negated: The leaves that hold values with their sign changed.
        deterministic: Whether all runs from one start are the same.
        counterexamples: By the invariance that fails, as `Invariance` has them.
    """

    name = "degrees"

    def __init__(self, fields: Fields, dim: int, reached: Leaves) -> None:
        self.fields, self.dim, self.reached = fields, dim, reached
        self.lengths = self.values = Scaling({}, {})
        self.points: Points | None = None
        self.redundancies: list[Redundancy] = []
        self.unknown: list[int] = []
        self.computed: list[int] = []
        self.negated: list[int] = []
        self.deterministic = False
        self.counterexamples: dict[str, Document] = {}

    @property
    def ranks(self) -> bool:
        """Whether the strategy only compares values, and keeps them as they are given."""
        return not (self.computed or "transform" in self.counterexamples)

    @property
    def needs_units(self) -> bool:
        """Whether even a positive factor on the values changes a run."""
        return "factor" in self.counterexamples.get("transform", {})

    @property
    def has_a_scale(self) -> bool:
        return "scale" in self.counterexamples or self.needs_units

    @property
    def scalable(self) -> bool:
        """Whether the degrees bring a state to any scale."""
        return not (self.unknown or self.has_a_scale)

    @property
    def translates(self) -> bool:
        return "translation" not in self.counterexamples

    @property
    def point_leaves(self) -> set[int]:
        return set(self.points.coordinates if self.points else ())

    @property
    def plain_lengths(self) -> list[int]:
        """The leaves that hold lengths and nothing else, those with points first."""
        leaves = (n for n, powers in self.lengths.powers.items() if np.all(powers == 1))
        return sorted(leaves, key=lambda leaf: leaf not in self.point_leaves)

    @property
    def by_mean(self) -> bool:
        """Whether the state has a field `mean`, and nothing shows that it is no point."""
        mean = self.fields.mean
        if mean is None or (self.points and mean not in self.point_leaves):
            return False
        return mean in self.plain_lengths or not self.scalable

    @property
    def population(self) -> bool:
        """Whether a field holds several points."""
        if self.points:
            sizes = [np.sum(index >= 0) for index in self.points.coordinates.values()]
        else:
            sizes = [self.reached[leaf][0].size for leaf in self.plain_lengths]
        return bool(max(sizes, default=0) >= 2 * self.dim)

    @property
    def _yardstick(self) -> int:
        """The leaf whose size stands for that of the state."""
        return [*self.plain_lengths, *self.fields.floats][0]

    def departure(self, subject: Subject, states: Leaves, turns: int = 1) -> Document | None:
        """Returns a counterexample to the degrees, within some runs in turn from these states."""
        whole = self.lengths.plus(self.values, 2)
        for key in range(turns):
            example, later = at_other_scales(subject, self.fields, states, whole, key)
            for each in self.redundancies:
                example = example or in_other_units(subject, self.fields, states, each.scaling, key)
            if example:
                return example
            # Back to the size that they had, or they would underflow.
            with np.errstate(all="ignore"):
                states = whole(later, np.float64(2) ** round(self._halvings(states, later)))
        return None

    @np.errstate(all="ignore")
    def threshold(self, subject: Subject) -> Document | None:
        """Returns a counterexample that only a run through one certain scale shows."""
        whole = self.lengths.plus(self.values, 2)

        def twins(near: float, factors: Sequence[float], key: int) -> tuple[Document | None, float]:
            states = whole(self.reached, np.float64(near))
            example, later = at_other_scales(subject, self.fields, states, whole, key, factors)
            return example, abs(self._halvings(states, later))

        deepest = min(DEEPEST, -int(np.log2(least_factor(self.fields, whole))))
        return at_a_threshold(twins, VIEWS - 1, sum(x[0].size for x in self.reached), deepest)

    def _halvings(self, states: Leaves, later: Leaves) -> float:
        before, now = (np.median(np.abs(leaves[self._yardstick])) for leaves in (states, later))
        return float(np.nan_to_num(np.log2(before / now), posinf=0, neginf=0))

    def normalized(self, normalize: Function, own: PyTree) -> tuple[PyTree, Array]:
        """Returns a state after its strategy's `normalize`, and the factor on its lengths.

        Its values stay as they were. A field of draws that `normalize` leaves out is set to 0.
        """
        old, structure = jax.tree.flatten(own)
        normalized = normalize(own)
        with expecting("normalize must return a state like the one that it is given"):
            new = jax.tree.leaves(like(with_draws(normalized, own), own))
        new = [old[n] if n in self.values.powers else leaf for n, leaf in enumerate(new)]
        before, after = (jnp.max(jnp.abs(leaves[self._yardstick])) for leaves in (old, new))
        return jax.tree.unflatten(structure, new), after / before
