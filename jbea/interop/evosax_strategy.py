"""A distribution-based strategy of evosax as a strategy of jbea. Its own ask and tell are run."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.probing import fields_of
from jbea.core.draws import wrap
from jbea.core.pytree import Scalar, like, pytree, replace, static
from jbea.interop.evosax_adapter import STEPS, Adapter, class_names, scaled
from jbea.results import PyTree

SHAPES = (*STEPS, "axis_std", "C", "B", "D", "M", "P", "v")  # fields that shape the distribution

# By the nearest class: the fields through which the scale drifts, each with its power. The first
# measures it. LM_MA_ES and Rm_ES inherit from these, and have no such field.
_SCALE_FIELDS: dict[str, dict[str, int]] = {
    "LM_MA_ES": {},
    "Rm_ES": {},
    "MA_ES": {"M": 1},
    "CMA_ES": {"D": 1, "C": 2, "p_c": 1},
}


def scale_fields(algorithm: object, state: PyTree) -> dict[str, int]:
    """Returns the fields of `state` through which the scale drifts, each with its power."""
    found = next(
        (_SCALE_FIELDS[name] for name in class_names(algorithm) if name in _SCALE_FIELDS), {}
    )
    return found if found.keys() <= fields_of(state).keys() and state.mean.ndim == 1 else {}


def geometric_mean(x: Array) -> Array:
    return jnp.abs(x) if not jnp.ndim(x) else jnp.exp(jnp.mean(jnp.log(jnp.abs(x))))


def covariance_scale(algorithm: object, state: PyTree) -> Array:
    """Returns the factor by which the steps are longer than `std` says."""
    names = list(scale_fields(algorithm, state))
    if not names:
        return jnp.ones(())
    x = fields_of(state)[names[0]]
    return geometric_mean(x) if x.ndim == 1 else jnp.sqrt(jnp.sum(x**2) / len(x))


def by_symmetric_root(algorithm: object, state: PyTree, candidates: Array) -> Array:
    """Returns CMA_ES's candidates as the symmetric root of C would have drawn them.

    CMA_ES draws along its eigenvectors, whose signs and order jump with a rounding of C. These
    candidates have the same law, and follow C continuously, as paired runs need.
    """
    if "D" not in scale_fields(algorithm, state) or "B" not in fields_of(state):
        return candidates
    mean, axes, lengths = state.mean[None], state.B, state.D[None]
    return jnp.asarray(mean + ((candidates - mean) @ axes / lengths @ axes * lengths) @ axes.T)


def in_triangular_form(algorithm: object, state: PyTree) -> PyTree:
    """Returns MA_ES's state with a triangular factor M.

    That factor otherwise turns at random for ever, which changes no law but never settles.
    """
    if "M" not in scale_fields(algorithm, state):
        return state
    turn, upper = jnp.linalg.qr(state.M.T)
    signs = jnp.sign(jnp.diag(upper))
    return state.replace(M=upper.T * signs[None], p_std=state.p_std @ turn * signs)


def obstacles(algorithm: object, state: PyTree) -> list[str]:
    """Returns each reason why the algorithm has a scale of its own, in words."""
    fields = fields_of(state)
    optimizer = str(jax.tree.structure(fields.get("opt_state")))
    found = {
        "it has no step size to adapt": not STEPS.keys() & fields,
        "Adam sets the length of its steps": "Adam" in optimizer,
        "its optimizer has a memory": "Adam" not in optimizer and "*" in optimizer,
        "its populations repel each other at a fixed distance": state.mean.ndim > 1,
    }
    return [cause for cause, holds in found.items() if holds]


class EvosaxState(NamedTuple):
    mean: Array
    sigma: Array  # the size of a step, in whichever fields evosax keeps it
    inner: PyTree  # evosax's state, with `std` and the offset of its `mean` in units of sigma
    draws: PyTree = None  # from ask to tell: the candidates, and the words of a key


@pytree
class Evosax(Adapter):
    own_factors: bool = static(default=False)  # whether a covariance is factored as evosax does

    def _to_evosax(self, state: EvosaxState) -> PyTree:
        inner, several = state.inner, state.inner.mean.ndim > 1
        mean = state.mean[None] + state.sigma * inner.mean if several else state.mean
        return scaled(inner, STEPS, state.sigma).replace(mean=mean)

    def _from_evosax(self, own: PyTree, sigma: Array) -> EvosaxState:
        for name in STEPS.keys() & (fields := fields_of(own)):
            sigma = geometric_mean(fields[name]) * covariance_scale(self.algorithm.wrapped, own)
        mean, offsets = own.mean, jnp.zeros_like(own.mean)
        if mean.ndim > 1:
            mean, offsets = mean.mean(0), (mean - mean.mean(0, keepdims=True)) / sigma
        return EvosaxState(mean, sigma, scaled(own, STEPS, 1 / sigma).replace(mean=offsets))

    def _own_init(self, mean: Array, key: Array) -> PyTree:
        start = self._solution(mean)
        if several := vars(self.algorithm.wrapped).get("num_populations"):
            start = jax.tree.map(lambda x: x[None].repeat(several, 0), start)
        return self.algorithm.init(key, start, self._params)

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> EvosaxState:
        self._check(mean)
        own = self._own_init(mean, jax.random.key(0) if key is None else key)
        own = own.replace(best_solution=own.mean)  # in place of NaN, which ends a run
        return self._from_evosax(scaled(own, STEPS, sigma), jnp.asarray(sigma))

    def ask(self, state: EvosaxState, key: Array) -> tuple[Array, EvosaxState]:
        key, later = jax.random.split(key)
        own = self._to_evosax(state)
        population, own = self.algorithm.ask(key, own, self._params)
        candidates = jax.vmap(lambda x: ravel_pytree(x)[0])(population)
        if not self.own_factors:
            candidates = by_symmetric_root(self.algorithm.wrapped, own, candidates)
        return candidates, state._replace(draws=(own, candidates, jax.random.key_data(later)))

    def tell(self, state: EvosaxState, values: Array) -> EvosaxState:
        own, candidates, words = state.draws
        population = jax.vmap(self._solution)(candidates)
        own = self.algorithm.tell(wrap(words), population, values, own, self._params)[0]
        if not self.own_factors:
            own = in_triangular_form(self.algorithm.wrapped, own)
        return self._from_evosax(own, state.sigma)

    def normalize(self, state: EvosaxState) -> EvosaxState:
        """Moves the scale that has drifted into a covariance back into `std`."""
        algorithm, inner = self.algorithm.wrapped, state.inner
        powers = scale_fields(algorithm, inner) | {"std": -1}
        return state._replace(inner=scaled(inner, powers, 1 / covariance_scale(algorithm, inner)))

    def isotropic(self, state: EvosaxState) -> EvosaxState:
        first = fields_of(self.init(jnp.zeros(self.dim), 1.0).inner)
        shapes = {name: first[name] for name in SHAPES if name in first}
        return state._replace(inner=like(state.inner.replace(**shapes), state.inner))

    def _first(self) -> PyTree:
        """Returns the shapes of evosax's state."""
        return jax.eval_shape(lambda: self.init(jnp.zeros(self.dim), 1.0).inner)

    def _own_scales(self) -> list[str]:
        return obstacles(self.algorithm.wrapped, self._first())

    def unaltered(self) -> Self:
        new: Self = replace(self, capped=True, own_factors=True)
        return new

    def _clamps(self) -> list[str]:
        floor = "a floor of 1e-8 on its covariance, which shrinks as a run goes on"
        return [floor] if "C" in scale_fields(self.algorithm.wrapped, self._first()) else []
