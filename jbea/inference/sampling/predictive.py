"""New responses under a posterior or a prior, and the part of its draws that plots need."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.draws import key_words, wrap
from jbea.core.vectors import by_name, flat
from jbea.engine.batching.once import probe
from jbea.inference.curves import curves
from jbea.models.bayesian import response_of
from jbea.models.distribution import Distribution
from jbea.models.model import Model, as_rows
from jbea.models.priors import Restricted
from jbea.models.regression import Mean, Regression
from jbea.models.weights import weights_for
from jbea.results import Document, InputError, PyTree

_SHOWN, _GRID, _PAIRED = 1000, 100, 6
_TRIES = 10_000  # for one draw within the bounds, enough if they hold 0.2% of the prior
_BANDED = 4000  # draws, of which 100 lie beyond each end of a band


def spaced(draws: PyTree, most: int) -> PyTree:
    """Returns up to `most` draws along one axis, taken evenly from all populations."""

    def some(x: np.ndarray) -> np.ndarray:
        x = x.reshape(-1, *x.shape[2:])
        return x.take(np.linspace(0, len(x) - 1, min(most, len(x))).astype(int), 0)

    return jax.tree.map(some, draws)


def prior_draws(model: Model, draws: int, seed: int) -> PyTree:
    """Returns draws from the prior, along one axis.

    A prior that is cut off at bounds is drawn from until it falls within them.
    """
    prior = model.prior
    uncut = Distribution(prior.each(lambda x: x.prior if isinstance(x, Restricted) else x), "prior")
    if not uncut.proper:
        raise InputError("the prior is improper, so it has no predictions: give a proper one")
    found, inside = _drawn(prior, uncut, key_words(seed), np.zeros(draws))
    if not inside.all():
        raise InputError(
            "a prior has next to no mass within its bounds, so it cannot be drawn from"
        )
    return found


@probe
def _drawn(prior: Distribution, uncut: Distribution, words: Array, draws: Array) -> PyTree:
    def outside(x: PyTree) -> PyTree:
        def of(part: PyTree, x: PyTree) -> PyTree:
            if isinstance(part, Restricted):
                return ~jnp.isfinite(part.log_prob(x))
            return jax.tree.map(lambda _: jnp.zeros((), bool), x)

        return prior.each(of, x)

    def fails(x: PyTree) -> Array:
        return jnp.stack(jax.tree.leaves(outside(x))).any()

    def draw(key: Array) -> tuple[PyTree, Array]:
        def again(state: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
            tries, x = state
            new = uncut.sample(jax.random.fold_in(key, tries))
            return tries + 1, jax.tree.map(jnp.where, outside(x), new, x)

        first = jnp.int32(1), uncut.sample(jax.random.fold_in(key, 0))
        x = jax.lax.while_loop(lambda state: fails(state[1]) & (state[0] < _TRIES), again, first)[1]
        return x, ~fails(x)

    return jax.vmap(draw)(jax.random.split(wrap(words), len(draws)))


def at_rows(
    model: Model, draws: PyTree, rows: PyTree, given: Document, noise: bool, seed: int
) -> np.ndarray:
    """Returns predictions with the axes (draw, row). `given` has the weights of a curve's rows."""
    if not isinstance(model, Regression):
        if model.predict is None:
            raise InputError("the model has no predict function")
        return curves(model.predict, draws, model.data if rows is None else as_rows(rows))
    x = model.data["x"] if rows is None else model.predictors(rows)
    size, weight = model.rows if rows is None else len(jax.tree.leaves(x)[0]), model.weights
    if noise and (rows is not None or any(each is not None for each in given.values())):
        weight = weights_for(model, size, **given)
    means, noisy = responses(
        model, draws, x, size, weight if noise else 1, np.random.default_rng(seed)
    )
    return noisy if noise else means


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
