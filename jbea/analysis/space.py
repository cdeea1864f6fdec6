"""The space that a chain lives in, as far as a sample of its positions shows it.

A type does not tell: spins may be held in floats, and a simplex fills no volume of its coordinates.
"""

from typing import NamedTuple

import numpy as np

_FEW = 8  # a coordinate with one distinct value in so many draws, or fewer, is on a lattice
_WHOLE = 2.0**40  # below which a float is a whole number only by design
DEGENERATE = 1e-11  # an eigenvalue of a correlation matrix that is rounding
_OFTEN = 64  # draws at an end of a lattice, with none beyond it, that show it to be the end


class Space(NamedTuple):
    """Attributes:
    draws: The sample, one position in each row.
    values: For each coordinate on a lattice, the values that were seen, and else None. A constant
        is a lattice of one value.
    constraints: How many linear relations hold among the coordinates that vary, as on a simplex
        or among the entries of a permutation.
    curved: Whether one holds among their squares too, as on a sphere.
    bounded: Whether every coordinate is on a lattice whose two ends were often seen.
    """

    draws: np.ndarray
    values: list[np.ndarray | None]
    constraints: int
    curved: bool
    bounded: bool

    @property
    def lattice(self) -> np.ndarray:
        """Flags for the coordinates."""
        return np.array([values is not None for values in self.values])


def space_of(draws: np.ndarray) -> Space:
    """`draws` has the axes (time, chain, coordinate).

    Chains are independent, so a value that recurs among them has a chance of its own.
    """
    rows = draws.reshape(-1, draws.shape[-1])
    whole = ((rows == np.round(rows)) & (np.abs(rows) < _WHOLE)).all(0)
    few = np.array([len(np.unique(x)) <= len(x) / _FEW for x in draws[-1].T])
    lattice, varied = whole | few, (rows != rows[0]).any(0)
    ends = np.minimum((rows == rows.min(0)).sum(0), (rows == rows.max(0)).sum(0))
    ranks = np.abs(rows - np.median(rows, 0))[:, varied].argsort(0).argsort(0).max(1, initial=0)
    bulk = rows[ranks <= np.quantile(ranks, 0.9)]  # since one far draw would outweigh the others
    bulk = rows if lattice.all() else bulk
    constraints, smooth = _relations(bulk), _standardized(bulk[:, ~lattice])
    return Space(
        rows,
        [np.unique(x) if is_on else None for x, is_on in zip(rows.T, lattice, strict=True)],
        constraints,
        _relations(np.hstack([smooth, smooth**2])) > 2 * _relations(smooth),
        bool((lattice & (ends >= _OFTEN)).all()),
    )


def _standardized(rows: np.ndarray) -> np.ndarray:
    """Those columns that vary."""
    gaps = (rows - rows[0])[:, (rows != rows[0]).any(0)]
    gaps = gaps / np.abs(gaps).max(0, initial=0)
    return np.asarray((gaps - gaps.mean(0)) / gaps.std(0))


def _relations(rows: np.ndarray) -> int:
    """How many independent combinations of the columns are constant, though no column is."""
    z = _standardized(rows)
    if not 1 < z.shape[1] < len(z) / 2:  # with fewer rows, chance alone would make some
        return 0
    return int(np.sum(np.linalg.eigvalsh(z.T @ z / len(z)) < DEGENERATE))
