"""Geometric drift: E[V(X_m) | x] <= c V(x), with c < 1, for all x far enough out."""

from collections.abc import Sequence

import numpy as np

from jbea.analysis.ergodicity.lyapunov import Candidates, Drift, Probes, search
from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.ergodicity.probes.overflow import within_range
from jbea.analysis.ergodicity.tails import RADII, Tails, ridges, tails_of
from jbea.analysis.estimation.pilot import Pilot
from jbea.analysis.rate.problem import evolves
from jbea.core.adapters.functions import scalar_function
from jbea.core.constants import constant
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.tracing import public
from jbea.results import InputError, count
from jbea.results.aliases import Function, PyTree

_POWERS = (0.5, 0.1, 0.02)  # of 1 / density: a product of Laplace densities needs a small one
_SETTLING = 16  # generations that a path or a covariance needs, so that one step would mislead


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
        radii: Distances from the centre. By default 8 to 8^7 widths; for a given V, 2 to 16.
        steps: m. By default it grows from 1 until a V passes; for a given V it is 1.

    >>> import jax, jbea
    >>> ar1 = jbea.kernel(lambda x, key: 0.5 * x + jax.random.normal(key))
    >>> found = drift(ar1, 0.0, key=0, lyapunov=lambda x: 1 + x**2, radii=[1e3, 1e4])
    >>> found.holds, round(found.ratios[-1].value, 2)
    (True, 0.25)
    """
    pilot = Pilot(kernel, start, None, key)
    steps = None if steps is None else count("steps", steps)
    reach = None if radii is None else np.sort(np.atleast_1d(constant("radii", radii, array=True)))
    if lyapunov is None and radii is None and evolves(pilot.kernel, pilot.starts(1).point):
        return strategy_drift(pilot, pilot.cloud, steps)
    if lyapunov is None and radii is None:
        return sampler_drift(pilot, tails_of(pilot) if pilot.density else None, steps)

    reach = 2.0 ** np.arange(1, 5) * np.linalg.norm(pilot.spread) if reach is None else reach
    probes = _rays(pilot, pilot.centre, reach)
    if lyapunov is None:
        return search(pilot, probes, _radial(probes), steps)
    function = scalar_function(lyapunov, "Lyapunov function")

    def log_v(x: np.ndarray) -> np.ndarray:
        values = pilot.users(function, x)
        if not ((values > 0) & (values < np.inf)).all():
            raise InputError(f"{function.label} must be positive and finite: try smaller radii")
        return np.asarray(np.log(values))

    return search(pilot, probes, {function.name: (log_v, (1.0,))}, steps or 1, floor=0)


def _rays(pilot: Pilot, centre: np.ndarray, radii: np.ndarray, count: int = 16) -> Probes:
    points = centre + radii[:, None, None] * directions(pilot, min(count, 2 * pilot.dim**3))
    return Probes(radii, np.round(points) if pilot.discrete else points, centre)


def _radial(probes: Probes) -> Candidates:
    def distance(x: np.ndarray) -> np.ndarray:
        return np.asarray(np.hypot.reduce(x - probes.centre, -1, initial=0))

    return {
        "(1 + |x|)^{:.3g}": (lambda x: np.log1p(distance(x)), (1.0,)),
        "exp({:.3g} |x|)": (distance, None),
    }


def sampler_drift(pilot: Pilot, tails: Tails | None, steps: int | None = None) -> Drift:
    if tails is None:
        radii, limit = within_range(pilot, pilot.centre, RADII * np.linalg.norm(pilot.spread))
        probes = _rays(pilot, pilot.centre, radii)._replace(limit=limit)
        return search(pilot, probes, _radial(probes), steps)
    radii, limit = within_range(pilot, tails.mode, np.array(tails.radii))
    probes = _rays(pilot, tails.mode, radii, 6)._replace(limit=limit or tails.overflow_radius)
    points = ridges(pilot, tails.mode, radii)[0] if limit else tails.points
    heaviest = np.argsort(-pilot.heights(points[-1]))
    points = points[:, heaviest[np.linspace(0, len(heaviest) - 1, 8).astype(int)]]
    probes = probes._replace(points=np.concatenate([points, probes.points], 1))
    power: Candidates = {"density^-{:g}": (lambda x: -pilot.heights(x), _POWERS)}
    return search(pilot, probes, power | _radial(probes), steps or (None if tails.holds else 64))


def strategy_drift(pilot: Pilot, visited: np.ndarray, steps: int | None = None) -> Drift:
    """In random directions, and in those of the states `visited`, the farthest out included."""
    norms = np.linalg.norm(visited, axis=1)
    parts = pilot.kernel.evolving()
    elitist = parts is not None and parts.strategy.elitist
    radii = np.median(norms) * 10.0 ** np.array([-4, -2] * elitist + [0, 1, 2, 3, 4])
    rows = np.argsort(-norms)[np.linspace(0, len(norms) - 1, 8).astype(int)]
    probes = _rays(pilot, np.zeros(pilot.dim), radii, 8)
    taken = radii[:, None, None] * (visited / np.maximum(norms, 1e-300)[:, None])[rows]
    probes = probes._replace(points=np.concatenate([taken, probes.points], 1), inner=2 * elitist)

    def height(x: np.ndarray) -> np.ndarray:
        logs = np.log(np.hypot.reduce(x, -1, initial=0) / np.median(norms) + 1e-300)
        return np.asarray(np.logaddexp(logs, -logs if elitist else 0))

    name = "(|z| + 1 / |z|)^{:.3g}" if elitist else "(1 + |z|)^{:.3g}"
    return search(pilot, probes, {name: (height, None)}, steps, least=_SETTLING)
