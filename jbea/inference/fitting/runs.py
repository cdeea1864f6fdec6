"""Runs of neighbouring rows that lie together on one side of a regression's curve.

A weak line in a spectrum has no row that stands out, but the sum of its residuals does. This is a
scan statistic, over windows of many lengths in the order of each predictor.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.engine.batching.once import probe
from jbea.models.families import Counting
from jbea.models.regression import Regression
from jbea.results import PyTree

_SHARE = 32  # a run has at most one in so many rows, since any search meets a wider feature
_SHIFTS = 4  # windows begin within the length of one
_EACH_SIDE = 2  # runs that are returned, above the curve and below it
_MOST_JOINED = 3  # predictors, in whose joint space rows are also neighbours
_BITS = 10  # of each of them, in that order


class _Run(NamedTuple):
    surprise: float  # about minus the logarithm of its chance under noise
    rows: np.ndarray


@np.errstate(all="ignore")
def unlikely_runs(model: Regression, parameters: PyTree, margin: float) -> list[np.ndarray]:
    """Returns the rows of the most unlikely runs, each with the rows that are farthest out first.

    Args:
        margin: By which the surprise of a run must exceed about the most that noise has.
    """
    residuals, variances = np.nan_to_num(_residuals(model, parameters), posinf=0, neginf=0)
    variances *= np.sum(residuals**2) / variances.sum()
    jump = float(isinstance(model.response.family, Counting))
    orders = _orders(model)
    least = math.log(model.rows * max(len(orders), 1)) + margin
    sides: dict[int, list[_Run]] = {1: [], -1: []}
    for order in orders:
        for side, run in _windows(order, residuals, variances, jump, least):
            sides[side].append(run)
    return [
        rows[np.argsort(-side * residuals[rows] / variances[rows] ** 0.5)]
        for side, runs in sides.items()
        for rows in _apart(runs)
    ]


def _orders(model: Regression) -> list[np.ndarray]:
    """Returns the rows sorted by each predictor and, if those are few, along a Z-order curve."""
    leaves = [np.reshape(leaf, (model.rows, -1)) for leaf in jax.tree.leaves(model.data["x"])]
    columns = [column for leaf in leaves for column in leaf.T]
    orders = [np.argsort(column, kind="stable") for column in columns]
    if 1 < len(columns) <= _MOST_JOINED:
        places = np.zeros(model.rows, int)
        for axis, (column, order) in enumerate(zip(columns, orders, strict=True)):
            cells = np.searchsorted(column[order], column) * 2**_BITS // model.rows
            for bit in range(_BITS):
                places |= (cells >> bit & 1) << (bit * len(columns) + axis)
        orders.append(np.argsort(places, kind="stable"))
    return orders


def _windows(
    order: np.ndarray, residuals: np.ndarray, variances: np.ndarray, jump: float, least: float
) -> Iterator[tuple[int, _Run]]:
    """Yields the most surprising windows of each length, with the side that they lie on.

    The surprise is the exponent of Bernstein's bound, in which a `jump` is what one count adds.
    """
    sums = np.pad(np.cumsum([residuals[order], variances[order]], 1), ((0, 0), (1, 0)))
    for length in 2 ** np.arange(1, int(math.log2(len(order) / _SHARE)) + 1):
        step = max(length // _SHIFTS, 1)
        total, variance = sums[:, length::step] - sums[:, :-length:step]
        surprises = total**2 / (2 * (variance + jump * np.abs(total) / 3))
        unlikely = np.flatnonzero((surprises > least) & (variance > 0))
        for side in (1, -1):
            own = unlikely[side * total[unlikely] > 0]
            for index in own[np.argsort(-surprises[own])[: 4 * _SHIFTS * _EACH_SIDE]]:
                yield side, _Run(surprises[index], order[index * step :][:length])


def _apart(runs: list[_Run]) -> list[np.ndarray]:
    """Returns the rows of the most surprising runs that share no row."""
    chosen: list[np.ndarray] = []
    for run in sorted(runs, key=lambda run: -run.surprise):
        if len(chosen) < _EACH_SIDE and not any(np.isin(run.rows, rows).any() for rows in chosen):
            chosen.append(run.rows)
    return chosen


@probe
def _residuals(model: Regression, parameters: PyTree) -> tuple[Array, Array]:
    """Returns each row's weighted residual, and its variance up to a common factor.

    The residual is taken from the slope of the log likelihood, which a robust family bounds.
    """
    response = model.response

    def of_row(row: PyTree) -> tuple[Array, Array]:
        mean = response.mean(parameters, row["x"])
        variance = response.family.variance(mean)
        slope = jax.grad(response.about)(mean, parameters, row)
        return slope * variance, variance * row.get("weight", 1.0)

    return jax.vmap(of_row)(model.data)
