"""The rules by which a run of a strategy has ended, and may as well begin anew."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jbea.results import PyTree

RULES = ("flat", "value_tolerance", "step_tolerance", "stagnation")
FINEST = 1e-11  # of a coordinate's scale: the steps at which a run ends, as in pycma
DIVERGED = 1e20  # times as far out as its start, a run has diverged
_CLEAR = 1e3  # times the finest step, from which a coordinate is clearly not 0
_ROUNDINGS = 64  # differences of this many roundings count as none
_LEVEL = 1e-9  # while values differ by more than this, small steps do not yet end a run
_DEEPER = 1e-20  # until they are smaller by this further factor, as they get at a jump
_PATIENCE = 10  # generations for which a tolerance must hold
_CONSTANT = 96  # generations that look for any change of the value


class Progress(NamedTuple):
    """What the rules remember of one run."""

    lowest: Array
    highest: Array
    generations: Array
    converged: Array  # generations in a row within the tolerance of the values, and of steps
    trend: Array  # a running mean of the middle values, and its least so far
    stagnant: Array  # generations since the best value or that mean improved

    @property
    def constant(self) -> Array:
        """Whether all values so far have been the same."""
        return self.highest == self.lowest


def no_progress(dtype: DTypeLike) -> Progress:
    none, far = jnp.int32(0), jnp.full((), jnp.inf, dtype)
    return Progress(far, -far, none, jnp.zeros(2, jnp.int32), jnp.stack([far, far]), none)


def progressed(
    old: Progress, mean: Array, candidates: Array, values: Array, resolution: PyTree
) -> tuple[Progress, list[Array]]:
    """Returns the progress after a generation, and whether each of the `RULES` ends the run.

    Args:
        mean: That from which the candidates were drawn.
        values: With infinity in place of NaN.
        resolution: A step this small in every coordinate ends a run.
    """
    better = values.min() < old.lowest
    lowest, highest = jnp.minimum(old.lowest, values.min()), jnp.maximum(old.highest, values.max())
    constant, rounding = highest == lowest, _ROUNDINGS * jnp.finfo(candidates.dtype).eps
    if len(values) == 1:  # then the spread of the values is that to the best so far
        values = jnp.append(values, old.lowest)
    low, high = values.min(), values.max()
    top = jnp.where(values < jnp.inf, values, low).max()
    # A coordinate that is small, but clearly not 0, shows a finer scale than the start did.
    own = jnp.minimum(resolution, FINEST * jnp.abs(mean))
    resolution = jnp.where(jnp.abs(mean) > _CLEAR * resolution, own, resolution)
    resolution = resolution * jnp.where(top - low > _LEVEL * (1 + abs(low)), _DEEPER, 1)
    steps = jnp.abs(candidates - mean[None]) - rounding * jnp.abs(candidates)
    small = steps.max(0) <= resolution
    level = (high - low <= rounding * jnp.abs(low)) & ((high > low) | (low == lowest))
    converged = jnp.where(jnp.stack([level, small.all()]) & ~constant, old.converged + 1, 0)

    # Comparing all pairs would find the median; the mean of the ends is enough for a trend.
    middle, (trend, least) = (low + top) / 2, old.trend
    trend = jnp.where(jnp.isfinite(trend + middle), 0.9 * trend + 0.1 * middle, middle)
    trend = jnp.where(jnp.isnan(trend), 0, trend)
    stagnant = jnp.where(better | (trend < least), 0, old.stagnant + 1)

    trends = jnp.stack([trend, jnp.minimum(trend, least)])
    new = Progress(lowest, highest, old.generations + 1, converged, trends, stagnant)
    population, dim = candidates.shape
    return new, [
        constant & (new.generations >= _CONSTANT),
        *(converged >= _PATIENCE),
        ~constant & (stagnant > 100 + 100 * dim**1.5 / population),
    ]


def has_diverged(position: Array, start: Array) -> Array:
    return (jnp.abs(position) > DIVERGED * (1 + jnp.abs(start))).any()
