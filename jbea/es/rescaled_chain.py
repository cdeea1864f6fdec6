"""The plain run of a strategy with any state, which is brought back to size 1 in each generation.

The factor is a power of two, so no rounding is added, and the run can go on for ever.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.pytree import like, pytree, select, static
from jbea.core.strategy import Evolution
from jbea.core.vectors import by_name, log_norm
from jbea.es.chains import Chain, ChainState
from jbea.es.located import Located, Location
from jbea.es.normalized_chain import Normalized
from jbea.es.remembered_values import RememberedValues
from jbea.es.scaling.action import Leaves, Scaling
from jbea.es.scaling.degrees import Degrees
from jbea.results import PyTree

PAUSE = 128  # generations without a move, after which a run counts as stalled
_MOVE = 1e-3  # of the distance: a run that keeps within this share has not moved
_RANGE = 0.3  # the share of the exponents of a float that a length may lag behind by
_SCATTER = 0.1  # of the distance: how far apart the runs of a strategy without draws start
_COUNTS = ("resumed", "exact", "lagging")


class Pause(NamedTuple):
    """For how long a run has not moved, and how far it has crept in that time."""

    generations: Array
    crept: Array

    @property
    def long(self) -> Array:
        return self.generations >= PAUSE

    def after(self, fall: Array, idle: Array) -> "Pause":
        moved = (jnp.abs(self.crept + fall) > _MOVE) & ~idle
        crept = jnp.where(moved | idle, 0, self.crept + fall)
        return Pause(jnp.where(moved, 0, self.generations + 1), crept)


class Followed(NamedTuple):
    location: Location
    fall: Array  # of ln|X - optimum| in the last generation
    pause: Pause


@pytree
class Rescaled(Normalized):
    """Its position is Z = (X - optimum) / sigma, with the X and the sigma of a `Location`.

    Its health counts the generations in which a run has `resumed` after a long pause, is at the
    `exact` optimum, and has a part that is `lagging` as far behind as floats allow.

    Attributes:
        value_degree: d if f(a x) = a^d f(x), so that values are scaled with the state. If it is
            None, their points are evaluated anew.
    """

    degrees: Degrees = static(kw_only=True)
    value_degree: float | None = static(kw_only=True)

    @property
    def evolution(self) -> Evolution:
        return Located(self.rule, always=True, by_mean=self.degrees.by_mean)

    def init(self, position: PyTree, key: Array) -> ChainState:
        mean, unravel = ravel_pytree(self._filled(position))
        mean -= self._centre(mean.size)
        if self.degrees.deterministic:  # or else all chains would be one
            key, scattering = jax.random.split(key)
            size = _SCATTER * jnp.max(jnp.abs(mean))
            mean += size * jax.random.uniform(scattering, mean.shape, mean.dtype, -1, 1)
        state = self._first(unravel(mean), self.sigma, key)
        location, zero = Chain._search(self, state, state.sigma), state.log_eta
        state = state._replace(health=state.health | dict.fromkeys(_COUNTS, jnp.int32(0)))
        if self.value_degree is None and self.degrees.values.powers:
            names = list(by_name(location))[-len(self.degrees.fields.names) :]
            fields = tuple(names[leaf] for leaf in self.degrees.values.powers)
            negated = tuple(names[leaf] for leaf in self.degrees.negated)
            state = state._replace(remembered=RememberedValues.empty(fields, location, negated))
        followed = Followed(location, zero, Pause(jnp.int32(0), zero))
        return self._shrunk(state, followed, _widest(location))

    def step(self, state: ChainState, key: Array) -> ChainState:
        before, _, pause = state.search
        after, state, *_ = self._generation(state, before, key)
        fall = log_norm(before.mean) - log_norm(after.mean)
        later = pause.after(fall, self._idle(before, after))
        counts = {"resumed": pause.long & ~later.long, "exact": (after.mean == 0).all()}
        state = state._replace(
            log_eta=jnp.log(after.sigma / before.sigma),
            health=state.health | {name: flag.astype(np.int32) for name, flag in counts.items()},
        )
        state, after = self._normalized(state, after)
        return self._shrunk(state, Followed(after, fall, later), self._size(after))

    def observe(self, state: ChainState) -> dict[str, PyTree]:
        """Of a population, also the size of each field that scales, beside the distance."""
        location, fall, pause = state.search
        seen: dict[str, PyTree] = super().observe(state) | {"fall": fall, "paused": pause.long}
        if self.degrees.population:
            leaves, distance = jax.tree.leaves(location.own), log_norm(location.mean)
            seen["lags"] = {
                self.degrees.fields.names[leaf]: log_norm(leaves[leaf]) / float(power) - distance
                for leaf, power in self.degrees.lengths.powers.items()
                if not power.ndim and power
            }
        return seen

    def _search(self, state: ChainState, sigma: Array) -> PyTree:
        return state.search.location

    def _placed(self, mean: Array, candidates: Array) -> Array:
        return jnp.asarray(self._centre(mean.size)[None] + self.radius * candidates)

    def _size(self, location: Location) -> Array:
        """Returns the length that is brought to between 1 and 2."""
        distance = jnp.max(jnp.abs(location.mean))
        return jnp.where(distance > 0, distance, location.sigma)

    def _idle(self, before: Location, after: Location) -> Array:
        """Whether a generation has left all points of the state where they were."""
        old, new = jax.tree.leaves(before.own), jax.tree.leaves(after.own)
        points = sorted(self.degrees.point_leaves)
        return jnp.array([(old[n] == new[n]).all() for n in points] or [False]).all()

    def _normalized(self, state: ChainState, location: Location) -> tuple[ChainState, Location]:
        """Applies the strategy's own `normalize`, unless that fails, as at a spread of 0."""
        if not (normalize := self.rule.normalize):
            return state, location
        own, factor = self.degrees.normalized(normalize, location.own)
        usable = (factor > 0) & (factor < jnp.inf)
        own, factor = select(usable, own, location.own), jnp.where(usable, factor, 1)
        return self._scaled(state, location._replace(own=own), factor, Scaling({}, {}))

    def _scaled(
        self, state: ChainState, location: Location, factor: Array, lengths: Scaling
    ) -> tuple[ChainState, Location]:
        """Scales the values and the points behind them, and the rest as `lengths` says."""
        leaves, structure = jax.tree.flatten(location.own)
        scaling = lengths.plus(self.degrees.values, self.value_degree or 0)
        leaves, lagging = _within_range(scaling, leaves, scaling(leaves, factor))
        if remembered := state.remembered:
            length = Scaling.of({0: (1, 0)})
            points = [remembered.points]
            (moved,), _ = _within_range(length, points, length(points, factor))
            state = state._replace(remembered=remembered.moved(lambda _: moved))
        own = jax.tree.unflatten(structure, leaves)
        state = state._replace(health=state.health | {"lagging": lagging.astype(np.int32)})
        return state, Location(factor * location.mean, factor * location.sigma, own)

    def _shrunk(self, state: ChainState, followed: Followed, size: Array) -> ChainState:
        """Returns the chain's state, with the strategy's divided by about `size`."""
        degrees, location = self.degrees, followed.location
        if not degrees.unknown:
            steepest = degrees.lengths.plus(degrees.values, self.value_degree or 0).steepest
            state, location = self._scaled(
                state, location, _inverse(size, steepest), degrees.lengths
            )
        leaves, structure = jax.tree.flatten(location.own)
        for redundancy in degrees.redundancies:
            leaves = redundancy.fixed(leaves)
        location = location._replace(own=jax.tree.unflatten(structure, leaves))
        z = ravel_pytree(state.position)[1](location.mean / location.sigma)
        followed = followed._replace(location=like(location, followed.location))
        return state._replace(position=z, sigma=jnp.ones_like(state.sigma), search=followed)


