"""Geometric drift: E[V(X_m) | x] <= c V(x), with c < 1, for all x far enough out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.density.check import with_density_check
from jbea.analysis.ergodicity.drift_search import RARE_PATHS, Drift, Family, Probes, search
from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.ergodicity.probes.overflow import within_range
from jbea.analysis.ergodicity.ratios import Height
from jbea.analysis.ergodicity.tails import RADII, Tails, ridges, tails_of
from jbea.analysis.rate.problem import evolves
from jbea.analysis.target import COPIES, Target
from jbea.core.adapters.functions import scalar_function
from jbea.core.constants import constant
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.pytree import Bound
from jbea.core.streams import Stream
from jbea.core.tracing import public
from jbea.numerics.tails import upper_tail
from jbea.results import Estimate, InputError, Status, count
from jbea.results.aliases import Function, PyTree

_POWERS = (0.5, 0.1, 0.02)  # of 1 / density: a product of Laplace densities needs a small one
_ORDERS = (1.0, 0.5, 0.25, 0.1, 0.03)  # of the distance: paths may shrink while its mean grows
_SETTLING = 16  # generations that a path or a covariance needs, so that one step would mislead
_DRAWS = 2**18  # steps from one point, which give the shape of their tail to 0.02
_TOP = 64  # of those, whose excess gives the rate of an exponential tail


@public
def drift(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    lyapunov: Function | None = None,
    radii: Sequence[float] | None = None,
    steps: int | None = None,
) -> Drift:
    """Measures the drift ratio along the axes, random directions and the target's ridges.

    Args:
        lyapunov: V, a positive function of the position. By default several are tried: powers of
            1 / density, and exponentials and powers of the distance from the centre.
            Where rare paths would carry the mean of yours, it is measured by resampling.
        radii: Distances from the centre. By default 8 to 8^7 widths; for a given V, 2 to 16.
        steps: m. By default it grows from 1 until a V passes; for a given V it is 1.

    >>> import jax, jbea
    >>> ar1 = jbea.kernel(lambda x, key: 0.5 * x + jax.random.normal(key))
    >>> found = drift(ar1, 0.0, key=0, lyapunov=lambda x: 1 + x**2, radii=[1e3, 1e4])
    >>> found.holds, round(found.ratios[-1].value, 2)
    (True, 0.25)
    """
    target = Target(kernel, start, None, key)
    return with_density_check(_drift(target, lyapunov, radii, steps), target)


def _drift(
    target: Target, lyapunov: Function | None, radii: Sequence[float] | None, steps: int | None
) -> Drift:
    steps = None if steps is None else count("steps", steps)
    reach = None if radii is None else np.sort(np.atleast_1d(constant("radii", radii, array=True)))
    if lyapunov is None and radii is None and evolves(target.kernel, target.starts(1).point):
        return strategy_drift(target, target.pilot().cloud, steps)
    if lyapunov is None and radii is None:
        return sampler_drift(target, tails_of(target) if target.density else None, steps)

    reach = (
        2.0 ** np.arange(1, 5) * np.linalg.norm(target.pilot().spread) if reach is None else reach
    )
    probes = _rays(target, target.pilot().centre, reach)
    if lyapunov is None:
        return search(target, probes, _families(target, probes), steps)
    function = scalar_function(lyapunov, "Lyapunov function")

    natural = target.of_natural(function)

    def log_v(x: np.ndarray) -> np.ndarray:
        values = target.evaluate(natural, x)
        if not ((values > 0) & (values < np.inf)).all():
            raise InputError(f"{function.label} must be positive and finite: try smaller radii")
        return np.asarray(np.log(values))

    found = search(
        target,
        probes,
        [Family(function.name, log_v, (1.0,), Bound(_logarithm, natural))],
        steps or 1,
    )
    with np.errstate(over="ignore"):
        values = _steps_from_far_out(target, probes, partial(target.evaluate, natural))
    if values is not None and not upper_tail(values).shape_limit(-3) <= 1 / 2:
        none: list[Estimate | None] = [None] * len(found.ratios)
        return replace(
            found, status=Status.HEAVY_TAILED, message=RARE_PATHS, holds=False, ratios=none
        )
    return found


def _logarithm(function: Function, position: PyTree) -> Array:
    return jnp.log(function(position))


def _rays(target: Target, centre: np.ndarray, radii: np.ndarray, count: int = 16) -> Probes:
    points = centre + radii[:, None, None] * directions(target, min(count, 2 * target.dim**3))
    return Probes(radii, np.round(points) if target.discrete else points, centre)


def _steps_from_far_out(target: Target, probes: Probes, function: Height) -> np.ndarray | None:
    """A column of a function's values one step from far out, less their median.

    So far out, heavy-tailed noise is too small to show in a mean, though it makes that infinite.
    The step is from the outermost probe that shows the heaviest tail.
    """
    inside = target.inside(probes.points)
    if not inside.any():
        return None
    outermost = np.flatnonzero(inside.any(1))[-1]
    points = probes.points[outermost][inside[outermost]]

    def gaps(point: np.ndarray, batches: int) -> np.ndarray:
        steps = target.stepping(np.tile(point, (batches, 1)), Stream.TAIL_OF_A_STEP)
        values = np.concatenate([function(ends[np.isfinite(ends).all(1)]) for ends in steps])
        return (
            (values - np.median(values))[:, None] if len(values) > _TOP else np.zeros((COPIES, 1))
        )

    heaviest = max(points, key=lambda point: upper_tail(gaps(point, 1)).shape[0])
    draws = min(target.chains.budget.times(1 / 16).chains_for(1), _DRAWS)
    return gaps(heaviest, max(draws // COPIES, 1))


def _families(target: Target, probes: Probes, *exponential: Family) -> list[Family]:
    """Powers and exponentials of the distance, as far as the tail of a step leaves them a mean."""

    def distance(x: np.ndarray) -> np.ndarray:
        return np.asarray(np.hypot.reduce(x - probes.centre, -1, initial=0))

    powers = Family("(1 + |x|)^{:.3g}", lambda x: np.log1p(distance(x)), _ORDERS)
    steepest = np.inf  # a Metropolis test cuts off the tail of any proposal
    if (
        not target.kernel.exact
        and (gaps := _steps_from_far_out(target, probes, distance)) is not None
    ):
        tail = upper_tail(gaps)
        if tail.shape_limit(-3) > 0:
            orders = tuple(order for order in _ORDERS if 2 * order * tail.shape_limit(1) < 1)
            return [powers._replace(exponents=orders or _ORDERS[-1:])]
        largest = np.sort(gaps[:, 0])[-_TOP:]
        steepest = 1 / (2 * np.mean(largest - largest[0]) + 1e-300)  # half the tail's own rate
    return [*exponential, powers, Family("exp({:.3g} |x|)", distance, None, steepest=steepest)]


def sampler_drift(target: Target, tails: Tails | None, steps: int | None = None) -> Drift:
    if tails is None:
        radii, limit = within_range(
            target, target.pilot().centre, RADII * np.linalg.norm(target.pilot().spread)
        )
        probes = _rays(target, target.pilot().centre, radii)._replace(limit=limit)
        return search(target, probes, _families(target, probes), steps)
    radii, limit = within_range(target, tails.mode, np.array(tails.radii))
    probes = _rays(target, tails.mode, radii, 6)._replace(limit=limit or tails.overflow_radius)
    points = ridges(target, tails.mode, radii)[0] if limit else tails.points
    heaviest = np.argsort(-target.log_densities(points[-1]))
    points = points[:, heaviest[np.linspace(0, len(heaviest) - 1, 8).astype(int)]]
    probes = probes._replace(points=np.concatenate([points, probes.points], 1))
    power = Family("density^-{:g}", lambda x: -target.log_densities(x), _POWERS)
    return search(
        target, probes, _families(target, probes, power), steps or (None if tails.holds else 64)
    )


def strategy_drift(target: Target, visited: np.ndarray, steps: int | None = None) -> Drift:
    """In random directions, and in those of the states `visited`, the farthest out included."""
    norms = np.linalg.norm(visited, axis=1)
    parts = target.kernel.strategy_parts()
    elitist = parts is not None and parts.strategy.elitist
    radii = np.median(norms) * 10.0 ** np.array([*([-4, -2] if elitist else []), 0, 1, 2, 3, 4])
    rows = np.argsort(-norms)[np.linspace(0, len(norms) - 1, 8).astype(int)]
    probes = _rays(target, np.zeros(target.dim), radii, 8)
    taken = radii[:, None, None] * (visited / np.maximum(norms, 1e-300)[:, None])[rows]
    probes = probes._replace(points=np.concatenate([taken, probes.points], 1), inner=2 * elitist)

    def height(x: np.ndarray) -> np.ndarray:
        logs = np.log(np.hypot.reduce(x, -1, initial=0) / np.median(norms) + 1e-300)
        return np.asarray(np.logaddexp(logs, -logs if elitist else 0))

    name = "(|z| + 1 / |z|)^{:.3g}" if elitist else "(1 + |z|)^{:.3g}"
    return search(target, probes, [Family(name, height, None)], steps, least=_SETTLING)
