"""Differences at four points along a line, and the search for a step at which they are right.

Ranks and accept steps jump, so a step that is too small measures only noise, or misses the jumps
and so the effect of selection. One that is too large has a bias. All that is here works on NumPy
arrays and on traced ones.
"""

from typing import NamedTuple

import numpy as np

from jbea.analysis.sensitivity.chosen import Chosen
from jbea.numerics.arrays import array_module
from jbea.results import PyTree

STEP = 0.1  # of a constant's size: the first step that is tried
PLAIN = 0.03  # the step that is tried where that size says nothing, as at 0
ROUNDS = 10  # of the search. Its factors grow, so they span any scale
WIDEST = 4  # times their first widths, that random directions may grow to
MANY = 16  # entries, past which random directions take fewer chains than one entry at a time

_FELT = 8  # standard errors of a value, by which a step must change it
_AMPLE, _AMPLE_ERRORS = 0.02, 100  # a change by this share, or by so many errors, needs no more
_BIASED = 2  # standard errors of bias, at which a smaller step pays
_EXACT = 1e-3  # the share of a slope that a bias may have whatever its standard error
_JUMPS = 0.1  # the share of a slope by which the last differences of a smooth value do not disagree
_ROUNDINGS = 4  # of the value, that all chains may share

# Central, forward and backward, in steps. The weights below begin with that of the point 0.
OFFSETS = np.array([[-1.0, 1, -2, 2], [1, 2, 3, 4], [-1, -2, -3, -4]])


def _weights(counts: tuple[int, ...], order: int = 1) -> np.ndarray:
    """For each row, those of a coefficient of the polynomial through 0 and its first offsets."""
    rows = []
    for offsets, count in zip(OFFSETS, counts, strict=True):
        powers = np.vander(np.append(0, offsets[:count]), increasing=True)
        rows.append(np.pad(np.linalg.inv(powers)[order], (0, len(offsets) - count)))
    return np.array(rows)


FINE, COARSE = _weights((4, 3, 3)), _weights((2, 2, 2))
CURVATURE = 2 * _weights((4, 3, 3), 2)
# The gap of the two orders follows the third derivative, which may pass 0 where a step is far too
# large. This follows the fourth, at about the size that the bias of the finer order then has.
FOURTH = np.array([[2], [6], [6]]) * _weights((4, 4, 4), 4)


def _sizes(chosen: Chosen, x: PyTree) -> PyTree:
    """The root mean square of the constant that each entry belongs to."""
    xp = array_module(x)
    sizes = xp.stack([xp.sqrt((part**2).mean()) for part in chosen.split(x)])
    return sizes[chosen.each(range(len(chosen.names)))]


def first_steps(chosen: Chosen, x: PyTree) -> PyTree:
    """For each entry by itself. One far below its fellows, such as a last weight, takes theirs."""
    xp, (low, high) = array_module(x), chosen.bounds
    unit = xp.maximum(abs(x), _sizes(chosen, x) / 4)
    unit = xp.where(unit > 0, unit, PLAIN / STEP)
    for end, room in (("low", x - low), ("high", high - x)):
        unit = xp.where(chosen.closed(end), unit, xp.minimum(unit, room))
    return STEP * xp.minimum(unit, high - low)


def widths(chosen: Chosen, x: PyTree) -> PyTree:
    """For each entry among many that move at once. With more of them, each moves less."""
    xp = array_module(x)
    return xp.maximum(PLAIN * _sizes(chosen, x), PLAIN) * min((100 / x.size) ** 0.5, 1)


def side_of(step: PyTree, below: PyTree, above: PyTree) -> PyTree:
    """The row of `OFFSETS` for an entry that has so much room in its domain."""
    xp = array_module(step, below)
    return xp.where(2 * step < xp.minimum(below, above), 0, xp.where(above >= below, 1, 2))


def longest_step(below: PyTree, above: PyTree) -> PyTree:
    return array_module(below).maximum(below, above) / 4.2


class Trial(NamedTuple):
    """What one step has shown. The first four have an entry for each that the line moves.

    Attributes:
        gap: Between the differences of two orders.
        response: The largest change of the value, and `noise` the error that it is held against.
        ample: The change that makes a larger step needless.
    """

    slope: PyTree
    stderr: PyTree
    gap: PyTree
    curvature: PyTree
    response: PyTree
    noise: PyTree
    ample: PyTree

    @property
    def felt(self) -> PyTree:
        return self.response > _FELT * self.noise

    @property
    def enough(self) -> PyTree:
        return self.felt & (self.response >= self.ample)


def _rounded(stderr: PyTree, nominal: PyTree, step: PyTree, dtype: str) -> PyTree:
    floor = _ROUNDINGS * float(np.finfo(dtype).eps) * abs(nominal.mean()) / step
    return array_module(stderr).hypot(stderr, floor * (stderr > 0))


def along_an_entry(
    nominal: PyTree, around: PyTree, side: PyTree, step: PyTree, dtype: str
) -> Trial:
    """From each chain's sample at the constants given, and at the four points around them."""
    xp, chains = array_module(around), around.shape[1]
    changes, weights = around - nominal[None], (FINE, COARSE, CURVATURE, FOURTH)
    fine, coarse, second, fourth = (xp.asarray(w)[side, 1:] @ changes / step for w in weights)
    noise = nominal.std() / chains**0.5
    moved = (changes != 0).any() * float(np.finfo(dtype).tiny)  # so that only no change is exact
    return Trial(
        fine.mean()[None],
        _rounded(fine.std(ddof=1)[None] / chains**0.5 + moved, nominal, step, dtype),
        xp.maximum(abs((fine - coarse).mean()), abs(fourth.mean()))[None],
        second.mean()[None] / step,
        abs(around.mean(1) - nominal.mean()).max(),
        noise,
        xp.minimum(_AMPLE * abs(nominal.mean()), _AMPLE_ERRORS * noise),
    )


