"""The sequential Monte Carlo sampler, which takes its move as an argument.

One chain is a whole population. A step selects by the share of the data that has been added since
the last one, if any, and then moves each individual. All populations follow one path, so the host
sets the share, and the tuning that they learn together.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.kernel import Transition
from jbea.core.pytree import pytree
from jbea.engine.backend import CPU, traced_for
from jbea.numerics.mixtures import NormalMixture
from jbea.numerics.resampling import systematic_resampling
from jbea.results import PyTree
from jbea.smc.posterior import FlatPosterior, LogTerms, Stage

Counts = dict[str, Array]
COUNTED = ("evaluations", "nan", "accepted", "divergent", "blocked")


class Individuals(NamedTuple):
    """A row for each individual: its two `LogTerms`, its position, and perhaps its gradient.

    They are one array, since the time to compile a step grows with the number of arrays.
    """

    table: PyTree
    dim: int

    @property
    def terms(self) -> LogTerms:
        return LogTerms(self.table[..., 0], self.table[..., 1])

    @property
    def position(self) -> PyTree:
        return self.table[..., 2 : 2 + self.dim]

    @property
    def gradient(self) -> PyTree:
        """That of the log target, if the move follows it. Else it has no columns."""
        return self.table[..., 2 + self.dim :]

    def without(self, flags: np.ndarray) -> "Individuals":
        """Returns them with no density in the rows that are flagged. It is for the host."""
        table = self.table.copy()
        table[flags, :2] = -np.inf
        return self._replace(table=table)

    def unless(self, taken: Array, new: "Individuals") -> "Individuals":
        """Returns the new individual in each row that is flagged, and else the present one."""
        return self._replace(table=jnp.where(taken[:, None], new.table, self.table))


def individuals_of(terms: LogTerms, position: Array, *gradient: Array) -> Individuals:
    return Individuals(jnp.column_stack([*terms, position, *gradient]), position.shape[1])


class Tempered(NamedTuple):
    """The target of one stage, at the rows of an array."""

    posterior: FlatPosterior
    stage: Stage

    def log_density(self, terms: LogTerms) -> Array:
        return terms.at(self.stage.share)

    def evaluate(self, u: Array, *, gradient: bool) -> tuple[Individuals, Array]:
        """Returns the individuals at these points, and at which the likelihood was NaN."""

        def value(u: Array) -> tuple[Array, tuple[LogTerms, Array]]:
            terms, invalid = self.posterior.terms(u, self.stage)
            return self.log_density(terms), (terms, invalid)

        # The individuals lie along the last axis, and so along the lanes of a core.
        if not gradient:
            terms, invalid = jax.vmap(value, -1, -1)(u.T)[1]
            return individuals_of(terms, u), invalid
        slopes, (terms, invalid) = jax.vmap(jax.grad(value, has_aux=True), -1, -1)(u.T)
        return individuals_of(terms, u, jnp.where(jnp.isfinite(slopes), slopes, 0).T), invalid


class Particles(NamedTuple):
    table: Array  # of the `Individuals`
    stage: Stage
    increment: Array  # the part of the stage's share that selection has yet to act on
    stale: Array  # whether the individuals were last evaluated for another target
    tuning: PyTree  # the move's own
    modes: NormalMixture | None  # a normal for each mode, if there are several
    counts: Array  # for each individual, in the order of `COUNTED`, since the host cleared them


class Move(ABC):
    """A Markov step for each individual that leaves the present target invariant."""

    @property
    @abstractmethod
    def follows_gradient(self) -> bool: ...

    @abstractmethod
    def __call__(
        self, target: Tempered, individuals: Individuals, state: Particles, key: Array
    ) -> tuple[Individuals, PyTree, Counts]:
        """Returns the individuals, the tuning, and some of the counts in `COUNTED`.

        If `state.stale`, only the positions of `individuals` hold. A count has an entry for each
        individual, or is their mean.
        """


@pytree
class SMC(Transition[Particles]):
    """`tuning` and `modes` are those of the first state."""

    name = "smc"

    posterior: FlatPosterior
    move: Move
    tuning: PyTree
    modes: NormalMixture | None

    @property
    def batched(self) -> bool:
        return not isinstance(traced_for(), CPU)  # a population fills the lanes of a core

    def individuals(self, table: PyTree) -> Individuals:
        return Individuals(table, sum(leaf.size for leaf in jax.tree.leaves(self.posterior.like)))

    def position(self, state: Particles) -> Array:
        return jnp.asarray(self.individuals(state.table).position)

    def observe(self, state: Particles) -> Array:
        return state.table

    def init(self, position: Array, key: Array) -> Particles:
        zero, zeros, none = jnp.zeros(()), jnp.zeros(len(position)), jnp.int32(0)
        gradient = [jnp.zeros_like(position)] if self.move.follows_gradient else []
        return Particles(
            table=individuals_of(LogTerms(zeros, zeros), position, *gradient).table,
            stage=Stage(none, none + self.posterior.model.rows, zero),
            increment=zero,
            stale=jnp.ones((), bool),
            tuning=self.tuning,
            modes=self.modes,
            counts=jnp.zeros(len(COUNTED)),
        )

    def step(self, state: Particles, key: Array) -> Particles:
        chosen = _selected(self.individuals(state.table), state.increment, key)
        moved, tuning, counts = self.move(Tempered(self.posterior, state.stage), chosen, state, key)
        each = jnp.broadcast_arrays(*(jnp.asarray(counts.get(name, 0), float) for name in COUNTED))
        return state._replace(
            table=moved.table,
            increment=jnp.zeros(()),
            stale=jnp.zeros((), bool),
            tuning=tuning,
            counts=state.counts + jnp.stack(each).reshape(len(COUNTED), -1).mean(1),
        )


def _selected(individuals: Individuals, increment: Array, key: Array) -> Individuals:
    """Selects in proportion to the fitness on the added data alone (equation 6)."""
    gain = individuals.terms.gain
    due = (increment > 0) & (gain.max() > -jnp.inf)
    weights = jnp.where(due, jnp.exp(increment * (gain - gain.max())), 1)
    # A step's key is fresh from a hash, and is only hashed again, so it serves as random bits.
    offset = jnp.where(due, jax.random.key_data(key)[0] / 2.0**32, 0.5)
    chosen = systematic_resampling(weights, len(gain), offset)
    return individuals._replace(table=individuals.table[chosen])
