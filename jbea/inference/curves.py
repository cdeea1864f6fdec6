"""A model's predictions for some sets of parameters (the first axis) and some rows."""

import jax
import numpy as np
from jax import Array

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.probing import as_pytree
from jbea.engine.batching.once import probe
from jbea.results import Function, PyTree
from jbea.results.memory import require_memory

_BYTES = 64  # for one set of parameters and one row


@probe
def _curves(function: Function, draws: PyTree, x: PyTree, rows: Array) -> PyTree:
    each: Function = jax.vmap(lambda parameters, row, _: function(parameters, row), (None, 0, 0))
    return jax.vmap(lambda parameters: each(parameters, x, rows))(draws)


def curves(function: Function, draws: PyTree, x: PyTree, rows: int | None = None) -> np.ndarray:
    """Returns `function(parameters, row)`, with the axes (draw, row).

    The number of `rows` is needed for a curve without predictors, whose `x` is empty.
    """
    size, rows = len(jax.tree.leaves(draws)[0]), rows or len(jax.tree.leaves(x)[0])
    require_memory(_BYTES * size * rows, f"{size:,} draws of {rows:,} rows", "ask for fewer")
    with attributing_errors("predict"):
        return np.asarray(_curves(as_pytree(function), draws, x, np.zeros(rows)))
