"""The covariance of a fit: by data cloning, or from the curvature if the surface bears that out.

With the likelihood raised to a power, the power times the population's covariance tends to the
inverse information. A direction whose variance does not fall as 1 / power is not identifiable.
"""

from typing import NamedTuple

import numpy as np

from jbea.core.vectors import shaped
from jbea.inference.fitting.polish import FLAT, quadratic
from jbea.inference.islands import Islands
from jbea.inference.surface import CLEARLY, Rounding, Surface
from jbea.results import PyTree
from jbea.smc.moves import KINDS, Tuning
from jbea.smc.tempering import Data, Scores

_COPIES = 1e8  # if rounding allows
_ENOUGH = 1e4  # copies, at which a smooth likelihood is normal at both powers
_APART, _LEAST_APART = 100, 10  # the ratio of the two powers, and that with too few copies
_GENERATIONS = 12  # at each power, at most
REGULAR = 1.3  # the factor within which power times variance is constant, with its sampling noise
FACTOR = 3  # by which power times variance may differ between them
_ROUNDING = 0.01  # of the log likelihood times its power, which then biases no variance
_COARSEST = 1.0  # and what is borne to get enough copies: it slows the moves, but little more
_NOISE = 4  # standard errors by which a steady population's width changes
_MIXED = 0.6  # the correlation with its start that a generation may keep

_FALLS = np.array([1e-8, 1e-6])  # of the log likelihood, over which a smooth peak is a parabola
_FARTHEST = 0.01  # the largest of them, if rounding needs them larger
_STEADY = 1.1  # the factor within which both show one curvature. At a kink it is 10
# Fisher's information leaves out the residuals' share of the curvature. On NIST's problems that
# changes a variance by up to a half, and a fit in which it does much more is not near to linear.
ALIKE = 4


class Clones(NamedTuple):
    x: np.ndarray  # the individuals of the last two generations
    power: float
    steady: bool

    @property
    def mean(self) -> np.ndarray:
        """About one of them: a plain sum of timestamps would round by more than they differ."""
        return np.asarray(self.x[0] + (self.x - self.x[0]).mean(0))

    @property
    def root(self) -> np.ndarray:
        """R, such that R.T @ R is the power times the covariance."""
        scaled = (self.x - self.mean) * (self.power / len(self.x)) ** 0.5
        return np.asarray(np.linalg.qr(scaled, "r"))


