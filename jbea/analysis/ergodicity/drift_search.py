"""The search for a Lyapunov function and a number of steps that show geometric drift."""

from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple

import numpy as np

from jbea.analysis.ergodicity.probes.overflow import Range
from jbea.analysis.ergodicity.probes.steps import sticking, transient
from jbea.analysis.ergodicity.ratios import COPIES, Height, Ratios, plain_ratios, resampled_ratios
from jbea.analysis.target import Target
from jbea.core.streams import Stream
from jbea.results import Estimate, Result, Status, result
from jbea.results.aliases import Document, Function, Json

_LONGEST = 2**14  # steps
_COUNTED = 32  # steps over which moves are counted
_SURE = 3  # standard errors by which a ratio must be below 1
_FADING = 4  # and 1 - ratio, between two radii, for the ratio to be on its way to 1
_ESCAPED = 1e6  # times as far out as it began, a chain has run off
_HOME = 0.1  # of its first distance, at which a chain has come back
_HUGE = 1e100  # a change of ln V that stands for an infinite one
_GROWING = 4  # the factor by which the scatter of a change of ln V may grow from radius to radius
RARE_PATHS = (
    "Rare paths carry the mean of V, so the ratio could not be measured, and may be infinite. Try "
    "a V that grows more slowly, fewer steps or smaller radii."
)


class Family(NamedTuple):
    """The functions V = exp(s height), for each exponent s.

    Attributes:
        name: With a place for s, unless it is `given` by the user.
        given: If so, ln V as a function of a position that JAX can trace.
        exponents: None for those that the steps suggest.
        steepest: If the height is the distance itself, the largest s that a step allows.
    """

    name: str
    height: Height
    exponents: tuple[float, ...] | None
    given: Function | None = None
    steepest: float | None = None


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
        lyapunov: The V that the ratios are of. It has drift only if that `holds`.
        steps: m.
        ratios: For each of the `radii`; None where the support has ended, or where rare paths
            carry the mean.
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


class _Trial(NamedTuple):
    margin: float
    name: str
    ratios: Ratios


def search(
    target: Target, probes: Probes, families: list[Family], steps: int | None, least: int = 1
) -> Drift:
    """Tries each function over ever more steps, or over those given."""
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
    ensemble = target.at(np.repeat(x, COPIES, 0), Stream.DRIFT)
    most = steps or min(max(ensemble.budget.over(ensemble.chains), 64), _LONGEST)
    moves, counted, length = np.zeros(len(x)), 0, steps or least
    at = [np.flatnonzero(owner == radius) for radius in range(len(allowed))]
    changes: list[list[np.ndarray]] = [[] for _ in families]
    while True:
        window = ensemble.advance(
            min(max(ensemble.steps, 1), length - ensemble.steps), label="drift"
        )
        if counted < _COUNTED:
            moves, counted = moves + window.moves.reshape(-1, COPIES).mean(1), ensemble.steps
        ends = window.moments.last.reshape(len(x), COPIES, -1)
        for family, seen in zip(families, changes, strict=True):
            seen.append((family.height(ends) - family.height(x)[:, None]).clip(-_HUGE, _HUGE))
        if ensemble.steps < length:
            continue
        moving = [float(moves[r].min() / counted) if r.size else None for r in at]
        out, began = (np.abs(each - probes.centre).max(-1) for each in (ends, x[:, None]))
        escaped = np.mean(out / _ESCAPED > np.maximum(began, probes.radii[-1] / _ESCAPED), 1)
        escaping = [float(escaped[r].max()) if r.size else None for r in at]
        # The engine takes back a step that overflows, which is no rejection.
        lost = (window.health["undone"].reshape(-1, COPIES) > 0).mean(1) > 1 / 2
        moving = [None if lost[r].any() else share for r, share in zip(at, moving, strict=True)]
        trials = []
        for family, seen in zip(families, changes, strict=True):
            for s in family.exponents or _exponents(seen, [at[r] for r in judged], family.steepest):
                ratios = plain_ratios([s * change for change in seen])
                if family.given and not ratios.trusted.all():
                    ratios = resampled_ratios(target, x, at, family.given, length)
                margin = _margin(
                    ratios, owner, judged, probes, 0 if family.given else _SURE / COPIES
                )
                trials.append(
                    _Trial(margin, family.name if family.given else family.name.format(s), ratios)
                )
        margin, name, ratios = max(trials, key=lambda trial: trial.margin)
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
    if unmeasured := margin == -np.inf and families[0].given is not None:
        note = f"{RARE_PATHS} {note}".strip()
    return Drift(
        status=Status.HEAVY_TAILED if unmeasured else Status.OK,
        holds=bool(margin > 0) and not sticking(moving) and not transient(escaping),
        lyapunov=name,
        steps=length,
        ratios=[ratios.worst(r) for r in at],
        moving=moving,
        escaping=escaping,
        overflow_radius=probes.limit,
        message=note,
        **known,
    )


def _exponents(
    changes: list[np.ndarray], judged: list[np.ndarray], steepest: float | None
) -> Iterator[float]:
    """Small enough that the mean of exp(s change) does not rest on rare draws.

    There are none if the changes of a distance scatter ever more as the radius grows: an s that
    suits these radii would then fail further out.
    """
    scatters = [max(change[points].std(1).max() for change in changes) for points in judged]
    mean = np.abs(changes[-1][np.concatenate(judged)].mean(1)).min()
    size = max(*scatters, mean / 8, 1e-300)
    growing = len(scatters) > 1 and scatters[-1] > max(_GROWING * scatters[-2], 1e-6 * size)
    if not (steepest and growing):
        yield from min(1 / size, steepest or np.inf) * np.array([1, 0.5, 0.25])


def _margin(
    ratios: Ratios, owner: np.ndarray, judged: list[int], probes: Probes, floor: float
) -> float:
    """By how much the worst ratio is below 1; at most 0 if it is heading for 1.

    A ratio must be `floor` below 1: one that tends to 1 can look steady by chance, but not far.
    """
    if not ratios.trusted[np.isin(owner, judged)].all():
        return -np.inf
    upper = ratios.value + np.maximum(_SURE * ratios.stderr, floor)
    gaps = [1 - upper[owner == radius].max() for radius in judged]
    # Where floating point has cut the probes short, a ratio may be on its way though far from 1.
    falls = -np.log(np.maximum(1 - np.array(gaps), 1 / _HUGE)) if probes.limit else gaps
    fading = falls[-1] < falls[probes.inner :][0] / _FADING
    return min(*gaps, 0) if fading else min(gaps)
