"""A log density and its gradient at the rows of a NumPy array."""

import copy

import jax
import numpy as np
from jax import Array

from jbea.core.precision import cast, working_in
from jbea.core.tracing import Trace
from jbea.engine.backend import local_backend, threads
from jbea.engine.batching.once import executable
from jbea.engine.cost import cost_of
from jbea.numerics.batches import in_batches
from jbea.results import Function, PyTree

_FEWEST, _MOST, _ELEMENTS = 16, 256, 2**16  # points in a batch, and numbers in its largest array
_SHARED = 2**18  # operations in a batch, from which the cores share the batches
_STEP = 1e-5  # of a difference quotient, as a share of the coordinate's scale
_ROUNDINGS = 1e3 * float(np.finfo(float).eps)  # and at least this share of its value


class _NoGradientError(Exception):
    """JAX cannot differentiate the function."""


def _values(function: Function, *columns: Array) -> Array:
    return jax.numpy.asarray(jax.vmap(function, -1, -1)(*columns))


def _values_and_gradients(function: Function, *columns: Array) -> PyTree:
    try:
        return jax.vmap(jax.value_and_grad(function), -1, -1)(*columns)
    except Exception as error:  # the function itself has been traced, so only its gradient fails
        raise _NoGradientError from error


class Density:
    """A function of a vector and of any further vectors, in float64. NaN and +inf count as -inf.

    Args:
        function: A pytree that can be called.
        point: One of each of its arguments.
        scale: The size of each coordinate, for difference quotients.

    Attributes:
        differentiable: Whether gradients are JAX's. If not, they are difference quotients.
        evaluations: At how many points it has been evaluated.
    """

    def __init__(self, function: Function, *point: np.ndarray, scale: np.ndarray) -> None:
        self.point, self.scale, self.evaluations = point, scale, 0
        with working_in("float64"):
            device = local_backend("float64").devices[0]
            self.function = jax.device_put(cast(function, "float64"), device)
            self.trace = Trace(lambda function, *x: function(*x), self.function, *point)
            self._cost = cost_of(self.trace.program)
        self._held: tuple[np.ndarray, ...] = ()
        self._batch = int(np.clip(_ELEMENTS // self._cost.largest, _FEWEST, _MOST))
        batch = self.function, *(np.zeros((len(x), self._batch)) for x in point)
        with working_in("float64"):
            try:  # one program serves for values too, since compiling takes longer than they do
                self._program = executable(_values_and_gradients, batch, "plain")
                self.differentiable = True
            except _NoGradientError:
                self._program, self.differentiable = executable(_values, batch, "plain"), False

    @property
    def work(self) -> float:
        """The elementwise operations that a gradient takes."""
        return self._cost.work * (3 if self.differentiable else 2 * len(self.scale) + 1)

    def given(self, *others: np.ndarray) -> "Density":
        """Returns the density of the first vector alone, with the others held at these."""
        held = copy.copy(self)
        held._held = others
        return held

    def _evaluate(self, *rows: np.ndarray) -> PyTree:
        rows += tuple(np.tile(x, (len(rows[0]), 1)) for x in self._held)

        def on_batch(*rows: np.ndarray) -> PyTree:
            with jax.enable_x64():  # on this thread
                found = self._program(self.function, *(x.T for x in rows))
            return jax.tree.map(lambda x: np.asarray(x).T, found)

        if not self.evaluations:  # so that no thread of the pool waits for the compiler
            on_batch(*(np.resize(x, (self._batch, x.shape[1])) for x in rows))
        self.evaluations += len(rows[0])
        shared = self._cost.work * self._batch > _SHARED and len(rows[0]) > self._batch
        return in_batches(on_batch, self._batch, *rows, mapping=threads().map if shared else map)

    def __call__(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        """Returns the values. The points lie along the last axis of `x`."""
        rows = x.reshape(-1, x.shape[-1])
        found = self._evaluate(rows, *others)
        values = found[0] if self.differentiable else found
        return _possible(values, rows).reshape(x.shape[:-1])

    @np.errstate(all="ignore")
    def with_gradient(self, x: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the value and the gradient at each row. A gradient may be NaN."""
        if self.differentiable:
            values, gradients = self._evaluate(x, *others)
            return _possible(values, x), gradients
        steps, dim = np.maximum(_STEP * self.scale, _ROUNDINGS * np.abs(x)), x.shape[1]
        offsets, repeated = steps[:, None] * np.eye(dim), [a.repeat(dim, 0) for a in others]
        above, below = (self(x[:, None] + sign * offsets, *repeated) for sign in (1, -1))
        return self(x, *others), (above - below) / (2 * steps)


def _possible(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.where((values < np.inf) & np.isfinite(x).all(1), values, -np.inf)