class Cloning(NamedTuple):
    fewer: Clones
    more: Clones

    @property
    def covariance(self) -> np.ndarray:
        return np.asarray(self.more.root.T @ self.more.root)

    @property
    def ratios(self) -> np.ndarray:
        """Of power times variance at the two powers, for each parameter: 1 if it is regular."""
        with np.errstate(all="ignore"):
            return np.asarray(np.sum(self.more.root**2, 0) / np.sum(self.fewer.root**2, 0))

    @property
    def departure(self) -> float:
        """The largest factor by which one of those differs from 1."""
        with np.errstate(all="ignore"):
            return float(np.exp(np.abs(np.log(self.ratios)).max()))

    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The same ratios along principal directions (rows), the largest first."""
        units = np.sqrt(np.sum(self.fewer.root**2, 0)) + 1e-300
        fewer, more = self.fewer.root / units, self.more.root / units
        _, stretches, axes = np.linalg.svd(more @ np.linalg.pinv(fewer, rcond=1e-15))
        return stretches**2, axes @ self.fewer.root


def clone(
    islands: Islands,
    surface: Surface,
    mode: np.ndarray,
    value: float,
    rounding: Rounding,
    *,
    curved: bool,
    seed: int,
) -> Cloning:
    """Samples around one mode, at two powers.

    Args:
        curved: Whether the curvature may shape the first population; if not, the islands do.
    """
    random = np.random.default_rng(seed)
    unit = surface.unit(value)
    most = min(_COPIES * unit, _ROUNDING / rounding.error)
    top = max(most, min(_ENOUGH * unit, _COARSEST / rounding.error))
    apart = _APART if top >= _ENOUGH * unit else _LEAST_APART
    x = islands.x.reshape(-1, len(mode))
    offsets = None if curved else _neighbours(x, mode, surface, random)
    found, peak = list[Clones](), mode[None]
    for power in (top / apart, top, min(top * apart, _COARSEST / _LEAST_APART / rounding.error)):
        if found[1:]:  # a bent valley may be straight only at a third power
            doubtful = REGULAR < Cloning(*found).departure < FACTOR
            if not (curved and doubtful and power >= _LEAST_APART * top):
                break
        if curved:
            near = quadratic(surface, peak, surface.spread**-2 / power)
            widths = (power * (near.curvatures[0] + FLAT)) ** -0.5
            offsets = random.standard_normal(x.shape) * widths @ near.axes[0].T
        assert offsets is not None
        _place(islands, surface, mode, value, offsets, power)
        found.append(_sample(islands, power))
        offsets = (islands.x.reshape(x.shape) - found[-1].mean) / apart**0.5
        mode = max(mode, found[-1].mean, key=lambda point: surface(point[None])[0])
    return Cloning(*found[-2:])


def _neighbours(
    x: np.ndarray, mode: np.ndarray, surface: Surface, random: np.random.Generator
) -> np.ndarray:
    """Differences of the individuals nearest to the mode."""
    near = x[np.argsort(np.abs((x - mode) / surface.spread).max(1))[: len(x) // 16]]
    return np.asarray(2 * (random.choice(near, len(x)) - random.choice(near, len(x))))


def _place(
    islands: Islands,
    surface: Surface,
    mode: np.ndarray,
    value: float,
    offsets: np.ndarray,
    power: float,
) -> None:
    """Puts the islands around the mode, and draws in any individual that is implausibly bad."""
    offsets, parts = offsets.copy(), np.zeros((3, len(offsets)))
    bad = np.arange(len(offsets))
    for attempt in range(64):
        offsets[bad] *= 1 if attempt == 0 else -0.5 if attempt < 63 else 0
        parts[:, bad] = surface.parts(mode + offsets[bad])
        found = parts[2, bad] + (parts[0, bad] if surface.with_prior else 0)
        bad = bad[(parts[0, bad] == -np.inf) | ~(power * (value - found) < 2 * len(mode) + 10)]
        if not bad.size:
            break
    count, size = islands.x.shape[:2]
    columns: PyTree = parts.reshape(3, count, size)
    prior, origin, likelihood = columns
    ones, rows = np.ones(count), np.full(count, surface.model.rows, np.int32)
    islands.replace(
        population=shaped((mode + offsets).reshape(count, size, -1), surface.like),
        scores=Scores(prior, origin, np.zeros_like(likelihood), likelihood),
        data=Data(0 * rows, rows, ones, power * ones),  # type: ignore[arg-type]
        goal=0 * ones,
        tuning=Tuning(*np.ones((2, count, KINDS))),
    )


def _sample(islands: Islands, power: float) -> Clones:
    """Moves the islands until two generations in a row have the same volume."""
    last, steady = None, False
    for _ in range(_GENERATIONS):
        islands.generation("cloning")
        x = islands.x.reshape(-1, islands.x.shape[-1])
        before, last = last, Clones(x, power, False)
        if before is not None:
            with np.errstate(all="ignore"):
                growth = np.log(np.abs(np.diag(last.root) / np.diag(before.root)))
            steady = (
                np.abs(growth).max() < _NOISE / len(x) ** 0.5
                and islands.state.memory.max() < _MIXED
            )
            if steady:
                break
    assert before is not None
    return Clones(np.concatenate([before.x, x]), power, bool(steady))


def root_at(surface: Surface, x: np.ndarray) -> np.ndarray:
    """R, such that R.T @ R is the inverse curvature. Its rows are the principal axes."""
    near = quadratic(surface, x[None])
    return np.asarray(near.axes[0].T / np.sqrt(near.curvatures[0] + FLAT)[:, None])


def is_peak(surface: Surface, x: np.ndarray, root: np.ndarray, rounding: Rounding) -> bool:
    """Whether the surface falls along each axis, on both sides, as a parabola of that width."""
    value = surface(x[None])[0]
    falls = _FALLS / surface.unit(value)
    falls *= max(1, CLEARLY * rounding.error / falls[0])
    steps = np.sqrt(2 * falls)[:, None, None] * root
    with np.errstate(all="ignore"):
        seen = [value - surface((x + sign * steps).reshape(-1, len(x))) for sign in (1, -1)]
        ratios = np.reshape(seen, (2, 2, -1)) / falls[:, None]
        short, long = ratios.mean(0)
        return bool(
            falls[1] * surface.unit(value) < _FARTHEST
            and (np.abs(np.log(ratios)) < np.log(ALIKE)).all()
            and (np.abs(np.log(short / long)) < np.log(_STEADY)).all()
        )


def confirmed(root: np.ndarray, cloning: Cloning) -> bool:
    """Whether the clones have about the variances that the curvature gives."""
    with np.errstate(all="ignore"):
        ratios = np.sum(root**2, 0) / np.diag(cloning.covariance)
        return bool((np.abs(np.log(ratios)) < np.log(ALIKE)).all())
