"""One problem in other terms, and how a strategy's paths on two such views are compared."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.analysis.estimation.settling import ROUNDING
from jbea.core.adapters.functions import ScalarFunction
from jbea.core.pytree import Scalar, like, pytree
from jbea.engine.batching.plan import begin, checked_step
from jbea.es.chains import Chain, ChainState, Normalized
from jbea.results import Document, PyTree

GENERATIONS = 12  # of a path: in more, a raw chain would lose its digits
_TOLERANCE = 1e-4  # a user's strategy may round to float32 inside
_LOST = 1e-6  # below this f^power the 3 shrinks with it, or the sum would round to ties
_SINGLE = 60  # doublings of the scale, past which a square leaves the range of float32


class View(NamedTuple):
    """The same problem in other terms: x becomes shift + scale x, and f becomes 3 + f^power."""

    scale: PyTree = 1.0
    shift: PyTree = 0.0
    power: PyTree = 1.0


@pytree
class _Bowl:
    view: View

    def __call__(self, x: Array) -> Array:
        x = (x - self.view.shift) / self.view.scale
        value = jnp.sum(jnp.linspace(1, 2, len(x)) * x**2)
        power = value**self.view.power
        return jnp.where(self.view.power == 1, value, 3 * jnp.minimum(power / _LOST, 1) + power)


def raw_chain(strategy: PyTree, view: View, sigma: Scalar) -> Chain:
    return Chain(strategy, ScalarFunction(_Bowl(view), "objective"), sigma * view.scale)


def normalized_chain(strategy: PyTree, sigma: Scalar) -> Normalized:
    return Normalized(strategy, ScalarFunction(_Bowl(View()), "objective"), sigma, 0.0, 1.0)


def first_state(kernel: Chain, position: Array, key: Array) -> PyTree:
    first = begin(kernel, position, key)
    return like(first, jax.eval_shape(lambda: checked_step(kernel, first, key)[0]))


def _follow(kernel: Chain, first: ChainState, keys: Array) -> PyTree:
    def advance(state: PyTree, key: Array) -> PyTree:
        state = like(kernel.step(state, key), state)
        return state, (state.position, state.sigma, state.log_eta)

    return lax.scan(advance, first, keys)


def raw_path(kernel: Chain, first: ChainState, keys: Array, view: View) -> Array:
    """Rows of (mean, sigma), in the plain view's terms."""
    means, sigmas, _ = _follow(kernel, first, keys)[1]
    return jnp.asarray(jnp.column_stack([means - view.shift, sigmas]) / view.scale)


def normalized_path(kernel: Chain, first: ChainState, keys: Array) -> tuple[ChainState, Array]:
    """The last state, and the rows of the raw chain that the path stands for."""
    last, (z, ones, log_eta) = _follow(kernel, first, keys)
    return last, jnp.column_stack([z, ones]) * kernel.sigma * jnp.exp(jnp.cumsum(log_eta))[:, None]


def departs(found: np.ndarray, expected: np.ndarray, view: View) -> np.ndarray:
    """For each row, whether it differs by more than rounding."""
    with np.errstate(invalid="ignore"):
        slack = _TOLERANCE * expected[..., -1:] + ROUNDING * np.abs(expected)
        wrong = ~(np.abs(found - expected) <= slack).all(-1) & np.isfinite(expected).all(-1)
    if abs(np.log2(view.scale)) > _SINGLE:
        wrong &= np.isfinite(found).all(-1) & (found[..., -1] > 0)
    return np.asarray(wrong)


def counterexample(
    view: View, start: np.ndarray, generation: int, expected: np.ndarray, found: np.ndarray
) -> Document:
    """`start`, `expected` and `found` are rows; the last two are those after `generation` + 1."""

    def point(row: np.ndarray) -> Document:
        return {"mean": row[:-1].tolist(), "sigma": float(row[-1])}

    ends = {"expected": point(expected), "found": point(found)}
    return view._asdict() | point(start) | {"generations": int(generation) + 1} | ends
