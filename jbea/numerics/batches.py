"""Evaluation in batches of one size, so that a compiled function meets only one shape."""

import jax
import numpy as np

from jbea.results import Function, PyTree


def in_batches(
    function: Function, size: int, *arrays: np.ndarray, mapping: Function = map
) -> PyTree:
    """Calls `function` on `size` rows of each array at a time, and joins what it returns.

    The last batch is filled up with copies of the first rows, and their results are dropped.

    Args:
        function: Takes a batch of each array, and returns a pytree whose leaves have one row for
            each row that it was given.
        arrays: They have the same number of rows, at least one, along their first axis.
        mapping: In place of `map`, such as that of a pool of threads.

    Returns:
        That pytree, with NumPy arrays that have one row for each row of `arrays`.

    >>> in_batches(lambda x: {"square": x**2}, 2, np.arange(3))
    {'square': array([0, 1, 4])}
    """
    rows = len(arrays[0])
    batches = -(-rows // size)
    padded = [np.resize(array, (batches, size, *array.shape[1:])) for array in arrays]
    results = list(mapping(function, *padded))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *results)
