"""Whether a name in a formula could be a parameter, or would only repeat what others do."""

import jax
import numpy as np
from jax import Array

from jbea.engine.batching.once import probe
from jbea.models.formula import Curve

_DRAWS, _ROWS = 24, 96  # of parameters, and of rows for each
_SPANNED = 1e-9  # the share of a derivative that rounding may leave outside the span of the others


@probe
def _derivatives(curve: Curve, values: dict[str, Array]) -> dict[str, Array]:
    """Every name has a value of its own in each entry, so one gradient gives all derivatives."""
    found: dict[str, Array] = jax.grad(lambda values: curve(values, {}).sum())(values)
    return found


def is_redundant(curve: Curve, name: str, columns: list[str], parameters: list[str]) -> bool:
    """Returns whether `name`, as a constant, could do nothing that the `parameters` cannot.

    For example, a constant `x` in `a + b*x` is redundant. The test is whether its derivative lies
    in the span of theirs, at random points. If none is in the formula's domain, the answer is no.
    """
    random, shape = np.random.default_rng(0), (_DRAWS, _ROWS)
    values = {
        each: random.lognormal(-0.5, 1, shape if each in columns else (_DRAWS, 1)) * np.ones(shape)
        for each in curve.right.names()
    }
    derivatives = _derivatives(curve, values)
    left = []
    for matrix in np.stack([derivatives[each] for each in (name, *parameters)], axis=-1):
        matrix = matrix[np.isfinite(matrix).all(axis=1)]
        sizes = np.abs(matrix).max(axis=0, initial=0)
        if len(matrix) > matrix.shape[1] and sizes[0]:
            own, others = np.hsplit(matrix / np.where(sizes, sizes, 1), [1])
            left.append(np.abs(own - others @ np.linalg.lstsq(others, own)[0]).max())
    return bool(left) and np.quantile(left, 0.75) < _SPANNED
