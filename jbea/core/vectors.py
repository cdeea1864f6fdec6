"""Pytrees of arrays as flat vectors."""

import itertools
import math
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jbea.core.constants import is_structured
from jbea.results import InputError, Named, PyTree


def flat(tree: PyTree, axes: int = 0) -> np.ndarray:
    """Returns the leaves side by side, in float64. The first `axes` axes of each are kept."""
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(tree)]
    return np.concatenate(
        [x.reshape(*x.shape[:axes], math.prod(x.shape[axes:])) for x in leaves], -1, dtype=float
    )


def shaped(vector: np.ndarray | jax.Array, like: PyTree) -> PyTree:
    """Returns the last axis of `vector` cut into the leaves of `like`, which undoes `flat`."""
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([0, *(leaf.size for leaf in leaves)])
    parts = [vector[..., start:end] for start, end in itertools.pairwise(ends)]
    rows = vector.shape[:-1]
    return jax.tree.unflatten(
        structure, [p.reshape((*rows, *x.shape)) for p, x in zip(parts, leaves, strict=False)]
    )


def by_name(tree: PyTree) -> dict[str, PyTree]:
    """Returns the leaves, named by their paths. A bare array is `x`."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".") or "x": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def entry_names(like: PyTree) -> list[str]:
    """Returns a name for each entry of the flat vector, such as `beta[2]`."""
    return [
        name + (str(list(index)) if index else "")
        for name, leaf in by_name(like).items()
        for index in np.ndindex(leaf.shape)
    ]


def as_position(value: PyTree, name: str = "start") -> PyTree:
    """Returns `value` as a pytree of finite NumPy arrays. A list of numbers is one array."""

    def is_listing(node: object) -> bool:
        if not isinstance(node, list | tuple) or isinstance(node, Named):
            return False
        return all(isinstance(entry, numbers.Number) or is_listing(entry) for entry in node)

    def convert(leaf: PyTree) -> PyTree:
        if isinstance(leaf, jax.core.Tracer):
            return leaf
        try:
            array = np.asarray(leaf)
        except (TypeError, ValueError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} must hold real numbers, got {leaf!r:.60}")
        if not np.isfinite(array).all():
            raise InputError(f"{name} must be finite, but it holds NaN or infinity")
        return array

    position = jax.tree.map(convert, value, is_leaf=is_listing)
    if not sum(leaf.size for leaf in jax.tree.leaves(position)):
        raise InputError(f"{name} is empty")
    return position


def is_single(position: PyTree) -> bool:
    """Whether a position is one bare number, which may stand for all coordinates."""
    return isinstance(position, np.ndarray | jax.Array) and position.shape == ()


def spread_over(name: str, value: PyTree, position: PyTree) -> PyTree:
    """Returns `value` in the shape of `position`. A number in it fills all of its part."""

    def fill(entry: PyTree, part: PyTree) -> PyTree:
        module = jnp if isinstance(entry, jax.Array) else np
        return jax.tree.map(lambda leaf: module.broadcast_to(entry, leaf.shape), part)

    try:
        return jax.tree.map(fill, value, position)
    except (TypeError, ValueError):
        found, wanted = (jax.tree.map(np.shape, tree) for tree in (value, position))
        raise InputError(
            f"{name} must be a number, or have the start's shape, {wanted}; got {found}"
        ) from None


def per_coordinate(name: str, value: PyTree, position: PyTree) -> jax.Array:
    """Returns `value` as a vector: of one number, or of one for each entry of `position`."""
    if is_structured(value):
        value = ravel_pytree(spread_over(name, value, position))[0]
    if jnp.size(value) not in (1, dim := sum(map(jnp.size, jax.tree.leaves(position)))):
        raise InputError(f"{name} has {jnp.size(value)} numbers, but the dimension is {dim}")
    return jnp.ravel(value)


def log_norm(position: PyTree) -> jax.Array:
    """Returns ln|x|, without squaring a number that is near the limits of its type."""
    x = ravel_pytree(position)[0]
    top = jnp.maximum(jnp.max(jnp.abs(x)), jnp.finfo(x.dtype).tiny)
    # If x is a constant 0, the compiler would square the factor alone, and 0 times infinity is NaN.
    factor = 1 / jnp.where(top > jnp.finfo(x.dtype).tiny, top, 1)
    return jnp.log(top * jnp.sqrt(jnp.maximum(jnp.sum((x * factor) ** 2), 1)))
