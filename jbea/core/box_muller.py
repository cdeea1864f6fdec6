"""The Box-Muller transform in float32, by polynomials that a CPU computes in its vector lanes.

A pair of normals is `radius * cosine(low)` and `radius * cosine(low + QUARTER)`, for the two
uniform words `high` and `low`. XLA's own sine does not vectorize, and its logarithm also provides
for arguments that cannot occur here.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from jbea.core.generators import U32
from jbea.results import Function

QUARTER = U32(2**30)  # of a turn
_FINE = 9  # bits of the low word also refine the radius. They turn the angle by under 1e-6
_MANTISSA = 23
_ROOT_HALF = np.float32(0.5**0.5).view(np.int32)


def _series(function: Function, degree: int, low: float, high: float) -> list[float]:
    """Returns the coefficients, from the highest, of a polynomial that is close on an interval."""
    fitted = Chebyshev.interpolate(function, degree, [low, high]).convert(kind=Polynomial)
    return [float(coefficient) for coefficient in fitted.coef[::-1]]


_LOGARITHM = _series(lambda f: -2 * np.log1p(f) / f, 8, 0.5**0.5 - 1, 2**0.5 - 1)
_SINE = _series(lambda square: np.sinc(np.sqrt(square) / np.pi), 4, 0, np.pi**2 / 4)


def _polynomial(coefficients: list[float], x: Array) -> Array:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _float(word: Array) -> Array:
    return lax.bitcast_convert_type(word, jnp.int32).astype(jnp.float32)


def radius(high: Array, low: Array) -> Array:
    """Returns sqrt(-2 ln u) for a uniform u of 40 bits, which reaches 7.5."""
    fine = (low & U32(2**_FINE - 1)) << U32(1) | U32(1)
    scaled = _float(high >> U32(1)) + _float(fine) * 2.0 ** -(_FINE + 1)  # 2^31 u
    # u = 2^exponent (1 + f), with 1 + f between the square roots of 1/2 and 2.
    bits = lax.bitcast_convert_type(scaled, jnp.int32) - _ROOT_HALF
    exponent = ((bits >> _MANTISSA) - 31).astype(jnp.float32)
    f = lax.bitcast_convert_type((bits & (2**_MANTISSA - 1)) + _ROOT_HALF, jnp.float32) - 1
    return jnp.sqrt(f * _polynomial(_LOGARITHM, f) - 2 * math.log(2) * exponent)


def cosine(word: Array) -> Array:
    """Returns the cosine of the angle in which 2^32 is a whole turn."""
    signed = lax.bitcast_convert_type(word | U32(1), jnp.int32)
    angle = (np.int32(QUARTER) - jnp.abs(signed)).astype(jnp.float32) * (math.pi * 2.0**-31)
    return angle * _polynomial(_SINE, angle * angle)
