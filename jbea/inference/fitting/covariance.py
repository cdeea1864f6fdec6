"""The covariance of a fit: by data cloning, or from the curvature if the surface bears that out.

With the likelihood raised to a power, the power times the population's covariance tends to the
inverse information. A direction whose variance does not fall as 1 / power is not identifiable.
"""

import math
from typing import NamedTuple

import numpy as np

from jbea.core.vectors import shaped
from jbea.inference.fitting.polish import FLAT, local_model
from jbea.inference.islands import Islands
from jbea.inference.surface import SAFETY_FACTOR, Rounding, Surface
from jbea.results import PyTree, Status
from jbea.smc.moves import KINDS, Tuning
from jbea.smc.tempering import Data, Scores

# Both are ratios of power times variance between two powers.
REGULAR_RATIO = 1.3  # up to this it is constant, but for its sampling noise
RIDGE_RATIO = 3  # past this, a direction is not identifiable

_COPIES = 1e8  # of the data at the higher power, if rounding allows
_ENOUGH_COPIES = 1e4  # at which a smooth likelihood is normal at both powers
_APART, _LEAST_APART = 100, 10  # the ratio of the two powers, and that with too few copies
_GENERATIONS = 12  # at each power, at most
_ROUNDING = 0.01  # of the log likelihood times its power, which then biases no variance
_MOST_ROUNDING = 1.0  # what is borne to get enough copies: it slows the moves, but little more
_NOISE = 4  # standard errors by which a steady population's width changes
_MIXED = 0.6  # the correlation with its start that a generation may keep
_HALVINGS = 62  # of the offset of a clone that is too bad, before it is put on the mode

_FALLS = np.array([1e-8, 1e-6])  # of the log likelihood, over which a smooth peak is a parabola
_LARGEST_FALL = 0.01  # if rounding needs them larger
_SAME_CURVATURE = 1.1  # the factor within which both falls show one curvature. At a kink it is 10
# Fisher's information leaves out the residuals' share of the curvature. On NIST's problems that
# changes a variance by up to a half, and a fit in which it does much more is not near to linear.
_NEARLY_LINEAR = 4
_CURVED = 1e-9  # the least curvature, where that of each coordinate is 1, which is no rounding


class Covariance(NamedTuple):
    """The inverse curvature of the surface at its optimum.

    Attributes:
        root: The matrix R for which it is R.T @ R.
        determined: Which coordinates have a standard error.
        cloned: Whether it comes from the clones, and not from derivatives.
    """

    root: np.ndarray
    determined: np.ndarray
    cloned: bool


class Clones(NamedTuple):
    """A sample of the likelihood raised to a power."""

    x: np.ndarray  # the individuals of the last two generations
    power: float
    steady: bool  # whether both generations had the same width

    @property
    def mean(self) -> np.ndarray:
        """It is taken about one of them: a sum of timestamps rounds by more than they differ."""
        return np.asarray(self.x[0] + (self.x - self.x[0]).mean(0))

    @property
    def root(self) -> np.ndarray:
        """The matrix R for which R.T @ R is the power times the covariance."""
        scaled = (self.x - self.mean) * (self.power / len(self.x)) ** 0.5
        return np.asarray(np.linalg.qr(scaled, "r"))

    @property
    def variances(self) -> np.ndarray:
        """The power times the variance of each coordinate."""
        return np.asarray(np.sum(self.root**2, 0))


class Cloning(NamedTuple):
    """The clones with fewer and with more copies of the data."""

    fewer: Clones
    more: Clones

    @property
    def ratios(self) -> np.ndarray:
        """How power times variance grows with the copies. For a regular parameter it is 1."""
        with np.errstate(all="ignore"):
            return np.asarray(self.more.variances / self.fewer.variances)

    @property
    def departure(self) -> float:
        """The largest factor by which one of those ratios differs from 1."""
        with np.errstate(all="ignore"):
            return float(np.exp(np.abs(np.log(self.ratios)).max()))

    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ratios along the principal directions, largest first, and those as rows."""
        units = np.sqrt(self.fewer.variances) + 1e-300
        fewer, more = self.fewer.root / units, self.more.root / units
        _, singular_values, axes = np.linalg.svd(more @ np.linalg.pinv(fewer, rcond=1e-15))
        return singular_values**2, axes @ self.fewer.root


def from_curvature(surface: Surface, x: np.ndarray, rounding: Rounding) -> Covariance | None:
    """Returns None unless `x` is inside the box, and the surface has a smooth peak there."""
    if not surface.contains(x).all():
        return None
    root = _curvature_root(surface, x)
    if not _is_parabolic(surface, x, root, rounding):
        return None
    return Covariance(root, np.ones(len(x), bool), cloned=False)


def on_a_bound(surface: Surface, x: np.ndarray) -> Covariance | None:
    """For a surface that is a parabola. Returns None unless it is curved in every direction."""
    ridge = np.zeros(len(x))
    if not local_model(surface, x[None], ridge)[0].curvatures.min() > _CURVED:
        return None
    return Covariance(_curvature_root(surface, x, ridge), np.zeros(len(x), bool), cloned=False)


def beside_a_ridge(surface: Surface, x: np.ndarray, rounding: Rounding) -> Covariance | None:
    """Takes from the curvature what clones would show, where some directions are level.

    Returns None unless the coordinates that it determines are at a smooth peak inside the box.
    """
    ridge = surface.spread**-2 / (_COPIES * surface.unit_power(surface(x[None])[0]))
    fewer, more = (_curvature_root(surface, x, ridge * factor) for factor in (_APART, 1))
    variances = np.sum(more**2, 0)
    determined = _within_factor(variances, np.sum(fewer**2, 0), REGULAR_RATIO)
    ways = (more.T @ more / np.sqrt(variances)[:, None])[determined]
    if determined.any() and not _is_parabolic(surface, x, ways, rounding):
        return None
    return Covariance(more, determined, cloned=False)


def from_clones(
    cloning: Cloning, surface: Surface, x: np.ndarray, status: Status, *, curved: bool
) -> Covariance:
    """With `curved`, the exact curvature replaces the clones' covariance if they confirm it."""
    determined = np.full(len(x), status == Status.OK)
    if status == Status.UNIDENTIFIABLE:
        determined = _within_factor(cloning.ratios, 1, REGULAR_RATIO)
    if status == Status.OK and curved:
        root = _curvature_root(surface, x)
        if _within_factor(np.sum(root**2, 0), cloning.more.variances, _NEARLY_LINEAR).all():
            return Covariance(root, determined, cloned=False)
    return Covariance(cloning.more.root, determined, cloned=True)


