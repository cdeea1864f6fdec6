"""A model: a prior, rows of data, and the log likelihood of one row."""

import copy
import typing
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.adapters.functions import ScalarFunction, scalar_function
from jbea.core.adapters.naming import Described
from jbea.core.adapters.peers import adapter_for
from jbea.core.adapters.probing import as_pytree, member
from jbea.core.constants import NON_NEGATIVE, constant
from jbea.core.kernel import HasPosterior
from jbea.core.pytree import Scalar, pytree
from jbea.core.tracing import once
from jbea.core.vectors import as_position
from jbea.engine.batching.slopes import with_slopes
from jbea.models.derivatives import is_reverse_only
from jbea.models.distribution import Distribution, as_distribution
from jbea.results import Document, Function, InputError, Named, PyTree

_BLOCK = 256  # rows evaluated at a time: memory holds the population times this, at most


class Summary(NamedTuple):
    """What the greatest value of a model's `total` says about its fit."""

    log_likelihood: float | None
    dispersion: float = 1.0  # the factor on the inverse curvature that gives the covariance
    freedom: int | None = None  # if the dispersion is estimated
    deviance: float | None = None
    concentrated: int = 0  # how many more estimates the likelihood has than there are coordinates


class Source(NamedTuple):
    """What a result says of the table that its model came from."""

    remarks: str
    settings: Document


def _summed(terms: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jnp.sum(x, 0), terms)


@jax.tree_util.register_pytree_node_class
class Model(HasPosterior, Described):
    """What the Bayesian evolutionary algorithms work on.

    Args:
        prior: An object with `sample(key)` and `log_prob(x)`, such as `bea.uniform(0, 1)` or a
            NumPyro distribution, or a dict of them. The parameters have the shape of its draws.
        data: Any pytree of arrays whose first axis runs over the rows.
        log_likelihood: `(parameters, row) -> number`. NaN counts as a likelihood of 0.
        initial: With an improper prior (one that has no `sample`), a proper distribution that is
            wider than the posterior. A dict need only name the improper parameters.
        predict: `(parameters, row) -> prediction`, for `Fit.predict`.

    >>> from jbea import bea
    >>> def log_likelihood(p, y):
    ...     return -((y - p["mu"]) ** 2) / 2
    >>> bea.Model({"mu": bea.normal(0, 10)}, [1.2, 0.7, 1.9], log_likelihood).rows
    3
    """

    _FIELDS: tuple[str, ...] = ("prior", "data", "log_likelihood", "initial", "predict")

    prior: Distribution
    data: PyTree
    log_likelihood: ScalarFunction
    initial: Distribution | None
    predict: Function | None
    source = Source("", {})

    def __init__(
        self,
        prior: object,
        data: PyTree,
        log_likelihood: Function,
        *,
        initial: object = None,
        predict: Function | None = None,
    ) -> None:
        self.prior, self.data = as_distribution(prior, "prior"), as_rows(data)
        self.log_likelihood = scalar_function(log_likelihood, "log likelihood")
        self.predict = as_pytree(predict)
        if isinstance(prior, dict) and isinstance(initial, dict):
            if unknown := sorted(initial.keys() - prior.keys()):
                raise InputError(f"initial names {unknown[0]!r}, which the prior has not")
            initial = prior | initial
        self.initial = None if initial is None else as_distribution(initial, "initial distribution")
        if not self.origin.proper:
            raise InputError(
                "the prior is improper, or has no sample(key): give a proper distribution to start "
                "from as initial="
            )

    def tree_flatten(self) -> tuple[list[PyTree], None]:
        return [vars(self)[name] for name in self._FIELDS], None

    @classmethod
    def tree_unflatten(cls, fixed: None, children: PyTree) -> Self:
        model = object.__new__(cls)
        vars(model).update(zip(cls._FIELDS, children, strict=True))
        return model

    @property
    def name(self) -> str:
        return self.log_likelihood.name

    @property
    def described(self) -> Document:
        return {"name": self.name, "rows": self.rows, "prior": self.prior, "initial": self.initial}

    @property
    def rows(self) -> int:
        return int(jax.tree.leaves(self.data)[0].shape[0])

    @property
    def origin(self) -> Distribution:
        """The distribution that a population starts from."""
        return self.prior if self.initial is None else self.initial

    def posterior(self, power: Scalar = 1.0) -> Function:
        """The log density ln prior + power * ln likelihood, as `bea.random_walk` takes it."""
        return Posterior(self, constant("power", power, NON_NEGATIVE))

    def for_maximum(self) -> "Model":
        """Returns the model that `fit` maximizes, which may have unknowns of its own."""
        return self

    def of_rows(self, rows: np.ndarray) -> "Model":
        model = copy.copy(self)
        model.data = jax.tree.map(lambda column: column[rows], self.data)
        return model

    def shuffled(self, seed: int) -> "Model":
        return self.of_rows(np.random.default_rng(seed).permutation(self.rows))

    def sum_rows(
        self,
        term: Callable[[PyTree], PyTree],
        stop: int | Array,
        first: int | Array = 0,
        summed: Callable[[PyTree], PyTree] = _summed,
    ) -> PyTree:
        """The sum of `term(row)` over the rows from `first` up to `stop`.

        The loop over blocks ends at `stop`, which may be traced, so later rows cost nothing.

        Args:
            summed: Makes a block's part of the sum from its terms, if that is not just their sum.
                The terms of a row that is not wanted are 0.
        """
        size = min(self.rows, _BLOCK)

        def part(index: Array) -> PyTree:
            begin = jnp.minimum(index * size, self.rows - size)
            block = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, begin, size), self.data)
            row = begin + jnp.arange(size)
            wanted = (row >= jnp.maximum(first, index * size)) & (row < stop)

            def masked(terms: Array) -> Array:
                return jnp.where(wanted.reshape(-1, *[1] * (terms.ndim - 1)), terms, 0)

            return summed(jax.tree.map(masked, jax.vmap(term)(block)))

        def add(index: Array, totals: PyTree) -> PyTree:
            return jax.tree.map(jnp.add, totals, part(index))

        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(part, 0))
        blocks = (stop + size - 1) // size * (stop > first)
        return lax.fori_loop(first // size, blocks, add, zeros)

    def total(self, parameters: PyTree, stop: int | Array | None = None) -> Array:
        """The log likelihood of the first `stop` rows; by default, of all."""
        stop = self.rows if stop is None else stop
        return jnp.asarray(self.sum_rows(lambda row: self.log_likelihood(parameters, row), stop))

    def unblocked_total(self, parameters: PyTree) -> Array:
        """Returns `total` from all rows at once. A gradient needs all their values in any case."""
        return jnp.sum(jax.vmap(self.log_likelihood, (None, 0))(parameters, self.data))

    def log_densities(self, parameters: PyTree) -> tuple[Array, Array, Array]:
        """Returns the log densities of the prior and of the origin, and the log likelihood."""
        prior = self.prior.log_prob(parameters)
        origin = prior if self.initial is None else self.initial.log_prob(parameters)
        return prior, origin, self.unblocked_total(parameters)

    def totals(self, population: PyTree, stop: int | Array, first: int | Array = 0) -> Array:
        """Returns `total` for each individual, with the population along the vector lanes."""
        last = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), population)
        each = jax.vmap(self.log_likelihood, (-1, None))
        return jnp.asarray(self.sum_rows(lambda row: each(last, row), stop, first))

    def unit_power(self, best: PyTree, rows: PyTree) -> PyTree:
        """The power at which the rows count once, given the best log likelihood found on them."""
        return 1.0

    def rounding(self, best: PyTree) -> PyTree:
        """About how far rounding moves the log likelihood near its maximum."""
        return 4 * np.finfo(float).eps * np.maximum(abs(best), self.rows)

    def summary(self, best: float) -> Summary:
        return Summary(best)

    def derivatives(self, x: Array, unravel: Function, *, robust: bool) -> tuple[Array, Array]:
        """The gradient of the log likelihood at a flat `x`, and minus its Hessian.

        Args:
            robust: Whether to take the slower way, which passes through 0 and infinity.
        """

        def term(row: PyTree) -> tuple[Array, Array]:
            def value(x: Array) -> Array:
                return self.log_likelihood(unravel(x), row)

            if is_reverse_only(value, x):
                gradient, curvature = self._reverse_derivatives(x, unravel, row)
            elif robust:
                gradient, curvature = with_slopes(lambda x: with_slopes(value, x)[1], x)
            else:
                slope = jax.grad(value)
                curvature, gradient = jax.jacfwd(lambda x: (slope(x),) * 2, has_aux=True)(x)
            return gradient, -curvature

        return typing.cast(tuple[Array, Array], self.sum_rows(term, self.rows))

    def _reverse_derivatives(self, x: Array, unravel: Function, row: PyTree) -> tuple[Array, Array]:
        """The gradient and the Hessian of one row, without forward mode."""
        slope = jax.grad(lambda x: self.log_likelihood(unravel(x), row))
        hessian, gradient = jax.jacrev(lambda x: (slope(x),) * 2, has_aux=True)(x)
        return gradient, hessian


