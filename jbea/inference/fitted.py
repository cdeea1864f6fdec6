"""What a plot of a regression needs, small enough to be saved with the result."""

import jax
import jax.numpy as jnp
import numpy as np

from jbea.core.vectors import by_name
from jbea.engine.compile.once import probe
from jbea.models.model import Model
from jbea.results import Document, Function, PyTree

_SHOWN = 2000


@probe
def _fitted(curve: Function, position: PyTree, x: PyTree, rows: jax.Array) -> jax.Array:
    return jnp.asarray(jax.vmap(lambda row, _: curve(position, row))(x, rows))


def curve_of(model: Model, position: PyTree) -> Document:
    """Rows with their fitted values and, if there is one predictor, the curve between them."""
    rows = np.unique(np.linspace(0, model.rows - 1, _SHOWN).astype(int))
    data = jax.tree.map(lambda column: column[rows], model.data)
    columns = by_name(data["x"])
    if len(columns) != 1 or next(iter(columns.values())).ndim != 1:
        return {"y": data["y"], "fitted": _fitted(model.predict, position, data["x"], rows)}
    ((name, x),) = columns.items()
    grid = np.linspace(x.min(), x.max(), 300)
    both = np.append(x, grid)
    fitted = _fitted(model.predict, position, jax.tree.map(lambda _: both, data["x"]), both)
    return {
        "y": data["y"],
        "fitted": fitted[: len(x)],
        "predictor": name,
        "x": x,
        "grid": grid,
        "line": fitted[len(x) :],
    }
