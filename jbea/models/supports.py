"""A model whose prior has a thin support, such as a simplex, written in free coordinates."""

import copy
from abc import abstractmethod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.distributions import is_thin, log_prob_of, support_of, transform_of
from jbea.core.adapters.functions import ScalarFunction
from jbea.core.adapters.naming import name_of
from jbea.core.pytree import pytree, static
from jbea.core.vectors import entry_names, flat, shaped
from jbea.engine.batching.once import probe
from jbea.models.distribution import Distribution
from jbea.models.model import Model
from jbea.results import InputError, PyTree


@pytree
class _Freed:
    """A part of a prior, in free coordinates.

    With `volume` it has the Jacobian, and so keeps its mass. Without, it keeps its values, and so
    the place of its maximum, but is no longer a density.
    """

    part: PyTree
    volume: bool = static()

    def sample(self, key: Array) -> Array:
        return jnp.asarray(transform_of(self.part).inv(self.part.sample(key)))

    def log_prob(self, free: Array) -> Array:
        transform = transform_of(self.part)
        x = transform(free)
        log_det_jacobian = jnp.sum(transform.log_abs_det_jacobian(free, x)) if self.volume else 0
        return log_prob_of(self.part, x) + log_det_jacobian


@pytree
class Chart:
    """Maps free coordinates to parameters and back. With no thin support they are the same."""

    prior: Distribution

    @property
    def needed(self) -> bool:
        return any(jax.tree.leaves(self.prior.each(is_thin)))

    def natural(self, free: PyTree) -> PyTree:
        return self.prior.each(lambda part, u: transform_of(part)(u) if is_thin(part) else u, free)

    def free(self, natural: PyTree) -> PyTree:
        return self.prior.each(
            lambda part, x: transform_of(part).inv(x) if is_thin(part) else x, natural
        )

    def there_and_back(self, free: PyTree) -> PyTree:
        """Returns what is left of free coordinates once they have been parameters."""
        return self.free(self.natural(free))

    def naturals(self, free: PyTree, like: PyTree) -> PyTree:
        """Returns the parameters for NumPy arrays with the free coordinates along the last axis."""
        if not self.needed:
            return shaped(free, like)
        found = _naturals(self, shaped(free.reshape(-1, free.shape[-1]), like))
        return jax.tree.map(lambda x: x.reshape(free.shape[:-1] + x.shape[1:]), found)

    def round_trip(self, free: np.ndarray, like: PyTree) -> np.ndarray:
        """Maps rows of free coordinates to parameters and back, which shows any loss of digits."""
        return flat(_round_trip(self, shaped(free, like)), 1) if self.needed else free

    def jacobian(self, free: np.ndarray, like: PyTree) -> np.ndarray:
        """Returns the derivative of each entry of the parameters (rows) in each free coordinate."""
        if not self.needed:
            return np.eye(len(free))
        return np.asarray(_jacobian(self, shaped(free, like)))

    def names(self, like: PyTree) -> list[str]:
        """Returns what messages call each free coordinate."""
        thin = self.prior.each(
            lambda part, u: jax.tree.map(lambda leaf: np.full(leaf.shape, is_thin(part)), u), like
        )
        return [
            f"the free coordinate {name}" if freed else name
            for freed, name in zip(flat(thin), entry_names(like), strict=True)
        ]


@probe
def _naturals(chart: Chart, free: PyTree) -> PyTree:
    return jax.vmap(chart.natural)(free)


@probe
def _round_trip(chart: Chart, free: PyTree) -> PyTree:
    return jax.vmap(chart.there_and_back)(free)


@probe
def _jacobian(chart: Chart, free: PyTree) -> Array:
    u, unravel = ravel_pytree(free)
    return jnp.asarray(jax.jacfwd(lambda u: ravel_pytree(chart.natural(unravel(u)))[0])(u))


@pytree
class _Charted:
    function: ScalarFunction
    chart: Chart

    @property
    def name(self) -> str:
        return self.function.name

    def __call__(self, free: PyTree, row: PyTree) -> Array:
        return self.function(self.chart.natural(free), row)


class Reparametrized(Model):
    """A model that brings its own free coordinates."""

    @abstractmethod
    def chart(self) -> Chart: ...

    @abstractmethod
    def freed(self, *, volume: bool) -> Model: ...


def chart_of(model: Model) -> Chart:
    return model.chart() if isinstance(model, Reparametrized) else Chart(model.prior)


def freed(model: Model, *, volume: bool) -> Model:
    """The model in the coordinates of `chart_of(model)`.

    Args:
        volume: Whether the prior keeps its mass, for sampling, or its values, for a maximum.
    """
    if isinstance(model, Reparametrized):
        return model.freed(volume=volume)
    if not (chart := Chart(model.prior)).needed:
        return model

    def start(part: PyTree, origin: PyTree) -> PyTree:
        if is_thin(part) and type(support_of(origin)) is not type(support_of(part)):
            raise InputError(
                f"initial must lie on the prior's support, {support_of(part)}, and "
                f"{name_of(origin)} does not"
            )
        return _Freed(origin, True) if is_thin(part) else origin

    new = copy.copy(model)
    parts = model.prior.each(lambda part: _Freed(part, volume) if is_thin(part) else part)
    new.prior = Distribution(parts, model.prior.role)
    if model.initial is not None or not volume:
        new.initial = Distribution(model.prior.each(start, model.origin.parts), model.origin.role)
    function = model.log_likelihood
    new.log_likelihood = ScalarFunction(_Charted(function, chart), function.role)
    return new
