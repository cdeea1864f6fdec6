"""Is a function scaling-invariant about a point, and of what degree?"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, noise_of
from jbea.core.adapters.naming import describe
from jbea.core.draws import Key, seed_of
from jbea.core.tracing import public
from jbea.core.vectors import as_position, flat, is_single, shaped
from jbea.engine.batching.once import probe
from jbea.es.chains import as_objective
from jbea.es.recombining import dimension
from jbea.results import Document, Function, InputError, PyTree, Result, result
from jbea.results.memory import require_memory

_BYTES = 32  # for each coordinate of a point, with its copies on the way to the device
_POINTS = 128
_RUNGS = 8  # scales in each doubling
_OCTAVES = 24  # doublings on either side of 1
_LASTING = 4 * _RUNGS  # rounding does not reverse a pair at this many scales in a row
_KNOWN = 1e-3  # nearer than this share of the optimum, its own rounding to float32 shows
_CLEAR = 1e-5  # a relative gap of some 100 roundings in float32
_WIDE = {True: 1e-3, False: 1e-9}  # one that rounding cannot close in a rung, in float32 and not
_ONE_DEGREE = 1e-3  # the spread of measured degrees that float32 inside f can cause


@result
class ScalingInvariance(Result):
    """Whether the order of f(optimum + x) and f(optimum + y) survives scaling x and y.

    Attributes:
        holds: False if a counterexample was found.
        counterexample: `x`, `y` and `scale`, with the `values` of f at optimum + x and
            optimum + y, and the `scaled_values` at optimum + scale x and optimum + scale y.
        degree: d, if f(optimum + a x) - f(optimum) is a^d times its value at a = 1; else None.
    """

    question = "scaling_invariance"

    holds: bool
    counterexample: Document | None
    degree: float | None


@public
def scaling_invariance(
    f: Function, dim: int | None = None, *, key: Key, optimum: PyTree = 0.0
) -> ScalingInvariance:
    """Searches for two points whose order changes when both are scaled about `optimum`.

    Points with neighbouring values are compared at scales from 2^-24 to 2^24, in float64. A
    reversal counts if rounding cannot explain it; so does an order that vanishes on a plateau.

    >>> from jbea import es
    >>> scaling_invariance(es.sphere, 3, key=0).degree
    2.0
    >>> scaling_invariance(es.rastrigin, 3, key=0).holds
    False
    """
    objective, optimum = as_objective(f), as_position(optimum, "optimum")
    if is_single(optimum):
        optimum = np.full(dimension(dim), optimum, float)
    centre = flat(optimum)
    if dim is not None and dimension(dim) != centre.size:
        raise InputError(f"optimum has {centre.size} numbers, but the dimension is {dim}")

    what = f"testing the function in dimension {centre.size:,}"
    require_memory(_BYTES * _POINTS * centre.size, what, "use a smaller one")
    random = np.random.default_rng(seed_of(key))
    points = random.standard_normal((_POINTS, centre.size))
    points *= 2 ** random.uniform(-0.5, 0.5, (_POINTS, 1)) / np.linalg.norm(points, axis=1)[:, None]
    least = max(2.0**-_OCTAVES, _KNOWN * np.abs(centre).max())
    scales = 2 ** (np.arange(-_OCTAVES * _RUNGS, 4 * _OCTAVES * _RUNGS) / _RUNGS)
    scales = scales[scales >= least][: 2 * _OCTAVES * _RUNGS + 1]
    base = int(np.argmin(np.abs(np.log(scales))))
    table = _values(objective, shaped(centre, optimum), points, np.append(scales, 0))
    values, lowest = table[:-1], table[-1, 0]

    with np.errstate(all="ignore"):
        found = _reversal(values, base)
        degree = None if found else _degree(values - lowest, scales, base)
    example, message = None, ""
    if found:
        i, j, first, second = found
        example = {
            "x": (scales[first] * points[i]).tolist(),
            "y": (scales[first] * points[j]).tolist(),
            "scale": float(scales[second] / scales[first]),
            "values": values[first, [i, j]].tolist(),
            "scaled_values": values[second, [i, j]].tolist(),
        }
        message = _explain(objective.label, example)
        if (values < lowest - _CLEAR * abs(lowest)).any():
            message += " It is lower elsewhere than at " + (
                "the `optimum` given." if centre.any() else "0: give `optimum`."
            )
    return ScalingInvariance(
        holds=not found,
        counterexample=example,
        degree=degree,
        message=message,
        settings={"function": describe(f), "optimum": describe(optimum), "seed": seed_of(key)},
    )


@probe
def _values(
    objective: ScalarFunction, optimum: PyTree, points: jax.Array, scales: jax.Array
) -> jax.Array:
    centre, unravel = ravel_pytree(optimum)
    # Each point keeps its noise at all scales.
    keys = [jax.random.split(jax.random.key(0), len(points))] if noise_of(objective) else []
    at: Function = jax.vmap(lambda x, *key: objective(unravel(x), *key))
    return jnp.asarray(lax.map(lambda scale: at(centre + scale * points, *keys), scales))


def _reversal(values: np.ndarray, base: int) -> tuple[int, int, int, int] | None:
    """Points i and j, and two scales: f(i) < f(j) at the first, and not at the second."""
    order = np.argsort(values[base])
    finite = np.isfinite(values[base])
    typical = np.median(np.abs(values[base][finite])) if finite.any() else 0.0
    single = np.array_equal(values[base], values[base].astype(np.float32), equal_nan=True)
    for lag in (16, 4, 1):
        left, right = order[:-lag], order[lag:]
        gaps = values[:, right] - values[:, left]
        sizes = np.fmax(np.maximum(np.abs(values[:, right]), np.abs(values[:, left])), typical)
        margins = np.nan_to_num(gaps / sizes, nan=0, posinf=0, neginf=0)

        up, down = (_clear(sign * margins, lasting=lag > 1) for sign in (1, -1))
        both = up.any(0) & down.any(0)
        if both.any():
            pair = int(np.argmax(np.where(both, -margins.min(0), -np.inf)))
            rising = base if up[base, pair] else int(up[:, pair].argmax())
            plain = down[:, pair] & (margins[:, pair] <= margins[down[:, pair], pair].min() / 2)
            falling = min(np.flatnonzero(plain), key=lambda rung: abs(rung - rising))
            return left[pair], right[pair], rising, int(falling)

        # Rounding closes a gap gradually. One that is wide at one scale and gone from the next
        # on has met a plateau.
        wide, tied = np.abs(margins) > _WIDE[single], gaps == 0
        for shift in (1, -1):
            abrupt = wide & np.roll(tied, -shift, 0)
            abrupt[-1 if shift == 1 else 0] = False
            if abrupt.any():
                rung, pair = np.argwhere(abrupt)[0]
                i, j = (left, right) if gaps[rung, pair] > 0 else (right, left)
                return i[pair], j[pair], rung, rung + shift
    return None


def _clear(margins: np.ndarray, *, lasting: bool) -> np.ndarray:
    """Where a margin is positive by more than rounding: by much, or at many scales in a row."""
    clear = margins > _CLEAR
    if lasting:
        runs: PyTree = np.lib.stride_tricks.sliding_window_view(margins > 0, _LASTING, 0).all(-1)
        clear[_LASTING // 2 : _LASTING // 2 + len(runs)] |= runs
    return clear


def _degree(heights: np.ndarray, scales: np.ndarray, base: int) -> float | None:
    rungs = base + _RUNGS * np.arange(1, 4)
    slopes = np.log(heights[rungs] / heights[base]) / np.log(scales[rungs] / scales[base])[:, None]
    slopes = slopes[np.isfinite(slopes)]
    return (
        round(float(np.median(slopes)), 6) if slopes.size and np.ptp(slopes) < _ONE_DEGREE else None
    )


def _explain(label: str, example: Document) -> str:
    def point(name: str) -> str:
        shown = ", ".join(f"{value:.6g}" for value in example[name][:10])
        return f"({shown}{', ...' * (len(example[name]) > 10)})"

    (a, b), (c, d) = example["values"], example["scaled_values"]
    return (
        f"T{label[1:]} is not scaling-invariant about the optimum. "
        f"Counterexample, measured from the optimum: with x = {point('x')} and y = {point('y')}, "
        f"f(x) = {a:.9g} < f(y) = {b:.9g}, but scaled by {example['scale']:.6g} they give "
        f"{c:.9g} {'=' if c == d else '>'} {d:.9g}."
    )