@pytree
class Posterior:
    """Outside the prior's support the likelihood may be anything, NaN included."""

    name = "posterior"

    model: Model
    power: Scalar

    def __call__(self, parameters: PyTree) -> Array:
        log_prior = self.model.prior.log_prob(parameters)
        value = log_prior + self.power * self.model.total(parameters)
        return jnp.where(log_prior > -jnp.inf, value, -jnp.inf)


def as_rows(data: PyTree) -> PyTree:
    """Columns as NumPy arrays, so that they keep float64 until a run chooses its type."""
    columns = member(data, "columns")
    if columns is not None and not isinstance(data, Named):  # a data frame
        data = {name: np.asarray(data[name]) for name in columns}
    data = as_position(data, "data")
    lengths = {leaf.shape[0] if leaf.ndim else 0 for leaf in jax.tree.leaves(data)}
    if len(lengths) > 1 or 0 in lengths:
        raise InputError(f"all arrays in data must have one number of rows, got {sorted(lengths)}")
    return data


def as_model(model: object) -> Model:
    if not isinstance(model, Model):
        complaint = f"model must be a bea.Model, got {type(model).__name__}"
        raise InputError(adapter_for(model) or complaint)
    return model


def parameter_shapes(model: Model) -> PyTree:
    def shapes() -> PyTree:
        return jax.eval_shape(lambda origin: origin.sample(jax.random.key(0)), model.origin)

    return once(parameter_shapes, model.origin, shapes)
