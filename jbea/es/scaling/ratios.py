"""What two runs with the same draws show of each entry of a state: its power, or its coordinate.

An array has the axes (run, generation, ...).
"""

import numpy as np

_ALIKE = 1e-4  # the share within which two numbers agree, if a strategy rounds to float32 inside
_DIGITS = 4  # to which a power is known


def telling(plain: np.ndarray) -> np.ndarray:
    """Returns where a number can show a scale."""
    return np.asarray(np.isfinite(plain) & (plain != 0))


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, *array.shape[2:])


def _common(samples: np.ndarray, counted: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Returns, for each entry, the value that all its counted samples have, or NaN."""
    first = np.take_along_axis(samples, counted.argmax(0)[None], 0)
    agree = (np.abs(samples - first) <= slack) | ~counted
    return np.where(agree.all(0), first[0], np.nan)


@np.errstate(all="ignore")
def power_and_shift(plain: np.ndarray, doubled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each entry's power and shift, as `Scaling` has them, or NaN where it has neither.

    A number that is the same in both runs may be a placeholder, so it counts only if all are. An
    entry that was always 0 is taken to scale as most of its leaf.
    """
    plain, doubled = _rows(plain), _rows(doubled)
    finite = np.isfinite(plain)
    changed = finite & ~np.isclose(
        plain, doubled, _ALIKE, 1e-9 * np.abs(plain[finite]).max(initial=0)
    )
    changed |= finite & np.isclose(np.abs(np.log2(doubled / plain)), 2, 0, 1.9)
    powers = _common(np.log2(doubled / plain), changed, np.array(_ALIKE)).round(_DIGITS)
    shifts = _common((doubled - plain) / np.log(2), changed, _ALIKE * (1 + np.abs(plain)))
    shifts = np.where(np.abs(shifts - shifts.round()) < 10 * _ALIKE, shifts.round(), shifts)
    # A schedule that is the same in all runs and generations fits both, and is taken as a length.
    pair = np.where(np.isfinite(powers), [powers, 0 * powers], [0 * shifts, shifts])
    pair = np.where(changed.any(0), pair, 0)
    seen = telling(plain).any(0) | changed.any(0)
    if seen.any() and not seen.all():
        kinds, counts = np.unique(pair[:, seen], axis=1, return_counts=True)
        pair[:, ~seen] = kinds[:, counts.argmax(), None]
    return pair[0], pair[1]


@np.errstate(all="ignore")
def nearest_power(plain: np.ndarray, doubled: np.ndarray) -> float:
    """Returns the whole power that most entries of a leaf are near in the first generation."""
    powers = np.log2(doubled[:, 0] / plain[:, 0])
    return float(np.median(finite).round()) if (finite := powers[np.isfinite(powers)]).size else 0.0


@np.errstate(all="ignore")
def coordinates(plain: np.ndarray, shifted: np.ndarray, dim: int) -> np.ndarray:
    """Returns which coordinate of a point each entry is, -1 if none, and NaN if it is neither.

    In the shifted run, coordinate j of each point is greater by j + 1.
    """
    plain, gaps = _rows(plain), _rows(shifted - plain)
    slack = _ALIKE * (1 + np.abs(plain))
    changed = np.isfinite(plain) & ~(np.abs(gaps) <= slack)
    gaps = np.where(changed.any(0), _common(gaps, changed, slack), 0)
    whole = (np.abs(gaps - gaps.round()) < 0.01) & (gaps > -0.5) & (gaps < dim + 0.5)
    return np.asarray(np.where(whole, gaps.round() - 1, np.nan))
