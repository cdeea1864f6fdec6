"""A distribution-based strategy of evosax as a strategy of jbea. Its own ask and tell are run."""

from itertools import compress
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.naming import Described
from jbea.core.adapters.peers import FROM_EVOSAX, is_evosax
from jbea.core.adapters.probing import Foreign, fields_of
from jbea.core.constants import FRACTION, Constant, Parametrized, constants_in
from jbea.core.draws import wrap
from jbea.core.pytree import Scalar, is_array, is_float, like, pytree, replace, static
from jbea.core.strategy import PeerStrategy
from jbea.core.tracing import dependence
from jbea.results import Document, InputError, PyTree

STEPS = {"std": 1, "sigma": 1}  # the names of the step size, whose power of the scale is 1
SHAPES = (*STEPS, "axis_std", "C", "B", "D", "M", "P", "v")  # fields that shape the distribution
FRACTIONS = ("c_std", "c_c", "c_1", "c_mu")
FIXED = ("std_init", "std_min", "mu_eff", "chi_n", "h_inv")  # tuned only if named

# By the nearest class: the fields through which the scale drifts, each with its power. The first
# measures it. LM_MA_ES and Rm_ES inherit from these, and have no such field.
_SCALE_FIELDS: dict[str, dict[str, int]] = {
    "LM_MA_ES": {},
    "Rm_ES": {},
    "MA_ES": {"M": 1},
    "CMA_ES": {"D": 1, "C": 2, "p_c": 1},
}


def class_names(algorithm: object) -> list[str]:
    return [kind.__name__ for kind in type(algorithm).__mro__]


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


def obstacles(algorithm: object, params: PyTree, state: PyTree) -> list[str]:
    """Returns each reason why the algorithm has a scale of its own, in words."""
    fields, floor = fields_of(state), fields_of(params).get("std_min", 0)
    optimizer = str(jax.tree.structure(fields.get("opt_state")))
    found = {
        "its step size follows a schedule": "std_schedule" in vars(algorithm),
        "it has no step size to adapt": not STEPS.keys() & fields,
        "Adam sets the length of its steps": "Adam" in optimizer,
        "its optimizer has a memory": "Adam" not in optimizer and "*" in optimizer,
        f"its step size has the floor std_min = {floor:g}, which can be set to 0": floor > 0,
        "its populations repel each other at a fixed distance": state.mean.ndim > 1,
    }
    return [cause for cause, holds in found.items() if holds]


class EvosaxState(NamedTuple):
    mean: Array
    sigma: Array  # the size of a step, in whichever fields evosax keeps it
    inner: PyTree  # evosax's state, with `std` and the offset of its `mean` in units of sigma
    draws: PyTree = None  # from ask to tell: the candidates, and the words of a key


