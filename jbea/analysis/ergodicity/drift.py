"""Geometric drift: E[V(X_m) | x] <= c V(x), with c < 1, for all x far enough out."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import NamedTuple

import numpy as np
import scipy

from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.ergodicity.probes.overflow import Range, within_range
from jbea.analysis.ergodicity.probes.steps import sticking, transient
from jbea.analysis.ergodicity.tails import RADII, Tails, ridges, tails_of
from jbea.analysis.rate.problem import evolves
from jbea.analysis.target import Target
from jbea.core.adapters.functions import scalar_function
from jbea.core.constants import constant
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.streams import Stream
from jbea.core.tracing import public
from jbea.results import Estimate, InputError, Result, count, mean_of, result
from jbea.results.aliases import Document, Function, Json, PyTree

_COPIES = 128  # chains from each point
_LONGEST = 2**14  # steps
_COUNTED = 32  # steps over which moves are counted
_SURE = 3  # standard errors by which a ratio must be below 1
_FADING = 4  # and 1 - ratio, between two radii, for the ratio to be on its way to 1
_ESCAPED = 1e6  # times as far out as it began, a chain has run off
_HOME = 0.1  # of its first distance, at which a chain has come back
_HUGE = 1e100  # a change of ln V that stands for an infinite one

# By name: ln V up to a factor, and the factors to try, if not those that the steps suggest.
Candidates = dict[str, tuple[Callable[[np.ndarray], np.ndarray], tuple[float, ...] | None]]

_POWERS = (0.5, 0.1, 0.02)  # of 1 / density: a product of Laplace densities needs a small one
_SETTLING = 16  # generations that a path or a covariance needs, so that one step would mislead


class Probes(NamedTuple):
    radii: np.ndarray
    points: np.ndarray  # with the axes (radius, direction, coordinate)
    centre: np.ndarray
    inner: int = 0  # how many of the first radii are near a centre that the chain must avoid
    limit: float | None = None  # the radius from which floating point decides a step


@result
class Drift(Result):
    """The ratio E[V(X_m) | x] / V(x), in the worst direction at each radius.

    Attributes:
        holds: Whether at the two outermost radii it is below 1, by 3 standard errors in every
            direction, and not on its way to 1, and the chain keeps moving.
            Drift is sufficient, not necessary.
        lyapunov: The V that passed, or that came nearest.
        steps: m.
        ratios: For each of the `radii`; None where the support has ended.
        moving: At each radius, the least share of the first steps that moved the chain.
        escaping: At each radius, the greatest share of the chains from one probe that ended a
            million times as far out.
        overflow_radius: From which floating point decides the kernel's steps, if it does. No probe
            beyond it counts.
    """

    question = "drift"

    holds: bool
    lyapunov: str
    steps: int
    radii: list[float]
    ratios: list[Estimate | None]
    moving: list[float | None]
    escaping: list[float | None] = field(default_factory=list)
    overflow_radius: float | None = None


def search(
    target: Target,
    probes: Probes,
    family: Candidates,
    steps: int | None,
    least: int = 1,
    floor: float = _SURE / _COPIES,
) -> Drift:
    """Tries V = exp(s h) for each named h and its exponents s, over ever more steps.

    A ratio must be `floor` below 1: one that tends to 1 can look steady by chance, but not far.
    """
    allowed = target.inside(probes.points)
    reached = np.flatnonzero(allowed.any(1))
    judged = sorted({*reached[-2:], *reached[: probes.inner]})
    known: Document = {"radii": probes.radii.tolist(), "settings": target.settings()}
    if not reached.size:
        none: list[Json] = [None] * len(allowed)
        message = "No probe lies in the support, so it is bounded and needs no drift."
        return Drift(
            holds=True, lyapunov="1", steps=0, ratios=none, moving=none, message=message, **known
        )

    x, owner = probes.points[allowed], np.nonzero(allowed)[0]
    ensemble = target.at(np.repeat(x, _COPIES, 0), Stream.DRIFT)
    most = steps or min(max(ensemble.budget.over(ensemble.chains), 64), _LONGEST)
    moves, counted, length = np.zeros(len(x)), 0, steps or least
    at = [np.flatnonzero(owner == radius) for radius in range(len(allowed))]
    while True:
        window = ensemble.advance(length - ensemble.steps, label="drift")
        if counted < _COUNTED:
            moves, counted = moves + window.moves.reshape(-1, _COPIES).mean(1), length
        moving = [float(moves[r].min() / counted) if r.size else None for r in at]
        ends = window.moments.last.reshape(len(x), _COPIES, -1)
        out, began = (np.abs(each - probes.centre).max(-1) for each in (ends, x[:, None]))
        escaped = np.mean(out / _ESCAPED > np.maximum(began, probes.radii[-1] / _ESCAPED), 1)
        escaping = [float(escaped[r].max()) if r.size else None for r in at]
        # The engine takes back a step that overflows, which is no rejection.
        lost = (window.health["undone"].reshape(-1, _COPIES) > 0).mean(1) > 1 / 2
        moving = [None if lost[r].any() else share for r, share in zip(at, moving, strict=True)]
        trials = [
            (
                _margin(samples, owner, judged, probes, floor),
                name.format(s) if "{" in name else name,
                samples,
            )
            for name, (height, exponents) in family.items()
            for change in [(height(ends) - height(x)[:, None]).clip(-_HUGE, _HUGE)]
            for s in exponents or _exponents(change[np.isin(owner, judged)])
            for samples in [np.exp(np.clip(s * change, -100, 100))]
        ]
        margin, name, samples = max(trials, key=lambda trial: trial[0])
        if margin > 0 or length >= most or (length >= _COUNTED and sticking(moving)):
            break
        if length >= _COUNTED and (transient(escaping) or not window.moves.any()):
            break
        nearer = at[judged[probes.inner :][0]]
        if probes.limit and (np.median(out[nearer] / began[nearer], 1) < _HOME).all():
            break  # they can fall no further, so more steps would only hide that the ratio fades
        length = min(4 * length, most)

    note = Range(probes.radii, probes.limit).note
    if lost.any() and not transient(escaping):
        radius = float(probes.radii[owner[lost].min()])
        note = f"From radius {radius:.3g} on, steps overflow or give NaN. {note}".strip()
    return Drift(
        holds=bool(margin > 0) and not sticking(moving) and not transient(escaping),
        lyapunov=name,
        steps=length,
        ratios=[_worst(samples[r]) if r.size else None for r in at],
        moving=moving,
        escaping=escaping,
        overflow_radius=probes.limit,
        message=note,
        **known,
    )


def _worst(samples: np.ndarray) -> Estimate:
    """The largest row mean.

    Its error allows for an outcome too rare to have been drawn, and its interval for the luck that
    the largest of many has had.
    """
    found = mean_of(samples[samples.mean(1).argmax()])
    stderr = max(found.stderr, found.value / _COPIES)
    below, above = (
        float(scipy.special.stdtrit(_COPIES - 1, 1 - 0.025 / n)) * stderr for n in (len(samples), 1)
    )
    return Estimate(found.value, stderr, (found.value - below, found.value + above))


def _exponents(change: np.ndarray) -> list[float]:
    """Small enough that the mean of exp(s change) does not rest on rare draws."""
    size = max(change.std(1).max(), np.abs(change.mean(1)).min() / 8, 1e-300)
    return [1 / size, 0.25 / size]


def _margin(
    samples: np.ndarray, owner: np.ndarray, judged: list[int], probes: Probes, floor: float
) -> float:
    """By how much the worst ratio is below 1; at most 0 if it is heading for 1."""
    upper = samples.mean(1) + np.maximum(_SURE * samples.std(1) / _COPIES**0.5, floor)
    gaps = [1 - upper[owner == radius].max() for radius in judged]
    # Where floating point has cut the probes short, a ratio may be on its way though far from 1.
    falls = -np.log(np.maximum(1 - np.array(gaps), 1 / _HUGE)) if probes.limit else gaps
    fading = falls[-1] < falls[probes.inner :][0] / _FADING
    return min(*gaps, 0) if fading else min(gaps)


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
    target = Target(kernel, start, None, key)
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
        return search(target, probes, _radial(probes), steps)
    function = scalar_function(lyapunov, "Lyapunov function")

    def log_v(x: np.ndarray) -> np.ndarray:
        values = target.evaluate_natural(function, x)
        if not ((values > 0) & (values < np.inf)).all():
            raise InputError(f"{function.label} must be positive and finite: try smaller radii")
        return np.asarray(np.log(values))

    return search(target, probes, {function.name: (log_v, (1.0,))}, steps or 1, floor=0)


def _rays(target: Target, centre: np.ndarray, radii: np.ndarray, count: int = 16) -> Probes:
    points = centre + radii[:, None, None] * directions(target, min(count, 2 * target.dim**3))
    return Probes(radii, np.round(points) if target.discrete else points, centre)


def _radial(probes: Probes) -> Candidates:
    def distance(x: np.ndarray) -> np.ndarray:
        return np.asarray(np.hypot.reduce(x - probes.centre, -1, initial=0))

    return {
        "(1 + |x|)^{:.3g}": (lambda x: np.log1p(distance(x)), (1.0,)),
        "exp({:.3g} |x|)": (distance, None),
    }


def sampler_drift(target: Target, tails: Tails | None, steps: int | None = None) -> Drift:
    if tails is None:
        radii, limit = within_range(
            target, target.pilot().centre, RADII * np.linalg.norm(target.pilot().spread)
        )
        probes = _rays(target, target.pilot().centre, radii)._replace(limit=limit)
        return search(target, probes, _radial(probes), steps)
    radii, limit = within_range(target, tails.mode, np.array(tails.radii))
    probes = _rays(target, tails.mode, radii, 6)._replace(limit=limit or tails.overflow_radius)
    points = ridges(target, tails.mode, radii)[0] if limit else tails.points
    heaviest = np.argsort(-target.log_densities(points[-1]))
    points = points[:, heaviest[np.linspace(0, len(heaviest) - 1, 8).astype(int)]]
    probes = probes._replace(points=np.concatenate([points, probes.points], 1))
    power: Candidates = {"density^-{:g}": (lambda x: -target.log_densities(x), _POWERS)}
    return search(target, probes, power | _radial(probes), steps or (None if tails.holds else 64))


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
    return search(target, probes, {name: (height, None)}, steps, least=_SETTLING)
