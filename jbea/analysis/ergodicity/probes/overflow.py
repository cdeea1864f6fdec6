"""How far out a kernel can be probed before the range of floating point decides what it does."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.target import Target
from jbea.core.kernel import Transition
from jbea.core.precision import cast, working_in
from jbea.core.pytree import pytree
from jbea.core.tracing import Trace
from jbea.engine.batching.once import probe
from jbea.engine.batching.plan import begin
from jbea.engine.batching.saturation import has_exponentials, saturated
from jbea.results import Function, PyTree

_STEPS = 128  # tried at each radius
_DECIDED = 0.02  # of those steps, from which on a probe is no evidence
_INWARD = 4  # halvings of the first radius that are tried too
REMOTE = 1e100  # a log density below minus this is as good as outside the support


class Range(NamedTuple):
    radii: np.ndarray  # to probe at
    limit: float | None = None  # the least radius at which floating point decides

    @property
    def note(self) -> str:
        return (
            f"Floating point decides the kernel's steps from radius {self.limit:.3g} on, where an "
            "exponential in it overflows or underflows, so the probes stay inside that."
            if self.limit
            else ""
        )


@pytree
class _Still(Transition[PyTree]):
    """A kernel's density, and no step."""

    kernel: Transition

    def init(self, position: PyTree, key: Array) -> PyTree:
        return position

    def step(self, state: PyTree, key: Array) -> PyTree:
        return state

    @property
    def log_density(self) -> Function | None:
        return self.kernel.log_density


def within_range(
    target: Target, centre: np.ndarray, radii: np.ndarray, *, stepping: bool = True
) -> Range:
    """The radii, all shrunk by one factor if the last would be too far out.

    Without `stepping`, only the density is tried.
    """
    kernel = target.kernel if stepping else _Still(target.kernel)
    with working_in("float64"):
        trace = Trace(_outcome, *cast((kernel, target.like), "float64"), jax.random.key(0))
    if target.discrete or not has_exponentials(trace.program):
        return Range(radii)
    ladder = radii[0] * 2.0 ** np.arange(-_INWARD, np.log2(radii[-1] / radii[0]) + 0.5)
    rays = np.resize(directions(target, min(16, 2 * target.dim**3)), (_STEPS, target.dim))
    shares = target.in_batches(_decided, kernel, centre + ladder[:, None, None] * rays).mean(1)
    if shares.max() <= _DECIDED:
        return Range(radii)
    limit = float(ladder[np.argmax(shares > _DECIDED)])
    return Range(radii * (limit / 2 / radii[-1]), limit)


def _outcome(kernel: Transition, position: PyTree, key: Array) -> tuple[Array, Array]:
    """A step, and the log density where it began."""
    first, second = jax.random.split(key)
    state = kernel.step(begin(kernel, kernel.start_at(position), first), second)
    step = ravel_pytree(kernel.position(state))[0] - ravel_pytree(position)[0]
    density = kernel.log_density
    return step, jnp.sum(density(position)) if density else jnp.zeros(())


@probe
def _decided(kernel: Transition, positions: PyTree) -> Array:
    def one(position: PyTree, key: Array) -> Array:
        step, height = _outcome(kernel, position, key)
        other, bounded = saturated(lambda x, key: _outcome(kernel, x, key), position, key)
        same = jnp.isclose(step, other, 1e-3, 0, equal_nan=True).all()
        return jnp.where(jnp.isfinite(height), ~same, bounded > -REMOTE)

    size = len(jax.tree.leaves(positions)[0])
    return jax.vmap(one)(positions, jax.random.split(jax.random.key(0), size))