@pytree
class Evosax(Parametrized, Described, PeerStrategy):
    name: str = static()
    dim: int = static()
    algorithm: Foreign
    params: PyTree
    capped: bool = static(default=True)
    own_factors: bool = static(default=False)  # whether a covariance is factored as evosax does

    @property
    def described(self) -> Document:
        sizes = {"dim": self.dim, "population": self.algorithm.population_size}
        return {"name": self.name, "built_in": False} | sizes | fields_of(self.params)

    @property
    def _params(self) -> PyTree:
        params = jax.tree.map(lambda x: jnp.asarray(x) if is_float(x) else x, self.params)
        lifted = not self.capped and "std_max" in fields_of(params)
        return params.replace(std_max=jnp.inf) if lifted else params

    def _solution(self, vector: Array) -> PyTree:
        shape = jax.tree.map(lambda x: jnp.asarray(x, vector.dtype), self.algorithm.solution)
        return ravel_pytree(shape)[1](vector)

    def _to_evosax(self, state: EvosaxState) -> PyTree:
        inner, several = state.inner, state.inner.mean.ndim > 1
        mean = state.mean[None] + state.sigma * inner.mean if several else state.mean
        return _scaled(inner, STEPS, state.sigma).replace(mean=mean)

    def _from_evosax(self, own: PyTree, sigma: Array) -> EvosaxState:
        for name in STEPS.keys() & (fields := fields_of(own)):
            sigma = geometric_mean(fields[name]) * covariance_scale(self.algorithm.wrapped, own)
        mean, offsets = own.mean, jnp.zeros_like(own.mean)
        if mean.ndim > 1:
            mean, offsets = mean.mean(0), (mean - mean.mean(0, keepdims=True)) / sigma
        return EvosaxState(mean, sigma, _scaled(own, STEPS, 1 / sigma).replace(mean=offsets))

    def _own_init(self, mean: Array, key: Array) -> PyTree:
        start = self._solution(mean)
        if several := vars(self.algorithm.wrapped).get("num_populations"):
            start = jax.tree.map(lambda x: x[None].repeat(several, 0), start)
        return self.algorithm.init(key, start, self._params)

    def _with_first_draws(self, own: PyTree, key: Array) -> PyTree:
        """Returns evosax's state with this run's own draws of the fields that its `init` draws.

        jbea's `init` has no key, so they are made before the first generation.
        """

        def drawn(key: Array) -> Document:
            fields = fields_of(self._own_init(jnp.zeros(self.dim), jax.random.fold_in(key, 1)))
            return {n: x for n, x in fields.items() if is_array(x) and n not in ("mean", *STEPS)}

        program, shapes = jax.make_jaxpr(drawn, return_shape=True)(key)
        if not (names := list(compress(sorted(shapes), dependence(program)[:, 0]))):
            return own
        fresh, first, old = drawn(key), own.generation_counter == 0, fields_of(own)
        return own.replace(**{name: jnp.where(first, fresh[name], old[name]) for name in names})

    def init(self, mean: Array, sigma: Scalar) -> EvosaxState:
        if mean.size != self.dim:
            raise InputError(f"start has {mean.size} numbers, but the solution has {self.dim}")
        own = self._own_init(mean, jax.random.key(0))
        own = own.replace(best_solution=own.mean)  # in place of NaN, which ends a run
        return self._from_evosax(_scaled(own, STEPS, sigma), jnp.asarray(sigma))

    def ask(self, state: EvosaxState, key: Array) -> tuple[Array, EvosaxState]:
        key, later = jax.random.split(key)
        own = self._with_first_draws(self._to_evosax(state), later)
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
        return state._replace(inner=_scaled(inner, powers, 1 / covariance_scale(algorithm, inner)))

    def isotropic(self, state: EvosaxState) -> EvosaxState:
        first = fields_of(self.init(jnp.zeros(self.dim), 1.0).inner)
        shapes = {name: first[name] for name in SHAPES if name in first}
        return state._replace(inner=like(state.inner.replace(**shapes), state.inner))

    def constants(self) -> dict[str, Constant]:
        found = {}
        for each in constants_in(self.params, ("params",)):
            name = each.path[-1]
            if name in FRACTIONS and np.all((each.value > 0) & (each.value <= 1)):
                each = each._replace(domain=FRACTION, guessed=False)
            if is_float(each.value) and (name != "std_max" or self.capped):
                found[name] = each._replace(own=each.own and name not in FIXED)
        return found

    def _first(self) -> PyTree:
        """Returns the shapes of evosax's state."""
        return jax.eval_shape(lambda: self.init(jnp.zeros(self.dim), 1.0).inner)

    def obstacles(self) -> str:
        causes = obstacles(self.algorithm.wrapped, self.params, self._first())
        return f"`{self.name}` has a scale of its own: {'; '.join(causes)}." if causes else ""

    def converging(self) -> Self:
        new: Self = replace(self, capped=False)
        return new

    def unaltered(self) -> Self:
        new: Self = replace(self, capped=True, own_factors=True)
        return new

    def clamps(self) -> str:
        found = []
        if "C" in scale_fields(self.algorithm.wrapped, self._first()):
            found.append("a floor of 1e-8 on its covariance, which shrinks as a run goes on")
        if (upper_bound := fields_of(self.params).get("std_max", np.inf)) < np.inf:
            found.append(f"a ceiling on its step size, std_max = {upper_bound:g}")
        listed = ", and ".join(found)
        return f"`{self.name}` has {listed}; a rate leaves that out." if found else ""


def _scaled(state: PyTree, powers: dict[str, int], factor: Scalar) -> PyTree:
    fields = fields_of(state)
    return state.replace(**{n: fields[n] * factor**p for n, p in powers.items() if n in fields})


def from_evosax(algorithm: PyTree, params: PyTree = None) -> Evosax:
    """Makes a strategy of a distribution-based algorithm of evosax.

    The first step size is the analysis's `sigma` times evosax's own. An objective takes points in
    the shape of the analysis's `start`, by default a vector.

    Args:
        algorithm: An instance, such as `CMA_ES(population_size=10, solution=jnp.zeros(10))`.
        params: By default `algorithm.default_params`. Its numbers are the strategy's constants.

    >>> from evosax.algorithms import SNES
    >>> strategy = from_evosax(SNES(population_size=10, solution=jnp.zeros(5)))
    >>> list(strategy.constants())
    ['std_init', 'weights', 'lr_std_init']
    """
    name = type(algorithm).__name__
    if isinstance(algorithm, type) or not is_evosax(algorithm):
        raise InputError(f"from_evosax takes an instance of an algorithm, as in {FROM_EVOSAX}")
    if "DistributionBasedAlgorithm" not in class_names(algorithm):
        raise InputError(f"`{name}` is not distribution-based: it has no mean for jbea to follow")
    defaults = algorithm.default_params
    params = defaults if params is None else params
    if not fields_of(defaults).keys() <= fields_of(params).keys() or isinstance(params, dict):
        raise InputError(f"params must be those of `{name}`: algorithm.default_params.replace(...)")
    params = jax.tree.map(lambda x: np.asarray(x, float)[()] if is_float(x) else x, params)
    return Evosax(name, algorithm.num_dims, Foreign(algorithm), params)