@np.errstate(all="ignore")
def _within_factor(first: PyTree, second: PyTree, factor: float) -> np.ndarray:
    return np.asarray(np.abs(np.log(first / second)) < math.log(factor))


def _curvature_root(surface: Surface, x: np.ndarray, ridge: np.ndarray | None = None) -> np.ndarray:
    """Returns R, for which R.T @ R is the inverse curvature. Its rows are the principal axes."""
    model, _ = local_model(surface, x[None], ridge)
    return np.asarray(model.axes[0].T / np.sqrt(np.abs(model.curvatures[0]) + FLAT)[:, None])


@np.errstate(all="ignore")
def _is_parabolic(surface: Surface, x: np.ndarray, root: np.ndarray, rounding: Rounding) -> bool:
    """Whether the surface falls along each axis, on both sides, as a parabola of that width."""
    value = surface(x[None])[0]
    falls = _FALLS / surface.unit_power(value)
    falls *= max(1, SAFETY_FACTOR * rounding.error / falls[0])
    steps = np.sqrt(2 * falls)[:, None, None] * root
    seen = [value - surface((x + sign * steps).reshape(-1, len(x))) for sign in (1, -1)]
    ratios = np.reshape(seen, (2, 2, -1)) / falls[:, None]
    short, long = ratios.mean(0)
    return bool(
        falls[1] * surface.unit_power(value) < _LARGEST_FALL
        and _within_factor(ratios, 1, _NEARLY_LINEAR).all()
        and _within_factor(short, long, _SAME_CURVATURE).all()
    )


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
    """Samples around one mode at two powers, which are as high as rounding allows.

    Args:
        value: That of the surface at the mode.
        curved: Whether the curvature may shape the first population. If not, the islands do.
    """
    random, peak = np.random.default_rng(seed), mode
    unit = surface.unit_power(value)
    top = min(_COPIES * unit, _ROUNDING / rounding.error)
    top = max(top, min(_ENOUGH_COPIES * unit, _MOST_ROUNDING / rounding.error))
    apart = _APART if top >= _ENOUGH_COPIES * unit else _LEAST_APART
    third = min(top * apart, _MOST_ROUNDING / _LEAST_APART / rounding.error)

    x = islands.x.reshape(-1, len(mode))
    offsets = None if curved else _neighbours(x, mode, surface, random)
    samples = list[Clones]()
    for power in (top / apart, top, third):
        if len(samples) == 2:  # a bent valley may be straight only at a third power
            undecided = REGULAR_RATIO < Cloning(*samples).departure < RIDGE_RATIO
            if not (curved and undecided and power >= _LEAST_APART * top):
                break
        if curved:  # along a ridge, the clones are as wide as the starting distribution
            root = _curvature_root(surface, peak, ridge=surface.spread**-2 / power)
            offsets = random.standard_normal(x.shape) @ root / power**0.5
        assert offsets is not None
        _place(islands, surface, mode, value, offsets, power)
        samples.append(_sample(islands, power))
        offsets = (islands.x.reshape(x.shape) - samples[-1].mean) / apart**0.5
        mode = max(mode, samples[-1].mean, key=lambda point: surface(point[None])[0])
    return Cloning(*samples[-2:])


def _neighbours(
    x: np.ndarray, mode: np.ndarray, surface: Surface, random: np.random.Generator
) -> np.ndarray:
    """Returns differences of the individuals that are nearest to the mode."""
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
    offsets, densities = offsets.copy(), np.zeros((3, len(offsets)))
    bad = np.arange(len(offsets))
    for factor in (1, *[-0.5] * _HALVINGS, 0):  # the sign turns, since a bound may be on one side
        offsets[bad] *= factor
        densities[:, bad] = found = surface.log_densities(mode + offsets[bad])
        values = found.likelihood + (found.prior if surface.with_prior else 0)
        plausible = (found.prior > -np.inf) & (value - values < (2 * len(mode) + 10) / power)
        if not (bad := bad[~plausible]).size:
            break
    count, size = islands.x.shape[:2]
    columns: PyTree = densities.reshape(3, count, size)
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
    """Moves the islands until two generations in a row have the same width."""
    last, steady = None, False
    for _ in range(_GENERATIONS):
        islands.generation("cloning")
        x = islands.x.reshape(-1, islands.x.shape[-1])
        before, last = last, Clones(x, power, False)
        if before is not None:
            with np.errstate(all="ignore"):
                growth = np.log(np.abs(np.diag(last.root) / np.diag(before.root)))
            mixed = islands.state.memory.max() < _MIXED
            if steady := mixed and np.abs(growth).max() < _NOISE / len(x) ** 0.5:
                break
    assert before is not None
    return Clones(np.concatenate([before.x, x]), power, bool(steady))