def along_directions(nominal: PyTree, around: PyTree, signs: PyTree, steps: PyTree) -> Trial:
    """The k-th chains have moved by `signs[k] * steps`, times the central offsets.

    Given enough chains, regression removes the noise that the entries make for each other.
    """
    xp, (chains, size) = array_module(around), signs.shape
    changes = around - around[:1]
    both = xp.stack([FINE[0, 1:] @ changes, (FINE - COARSE)[0, 1:] @ changes], 1)
    if chains >= 2 * size:
        inverse = xp.linalg.inv(signs.T @ signs)
        fitted = inverse @ (signs.T @ both)
        left = ((both[:, 0] - signs @ fitted[:, 0]) ** 2).sum() / (chains - size)
        stderr = xp.sqrt(left * xp.diag(inverse))
    else:
        fitted = signs.T @ both / chains
        stderr = xp.sqrt(xp.maximum((both[:, 0] ** 2).mean() - fitted[:, 0] ** 2, 0) / (chains - 1))
    spread = nominal.std()
    response = xp.sqrt(xp.maximum(((around[2:] - nominal.mean()) ** 2).mean() - spread**2, 0))
    ample = xp.minimum(4 * _AMPLE * abs(nominal.mean()), 20 * spread)
    slope, gap = fitted.T / steps[None]
    return Trial(slope, stderr / steps, gap, 0 * slope, response, spread / 5, ample)


_NONE, _UNFELT, _ROUGH, _SOUND = range(4)  # how good the differences at a step are


class Search(NamedTuple):
    """For the step along one line, with the best differences so far.

    Attributes:
        step: The next to try. It lies between one that was too `small` and one too `large`.
        run: How many times in a row the step has moved the same way; negative if down.
        taken: The step of the best differences.
        stderr: With their bias.
    """

    step: PyTree
    small: PyTree
    large: PyTree
    run: PyTree
    done: PyTree
    quality: PyTree
    taken: PyTree
    slope: PyTree
    stderr: PyTree
    curvature: PyTree

    @classmethod
    def starting(cls, step: PyTree, size: int) -> "Search":
        xp, zero = array_module(step), 0 * step
        none = xp.zeros(size, zero.dtype)
        return cls(step, zero, zero + np.inf, zero, zero > 0, zero, step, none, none, none)

    @property
    def found(self) -> PyTree:
        return self.quality > _NONE

    @property
    def jumps(self) -> PyTree:
        """Whether no step, however small, has made the two orders agree."""
        norm = array_module(self.slope).linalg.norm
        rough = (self.quality == _ROUGH) & (self.small == 0)
        return rough & (norm(self.stderr) > _JUMPS * norm(self.slope))

    @np.errstate(all="ignore")
    def after(self, trial: Trial, valid: PyTree, longest: PyTree, plain: float = PLAIN) -> "Search":
        """Takes in the trial of its step, which is not `valid` if a point of it has no value.

        Args:
            plain: The step to go to from one that is far too small to be felt.
        """
        xp, step = array_module(self.step, trial.slope), self.step
        gap, slope, stderr = map(xp.linalg.norm, (trial.gap, trial.slope, trial.stderr))
        biased = (gap > _BIASED * stderr) & (gap > _EXACT * slope)
        quality = valid * xp.where(trial.felt, xp.where(biased, _ROUGH, _SOUND), _UNFELT)
        better = (quality > self.quality) | (
            (quality == self.quality) & ((step < self.taken) == (quality == _ROUGH))
        )
        # The gap has noise of its own, so it counts as a bias only where it passes the error.
        error = xp.hypot(trial.stderr, xp.maximum(abs(trial.gap) - trial.stderr, 0))
        if trial.slope.size == 1:  # common draws may hide the rare jumps that a small step causes
            error = xp.where(trial.felt | (stderr == 0), error, xp.hypot(error, trial.noise / step))

        shrinks = ~valid | (biased & trial.felt)
        idle = (stderr == 0) & (step >= 8 * plain)
        grows = ~(shrinks | biased | trial.enough | idle) & (step < 0.7 * longest)
        small, large = xp.where(grows, step, self.small), xp.where(shrinks, step, self.large)
        run = xp.where(grows, xp.maximum(self.run, 0) + 1, xp.minimum(self.run, 0) - 1)
        up = xp.where(trial.felt, xp.clip(1.5 * trial.ample / trial.response, 2, 8), 3**run) * step
        up = xp.where(trial.felt | (large < np.inf), up, xp.maximum(up, plain))
        up = xp.minimum(xp.minimum(up, xp.sqrt(step * large)), longest)
        down = xp.maximum(step * xp.where(valid, 2.5, 4) ** run, xp.sqrt(step * small))
        best = (quality, step, trial.slope, error, trial.curvature)
        return Search(
            xp.where(grows, up, down),
            small,
            large,
            run,
            ~(grows | shrinks) | (large < 2.1 * small),
            *(xp.where(better, new, old) for new, old in zip(best, self[5:], strict=True)),
        )
