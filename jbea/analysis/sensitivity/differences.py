"""Differences at four points along a line. All of it works on NumPy arrays and on traced ones."""

from typing import NamedTuple

import numpy as np

from jbea.analysis.sensitivity.chosen import Chosen
from jbea.numerics.arrays import array_module
from jbea.results import PyTree

STEP = 0.1  # of a constant's size: the first step that is tried
PLAIN = 0.03  # the step that is tried where that size says nothing, as at 0
WIDEST = 4  # times their first widths, that random directions may grow to
MANY = 16  # entries, past which random directions take fewer chains than one entry at a time

_FELT = 8  # standard errors of a value, by which a step must change it
_AMPLE, _AMPLE_ERRORS = 0.02, 100  # a change by this share, or by so many errors, needs no more
_DIGITS = 4096  # roundings of a constant that a step must span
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


def too_fine(step: PyTree, x: PyTree, dtype: str) -> PyTree:
    """Whether the rounding of the constant would change a step."""
    return step < _DIGITS * float(np.finfo(dtype).eps) * abs(x)


def side_of(step: PyTree, below: PyTree, above: PyTree) -> PyTree:
    """The row of `OFFSETS` for an entry that has so much room in its domain."""
    xp = array_module(step, below)
    return xp.where(2 * step < xp.minimum(below, above), 0, xp.where(above >= below, 1, 2))


def longest_step(below: PyTree, above: PyTree) -> PyTree:
    return array_module(below).maximum(below, above) / 4.2


class Trial(NamedTuple):
    """What one step has shown. The first three have an entry for each that the line moves.

    Attributes:
        gap: Between the differences of two orders.
        response: The largest change of the value, and `noise` the error that it is held against.
        ample: The change that makes a larger step needless.
    """

    slope: PyTree
    stderr: PyTree
    gap: PyTree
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
    changes, weights = around - nominal[None], (FINE, COARSE, FOURTH)
    fine, coarse, fourth = (xp.asarray(w)[side, 1:] @ changes / step for w in weights)
    noise = nominal.std() / chains**0.5
    moved = (changes != 0).any() * float(np.finfo(dtype).tiny)  # so that only no change is exact
    return Trial(
        fine.mean()[None],
        _rounded(fine.std(ddof=1)[None] / chains**0.5 + moved, nominal, step, dtype),
        xp.maximum(abs((fine - coarse).mean()), abs(fourth.mean()))[None],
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
    return Trial(slope, stderr / steps, gap, response, spread / 5, ample)
