"""The one Metropolis test, and the state that every single-chain kernel has."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jbea.engine.pytree import PyTree, select
from jbea.results.errors import InputError


class Walker(NamedTuple):
    position: PyTree
    log_density: Array  # at temperature 1; for the kernels of a model, the log likelihood
    accepted: Array
    squared_jump: Array
    health: dict[str, Array]
    progress: Any = None  # where a kernel with a schedule has got to


class Metropolis:
    """What the kernels below have in common."""

    def observe(self, state: Walker) -> dict[str, Any]:
        return {"position": state.position, "accepted": state.accepted}

    def refusals(self, state: Walker) -> dict[str, Array]:
        label, value = self.label, self.at_start(state)  # type: ignore[attr-defined]
        return {
            f"{label} is NaN at the start": jnp.isnan(value),
            f"{label} gives zero density at the start": value == -jnp.inf,
            f"{label} gives infinite density at the start": value == jnp.inf,
        }

    def log_proposal(self, x: PyTree, y: PyTree) -> Array:
        return self.proposal.log_q(x, y, self.scale)  # type: ignore[attr-defined]

    def at_start(self, state: Walker) -> Array:
        return state.log_density


def walker(position: PyTree, log_density: Array, progress: Any = None) -> Walker:
    no = jnp.zeros((), bool)
    health = {"nan": no, "rounding": no}
    return Walker(position, log_density, no, jnp.zeros(()), health, progress)


def accepts(log_ratio: Array, threshold: Array) -> Array:
    """With probability min(1, ratio), for a standard exponential `threshold`. NaN never passes."""
    return log_ratio >= -threshold


def decide(
    state: Walker, proposed: PyTree, value: Array, power: Any, other: Any, threshold: Array
) -> Walker:
    """Accepts by the log ratio power * (value - the present value) + other.

    `other` is -inf where the prior rules a point out; its value may then be anything.
    """
    if jax.tree.map(jnp.shape, proposed) != jax.tree.map(jnp.shape, state.position):
        raise InputError(
            f"the start has shape {jax.tree.map(jnp.shape, state.position)}, but the proposal "
            f"has shape {jax.tree.map(jnp.shape, proposed)}"
        )
    invalid = ~(value < jnp.inf)
    gain = jnp.where(value == state.log_density, 0, power * (value - state.log_density))
    accepted = accepts(gain + other, threshold) & ~invalid
    gaps = jax.tree.map(lambda a, b: jnp.sum((a.astype(float) - b) ** 2), proposed, state.position)
    position, log_density, jump = select(
        accepted,
        (proposed, value, jnp.asarray(sum(jax.tree.leaves(gaps)))),
        (*state[:2], jnp.zeros(())),
    )
    spacing = power * jnp.abs(log_density) * jnp.finfo(log_density.dtype).eps
    health = {
        "nan": invalid & (other > -jnp.inf),
        "rounding": (spacing > 0.25) & (spacing < jnp.inf),
    }
    return Walker(position, log_density, accepted, jump, health, state.progress)


def as_floats(position: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(float), position)