@pytree
class RescaledSlope(Rescaled):
    """The same on a linear function. It returns to 0 if it can, so that it never loses digits."""

    def init(self, position: PyTree, key: Array) -> ChainState:
        away = not self.degrees.translates  # it knows the origin, so it may not move from there
        return super().init(self._filled(position) + away, key)

    def step(self, state: ChainState, key: Array) -> ChainState:
        location, remembered = state.search.location, state.remembered
        own = rounded(location.own) if (rounded := self.rule.isotropic) else location.own
        location = location._replace(own=like(own, location.own))
        if (points := self.degrees.points) and self.value_degree is None:
            leaves, structure = jax.tree.flatten(location.own)
            back = -location.mean
            own = jax.tree.unflatten(structure, points.moved(leaves, back))
            remembered = remembered and remembered.moved(lambda x: x + back[None])
            location = location._replace(mean=jnp.zeros_like(back), own=own)
        followed = state.search._replace(location=location)
        return super().step(state._replace(search=followed, remembered=remembered), key)

    def observe(self, state: ChainState) -> PyTree:
        return state.log_eta

    def _size(self, location: Location) -> Array:
        return _widest(location)


def _widest(location: Location) -> Array:
    return jnp.maximum(jnp.max(jnp.abs(location.mean)), location.sigma)


def _inverse(size: Array, steepest: float) -> Array:
    """Returns the power of two next above 1 / size, but none whose `steepest` power overflows."""
    kind = jnp.finfo(size.dtype)
    bits, bias = jnp.dtype(f"int{kind.bits}"), kind.maxexp - 1
    most = math.floor(bias / steepest)
    exponent = (lax.bitcast_convert_type(size, bits) >> kind.nmant) - bias
    return lax.bitcast_convert_type((bias - exponent.clip(-most, most)) << kind.nmant, size.dtype)


def _within_range(scaling: Scaling, old: Leaves, new: Leaves) -> tuple[Leaves, Array]:
    """Returns the new leaves, but for entries that lag too far behind, and whether any does.

    A point that is never replaced grows for ever in the units of the best one. Long before it
    overflows it has no effect but that of being far away, so it is left where it is.
    """
    new, lagging = list(new), jnp.zeros((), bool)
    for leaf, powers in scaling.powers.items():
        limit = 2.0 ** (_RANGE * jnp.finfo(old[leaf].dtype).maxexp * np.abs(powers).clip(1, 3))
        size = jnp.abs(old[leaf])
        held = (size > np.broadcast_to(limit, size.shape).astype(size.dtype)) & (
            jnp.abs(new[leaf]) > size
        )
        new[leaf], lagging = jnp.where(held, old[leaf], new[leaf]), lagging | held.any()
    return new, lagging
