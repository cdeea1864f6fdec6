"""Test functions with the optimum at 0 (Rosenbrock's is at 1), and noise to add to any function."""

import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.functions import noise_of
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import as_pytree, unwrapped
from jbea.core.constants import NON_NEGATIVE, POSITIVE, Domain, constant, switch
from jbea.core.precision import product
from jbea.core.pytree import Scalar, pytree, static
from jbea.numerics.arrays import array_module
from jbea.results import Function, InputError, PyTree, look_up
from jbea.results.memory import require_memory


def sphere(x: Array) -> Array:
    """|x|^2."""
    return jnp.sum(x**2)


def linear(x: Array) -> Array:
    """The first coordinate: what any smooth function looks like far from its optimum."""
    return jnp.ravel(x)[0]


def rosenbrock(x: Array) -> Array:
    """A curved valley, with its optimum at (1, ..., 1). Not scaling-invariant."""
    if jnp.size(x) < 2:
        raise InputError("rosenbrock needs dim of at least 2")
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rastrigin(x: Array) -> Array:
    """A sphere with a grid of local optima. Not scaling-invariant."""
    return jnp.sum(x**2 + 20 * jnp.sin(jnp.pi * x) ** 2)


@pytree
class Ellipsoid:
    name = "ellipsoid"
    domains: ClassVar[dict[str, Domain]] = {"condition": POSITIVE}

    condition: Scalar
    rotated: bool = static()

    def __call__(self, x: Array) -> Array:
        x = jnp.ravel(x).astype(float)
        if self.rotated:
            x = product(jnp.asarray(rotation(x.size), x.dtype), x)
        return jnp.sum(self.condition ** jnp.linspace(0, 1, x.size, dtype=x.dtype) * x**2)


_QR_BYTES = 40  # for each entry: five matrices in float64


@functools.lru_cache(maxsize=8)
def rotation(dim: int) -> np.ndarray:
    """Returns a uniformly drawn orthogonal matrix, which is always the same in a dimension."""
    require_memory(_QR_BYTES * dim**2, f"a rotation in dimension {dim:,}", "use a smaller one")
    q, r = np.linalg.qr(np.random.RandomState(dim).standard_normal((dim, dim)))
    return np.asarray(q * np.sign(np.diag(r)))


def ellipsoid(condition: Scalar = 10.0, *, rotated: bool = False) -> Ellipsoid:
    """sum_i condition^(i / (n - 1)) x_i^2, after a fixed random rotation of x if `rotated`.

    >>> float(ellipsoid(100)(jnp.ones(3)))
    111.0
    """
    return Ellipsoid(constant("condition", condition), switch("rotated", rotated))


@pytree
class PNorm:
    name = "p_norm"

    p: float = static()  # so that 1/2, 1 and 2 need no general power

    def __call__(self, x: Array) -> Array:
        sizes = jnp.abs(x)
        if self.p == np.inf:
            return jnp.max(sizes)
        if self.p <= 2:
            return jnp.sum(jnp.sqrt(sizes) if self.p == 0.5 else sizes**self.p) ** (1 / self.p)
        top = jnp.max(sizes)  # taken out, or a large p would underflow
        return top * jnp.sum((sizes / jnp.where(top > 0, top, 1)) ** self.p) ** (1 / self.p)


def p_norm(p: float = 1.0) -> PNorm:
    """(sum_i |x_i|^p)^(1/p), for any p > 0. Below 1 its sublevel sets have cusps on the axes."""
    return PNorm(constant("p", p, Domain(0, closed=("high",))))


@pytree
class Star:
    name = "star"

    depth: Scalar

    def __call__(self, x: Array) -> Array:
        squares = x**2
        total = jnp.sum(squares)
        shares = squares / jnp.where(total > 0, total, 1)
        return total * (1 + self.depth * (1 - jnp.sum(shares**2)))


def star(depth: Scalar = 4.0) -> Star:
    """|x|^2 (1 + depth (1 - sum_i x_i^4 / |x|^4)): smooth and scaling-invariant.

    Its sublevel sets are stars with a point on each half axis, and for depth > 1 not convex.
    """
    return Star(constant("depth", depth))


def _stairs(value: Array) -> Array:
    return value + jnp.floor(value)


def _root(value: Array) -> Array:
    return jnp.sign(value) * jnp.sqrt(jnp.abs(value))


def _cube(value: Array) -> Array:
    return value**3


TRANSFORMS = {"sqrt": _root, "cube": _cube, "log": jnp.arcsinh, "stairs": _stairs}


@pytree
class Transformed:
    name = "transformed"

    function: Function
    transform: Function

    def __call__(self, x: Array) -> PyTree:
        return self.transform(self.function(x))


def transformed(f: Function, transform: str | Function) -> Transformed:
    """g(f(x)) for an increasing g, which no strategy that ranks can tell from f.

    Args:
        transform: A function, or `"sqrt"` (signed), `"cube"`, `"log"` (arcsinh, which takes any
            sign) or `"stairs"` (v + floor(v), which jumps).
    """
    if noise_of(f):
        raise InputError("transform the objective first, and then make it noisy")
    if not callable(transform):
        transform = look_up("transform", transform, TRANSFORMS)
    return Transformed(as_pytree(f), as_pytree(transform))


def untransformed(f: Function) -> PyTree:
    """Returns the function inside any transforms, which ranks points as `f` does."""
    return untransformed(f.function) if isinstance(f := unwrapped(f), Transformed) else f


@pytree
class Noisy:
    domains: ClassVar[dict[str, Domain]] = {"noise": NON_NEGATIVE}
    noisy = True

    function: Function
    noise: Scalar | None
    reevaluate: bool = static()
    additive: bool = static(default=False)

    @property
    def name(self) -> str:
        return f"noisy {name_of(self.function)}"

    def __call__(self, x: PyTree, key: Array | None = None) -> PyTree:
        key = jax.random.key(0) if key is None else key
        if self.noise is None:
            return self.function(x, key)
        return self.disturbed(self.function(x), jax.random.normal(key))

    def disturbed(self, value: PyTree, normal: PyTree) -> PyTree:
        """Returns a noisy value, from the one without noise and a standard normal draw."""
        noise = self.noise * normal
        return value + noise if self.additive else value * array_module(noise).exp(noise)


def noisy(
    f: Function, noise: Scalar | None = None, *, reevaluate: bool = True, additive: bool = False
) -> Noisy:
    """Declares a noisy objective.

    Args:
        f: With `noise`, a function of a point; without, a function `(point, key)`.
        noise: Multiplies f by exp(noise N), with a fresh standard normal N in each evaluation.
        reevaluate: Whether an elitist strategy evaluates its parent again in each generation. If
            not, the parent keeps the noise that it was selected with.
        additive: Adds `noise` times N instead. No rate exists then, but `runtime` applies.
    """
    if not callable(f):
        raise InputError(f"the objective must be a function, got {type(f).__name__}")
    if switch("additive", additive) and noise is None:
        raise InputError("additive needs noise, the standard deviation of what is added")
    noise = None if noise is None else constant("noise", noise, NON_NEGATIVE)
    return Noisy(as_pytree(f), noise, switch("reevaluate", reevaluate), bool(additive))
