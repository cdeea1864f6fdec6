"""`es.normalized`: which chain takes the scale out of a strategy's runs."""

import contextlib

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import ScalarFunction, noise_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.constants import constant
from jbea.core.precision import TracedError
from jbea.core.pytree import Scalar
from jbea.core.strategy import PeerStrategy, Strategy
from jbea.core.tracing import public
from jbea.core.vectors import as_position, flat, is_single
from jbea.engine.batching.once import probe
from jbea.es.chains import as_objective
from jbea.es.normalized_chain import Normalized
from jbea.es.recombining import dimension
from jbea.es.rescaled_chain import Rescaled
from jbea.es.sampling import Sampling
from jbea.es.scaling.degrees import Degrees
from jbea.es.scaling.discovery import degrees_found
from jbea.es.scaling.twins import Subject, fields_in
from jbea.results import Function, InputError, PyTree

# Candidates lie at least |optimum| / this from it, or rounding would hide their steps.
_CLEARANCE = 64
_POINTS = 32  # at which the objective's degree is tested
_DOUBLINGS = np.array([0, 1, -3, 3, -20, 20])  # of the scale; an optimum away from 0 blurs the last
_NEAR = 4  # of those
_ALIKE = 1e-6  # the share by which a value may miss a^d f(x), if f rounds to float32 inside


@public
def normalized(
    strategy: Strategy,
    f: Function,
    optimum: PyTree = 0.0,
    *,
    sigma: Scalar = 1.0,
    dim: int | None = None,
) -> Normalized:
    """Returns the kernel of Z = (X - optimum) / sigma. A start is X, and `position` is Z.

    Z is a Markov chain, with the rest of the strategy's state, if the strategy ranks and has no
    scale of its own, and `f` is scaling-invariant about `optimum`. The analyses check that; this
    function does not.

    How each field of the state scales is found by test. In a state without the fields `mean` and
    `sigma`, or with other points or lengths beside them, sigma is the spread of the candidates, and
    without a `mean`, X is the best candidate of the last generation.

    Args:
        dim: Needed for such a state, if neither the strategy nor `optimum` tells it.
    """
    optimum = as_position(optimum, "optimum")
    size = as_strategy(strategy).dim or dim
    like = None if size is None else np.zeros(dimension(size))
    return normalized_for(strategy, f, optimum, sigma, like if is_single(optimum) else optimum)


def normalized_for(
    strategy: PyTree, f: Function, optimum: PyTree, sigma: Scalar, like: PyTree
) -> Normalized:
    """Returns the normalized chain for points in the shape of `like`, which may be unknown."""
    leaves = [leaf for leaf in jax.tree.leaves(optimum) if isinstance(leaf, np.ndarray)]
    radius = max([1.0, *(float(np.abs(leaf).max()) / _CLEARANCE for leaf in leaves)])
    optimum = jax.tree.map(lambda leaf: leaf.astype(float), optimum)
    own = unwrapped(strategy)
    given = as_strategy(own.converging() if isinstance(own, PeerStrategy) else strategy).given()
    parts = given, as_objective(f), constant("sigma", sigma), optimum, radius
    if like is None or not (degrees := degrees_of(given, flat(like).size)):
        return Normalized(*parts)
    # Values that are only compared are scaled only if that is exact, so that equal points keep
    # equal values. Otherwise they are evaluated anew.
    kernel = Normalized(*parts)
    anew = degrees.ranks and (kernel.rule.normalize or not degrees.values.powers)
    degree = None if anew else value_degree(kernel, like, exactly=degrees.ranks)
    return Rescaled(*parts, degrees=degrees, value_degree=degree)


def degrees_of(strategy: PyTree, dim: int) -> Degrees | None:
    """Returns how a state scales, or None if dividing its mean by its sigma is all that it needs.

    That includes what its own `normalize` does, unless the state has further points.
    """
    rule = as_strategy(strategy)
    if isinstance(rule, Sampling):
        return None
    subject = Subject(rule.given(), dim)
    fields = fields_in(subject)
    if not fields.step_size:
        return degrees_found(subject, fields)
    others = {leaf for leaf in fields.floats if fields.names[leaf] not in ("mean", "sigma")}
    if not others or isinstance(unwrapped(strategy), PeerStrategy):
        return None
    with contextlib.suppress(TracedError):  # no run can be made of constants that are traced
        degrees = degrees_found(subject, fields)
        points = others & degrees.point_leaves
        scaled = others & {*degrees.lengths.powers, *degrees.unknown} or degrees.redundancies
        if points or degrees.negated or (degrees.population if rule.normalize else scaled):
            return degrees
    return None


def value_degree(kernel: Normalized, like: PyTree, *, exactly: bool) -> float | None:
    """Returns d if f(optimum + a x) = a^d f(optimum + x), to the last bit if `exactly`."""
    centre = flat(kernel.optimum)
    if centre.size not in (1, dim := flat(like).size):
        raise InputError(f"optimum has {centre.size} numbers, but the dimension is {dim}")
    points = np.random.default_rng(0).standard_normal((_POINTS, dim))
    scales = 2.0 ** _DOUBLINGS[: None if exactly else _NEAR]
    values = _values(
        kernel.objective, like, centre + kernel.radius * scales[:, None, None] * points
    )
    with np.errstate(all="ignore"):
        degrees_seen = np.log2(values[1] / values[0])
        degrees_seen = degrees_seen[np.isfinite(degrees_seen)]
        degree = float(np.median(degrees_seen).round(9)) if degrees_seen.size else 0.0
        expected = scales[:, None] ** degree * values[0]
    holds = np.isclose(values, expected, 0 if exactly else _ALIKE, 0, equal_nan=True).all()
    return degree if holds and degree else None


@probe
def _values(objective: ScalarFunction, like: PyTree, points: Array) -> Array:
    unravel, noise = ravel_pytree(like)[1], [jax.random.key(0)] if noise_of(objective) else []
    return jax.vmap(jax.vmap(lambda x: objective(unravel(x), *noise)))(points)
