"""Errors from the spread of a few populations."""

import numpy as np

from jbea.results import Estimate, PyTree, mean_of, with_error

# Of the error that independent draws would have, which populations do not beat. The spread of 8
# is below this by chance once in 6, and would then put the truth 5 errors away once in 100.
_LEAST = 0.7


def floored(means: np.ndarray, independent: PyTree) -> Estimate:
    """The mean over populations, each of which has at least about the error `independent`."""
    found, size = mean_of(means), len(means)
    stderr = np.maximum(found.stderr, _LEAST * independent / size**0.5)
    return with_error(found.value, stderr, size - 1)


def mean_over(draws: np.ndarray, strands: int = 1) -> Estimate:
    """Of an array with the axes (population, draw, ...); see `Drawn.strands`."""
    rest = draws.shape[2:]
    draws = draws.reshape(len(draws), -1, strands, *rest).swapaxes(1, 2)
    draws = draws.reshape(len(draws) * strands, -1, *rest)
    with np.errstate(invalid="ignore", over="ignore"):
        return floored(draws.mean(1), draws.std((0, 1)) / draws.shape[1] ** 0.5)
