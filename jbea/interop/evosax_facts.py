"""What jbea knows of evosax's strategies: where each keeps its scale, and what ties it to one."""

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.probing import fields_of
from jbea.results import PyTree

STEPS = {"std": 1, "sigma": 1}  # the names of the step size, whose power of the scale is 1
SHAPES = (*STEPS, "axis_std", "C", "B", "D", "M", "P", "v")  # fields that shape the distribution
FRACTIONS = ("c_std", "c_c", "c_1", "c_mu")
FIXED = ("std_init", "std_min", "mu_eff", "chi_n", "h_inv")  # tuned only if named

# By the nearest class: the fields through which the scale drifts, each with its power. The first
# measures it. LM_MA_ES and Rm_ES inherit from these, and have no such field.
_SCALE_FIELDS: dict[str, dict[str, int]] = {
    "LM_MA_ES": {},
    "Rm_ES": {},
    "MA_ES": {"M": 1},
    "CMA_ES": {"D": 1, "C": 2, "p_c": 1},
}


def lineage(algorithm: object) -> list[str]:
    return [kind.__name__ for kind in type(algorithm).__mro__]


def scale_fields(algorithm: object, state: PyTree) -> dict[str, int]:
    found = next((_SCALE_FIELDS[name] for name in lineage(algorithm) if name in _SCALE_FIELDS), {})
    return found if found.keys() <= fields_of(state).keys() and state.mean.ndim == 1 else {}


def geometric_mean(x: Array) -> Array:
    return jnp.abs(x) if not jnp.ndim(x) else jnp.exp(jnp.mean(jnp.log(jnp.abs(x))))


def carried(algorithm: object, state: PyTree) -> Array:
    """The factor by which the steps are longer than `std` says."""
    for name in scale_fields(algorithm, state):
        x = fields_of(state)[name]
        return geometric_mean(x) if x.ndim == 1 else jnp.sqrt(jnp.sum(x**2) / len(x))
    return jnp.ones(())


def by_symmetric_root(algorithm: object, state: PyTree, candidates: Array) -> Array:
    """CMA_ES draws along its eigenvectors, whose signs and order jump with a rounding of C.

    These candidates have the same law, and follow C continuously, as paired runs need.
    """
    if "D" not in scale_fields(algorithm, state) or "B" not in fields_of(state):
        return candidates
    mean, axes, lengths = state.mean[None], state.B, state.D[None]
    return jnp.asarray(mean + ((candidates - mean) @ axes / lengths @ axes * lengths) @ axes.T)


def in_triangular_form(algorithm: object, state: PyTree) -> PyTree:
    """MA_ES's factor M turns at random for ever, which changes no law but never settles."""
    if "M" not in scale_fields(algorithm, state):
        return state
    turn, upper = jnp.linalg.qr(state.M.T)
    signs = jnp.sign(jnp.diag(upper))
    return state.replace(M=upper.T * signs[None], p_std=state.p_std @ turn * signs)


def obstacles(algorithm: object, params: PyTree, state: PyTree) -> list[str]:
    fields, floor = fields_of(state), fields_of(params).get("std_min", 0)
    optimizer = str(jax.tree.structure(fields.get("opt_state")))
    found = {
        "its step size follows a schedule": "std_schedule" in vars(algorithm),
        "it has no step size to adapt": not STEPS.keys() & fields,
        "Adam sets the length of its steps": "Adam" in optimizer,
        "its optimizer has a memory": "Adam" not in optimizer and "*" in optimizer,
        f"its step size has the floor std_min = {floor:g}, which can be set to 0": floor > 0,
        "its populations repel each other at a fixed distance": state.mean.ndim > 1,
    }
    return [cause for cause, holds in found.items() if holds]
