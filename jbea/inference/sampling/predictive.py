"""New responses under a posterior, and the part of its draws that plots need."""

import jax
import numpy as np

from jbea.core.vectors import by_name, flat
from jbea.inference.curves import curves
from jbea.models.bayesian import response_of
from jbea.models.regression import Mean, Regression
from jbea.results import Document, PyTree

_SHOWN, _GRID, _PAIRED = 1000, 100, 6
_BANDED = 4000  # draws, of which 100 lie beyond each end of a band


def spaced(draws: PyTree, most: int) -> PyTree:
    """Returns up to `most` draws along one axis, taken evenly from all populations."""

    def some(x: np.ndarray) -> np.ndarray:
        x = x.reshape(-1, *x.shape[2:])
        return x.take(np.linspace(0, len(x) - 1, min(most, len(x))).astype(int), 0)

    return jax.tree.map(some, draws)


def responses(
    model: Regression,
    draws: PyTree,
    x: PyTree,
    rows: int,
    weight: PyTree,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the curve for each draw and row, and a random response about it."""
    response = response_of(model)
    mean = curves(Mean(response), draws, x, rows)
    scale = draws[response.scale][:, None] if response.scale else 1
    return mean, response.family.draw(random, mean, np.broadcast_to(weight / scale**2, mean.shape))


def pairs_of(draws: PyTree) -> dict[str, np.ndarray]:
    """Returns `Sample.pairs`. Single numbers come first: in a hierarchy they are what matters."""
    named, found = by_name(spaced(draws, _SHOWN)), {}
    for name, x in sorted(named.items(), key=lambda pair: pair[1].size):
        for index in list(np.ndindex(x.shape[1:]))[:_PAIRED]:
            found[name + (str(list(index)) if index else "")] = x[:, *index]
    return dict(list(found.items())[:_PAIRED])


def curve_of(model: Regression, draws: PyTree, random: np.random.Generator) -> Document | None:
    """Returns `Sample.curve`, or None unless the curve has exactly one predictor."""
    if len(columns := by_name(model.data["x"])) != 1 or flat(columns).size != model.rows:
        return None
    ((name, x),), weights = columns.items(), model.weights
    grid, rows = np.linspace(x.min(), x.max(), _GRID), slice(None, None, len(x) // _SHOWN + 1)
    inputs = jax.tree.map(lambda leaf: grid.reshape(-1, *leaf.shape[1:]), model.data["x"])
    mean, new = responses(model, spaced(draws, _BANDED), inputs, _GRID, weights[0], random)
    curve = {"predictor": name, "x": x.ravel()[rows], "y": model.data["y"][rows], "grid": grid}
    curve |= {"line": np.median(mean, 0), "confidence": np.quantile(mean, (0.025, 0.975), 0)}
    return curve | ({} if np.ptp(weights) else {"prediction": np.quantile(new, (0.025, 0.975), 0)})
