"""The search for a V that has drift at given probes."""

from collections.abc import Callable
from dataclasses import field
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from jbea.analysis.ergodicity.probes.overflow import Range
from jbea.analysis.estimation.pilot import Pilot
from jbea.results import Estimate, Result, mean_of, result
from jbea.results.aliases import Document, Json

_COPIES = 128  # chains from each point
_LONGEST = 2**14  # steps
_COUNTED = 32  # steps over which moves are counted
_SURE = 3  # standard errors by which a ratio must be below 1
_TREND = 4  # radii, which a trend needs
_RARE = 0.005  # a share of moves that some 20 of the counted steps would show
_FALLEN = 20  # the factor by which that share must fall, to be on its way to 0
_FADING = 4  # and 1 - ratio, between two radii, for the ratio to be on its way to 1
_ESCAPED = 1e6  # times as far out as it began, a chain has run off
_HOME = 0.1  # of its first distance, at which a chain has come back
_HUGE = 1e100  # a change of ln V that stands for an infinite one

# By name: ln V up to a factor, and the factors to try, if not those that the steps suggest.
Candidates = dict[str, tuple[Callable[[np.ndarray], np.ndarray], tuple[float, ...] | None]]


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
    pilot: Pilot,
    probes: Probes,
    family: Candidates,
    steps: int | None,
    least: int = 1,
    floor: float = _SURE / _COPIES,
) -> Drift:
    """Tries V = exp(s h) for each named h and its exponents s, over ever more steps.

    A ratio must be `floor` below 1: one that tends to 1 can look steady by chance, but not far.
    """
    allowed = pilot.inside(probes.points)
    reached = np.flatnonzero(allowed.any(1))
    judged = sorted({*reached[-2:], *reached[: probes.inner]})
    known: Document = {"radii": probes.radii.tolist(), "settings": pilot.settings()}
    if not reached.size:
        none: list[Json] = [None] * len(allowed)
        message = "No probe lies in the support, so it is bounded and needs no drift."
        return Drift(
            holds=True, lyapunov="1", steps=0, ratios=none, moving=none, message=message, **known
        )

    x, owner = probes.points[allowed], np.nonzero(allowed)[0]
    ensemble = pilot.at(np.repeat(x, _COPIES, 0), 2)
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


def transient(escaping: list[float | None]) -> bool:
    """Whether most chains run off from some probe at each of the two outermost radii."""
    shares = [share for share in escaping if share is not None][-2:]
    return len(shares) == 2 and min(shares) > 1 / 2


def sticking(moving: list[float | None]) -> tuple[float, float] | None:
    """The share of steps that move, at its best radius and at the last, if it is falling to 0.

    No such chain is geometric (Roberts and Tweedie, 1996), though at any finite radius enough
    steps show drift.
    """
    shares = [share for share in moving if share is not None]
    if len(shares) < _TREND or max(shares) < _RARE:
        return None
    falling = shares[-1] < min(max(shares) / _FALLEN, _RARE) and shares[-1] <= shares[-3] / 2
    return (max(shares), shares[-1]) if falling else None


def _worst(samples: np.ndarray) -> Estimate:
    """The largest row mean.

    Its error allows for an outcome too rare to have been drawn, and its interval for the luck that
    the largest of many has had.
    """
    found = mean_of(samples[samples.mean(1).argmax()])
    stderr = max(found.stderr, found.value / _COPIES)
    below, above = (float(stdtrit(_COPIES - 1, 1 - 0.025 / n)) * stderr for n in (len(samples), 1))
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
