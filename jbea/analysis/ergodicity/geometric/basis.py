"""The functions of a state among which the slowest is sought.

A trace has the axes (chain, time, column).
"""

import itertools
from typing import NamedTuple

import numpy as np
import scipy

_RAREST = 1e-3  # the share of states beyond the outermost knots
_KNOTS = 24  # for one number; fewer for each of several
_RAMPS = 72  # in all
_SLOW = 4  # columns that get ramps of their own
_SAMPLED = 2**15  # states that quantiles are taken from
_STIFF = 5e-4  # a ramp that fewer states than this share reach cannot lead by one chain's luck
_REDUNDANT = 1e-9  # of the largest variance


def _quantiles(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    rows = values.reshape(-1, values.shape[-1])
    return np.asarray(np.quantile(rows[:: max(len(rows) // _SAMPLED, 1) | 1], levels, 0))


class Basis(NamedTuple):
    """The columns themselves, and ramps between the quantiles of some summaries of them."""

    ends: np.ndarray
    centre: np.ndarray
    unit: np.ndarray
    directions: np.ndarray  # whose products with the columns are summaries, as is their length
    knots: list[np.ndarray]

    def columns(self, trace: np.ndarray) -> np.ndarray:
        return np.asarray((trace.clip(*self.ends) - self.centre) / self.unit)

    def summaries(self, columns: np.ndarray) -> np.ndarray:
        if columns.shape[-1] == 1:
            return columns
        return np.dstack([columns @ self.directions, np.sum(columns**2, -1)])

    def __call__(self, trace: np.ndarray) -> np.ndarray:
        columns = self.columns(trace)
        features = np.empty((len(self.stiffness), *trace.shape[:2]))
        features[: len(self.unit)] = np.moveaxis(columns, -1, 0)
        ramps = iter(features[len(self.unit) :])
        for summary, knots in zip(
            np.moveaxis(self.summaries(columns), -1, 0), self.knots, strict=True
        ):
            for low, high in itertools.pairwise(knots):
                np.clip((summary - low) / (high - low), 0, 1, out=next(ramps))
        return np.moveaxis(features, 0, -1)

    @property
    def stiffness(self) -> np.ndarray:
        return np.repeat([0, _STIFF], [len(self.unit), sum(len(k) - 1 for k in self.knots)])


def covariances(features: np.ndarray, stiffness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What makes the features uncorrelated, and then their covariance with those one entry later.

    Centres `features` in place.
    """
    features -= features.mean((0, 1))
    rows, (chains, times, _) = features.reshape(-1, features.shape[-1]), features.shape
    first, last = features[:, 0], features[:, -1]
    same = rows.T @ rows - (first.T @ first + last.T @ last) / 2
    lagged = rows[:-1].T @ rows[1:] - last[:-1].T @ first[1:]  # less the seams between chains
    pairs = chains * (times - 1)
    variances, axes = np.linalg.eigh(same / pairs + np.diag(stiffness))
    kept = variances > _REDUNDANT * variances.max()
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    return whitening, whitening.T @ lagged @ whitening / pairs


def features_for(columns: int) -> int:
    """At most."""
    return columns + (_KNOTS if columns == 1 else _RAMPS)


def basis_for(trace: np.ndarray) -> Basis:
    ends, size = _quantiles(trace, np.array([_RAREST / 8, 1 - _RAREST / 8])), trace.shape[-1]
    ends = np.where(ends[0] < ends[1], ends, [trace.min((0, 1)), trace.max((0, 1))])
    clipped = trace.clip(*ends)
    unit = clipped.std((0, 1))
    basis = Basis(ends, clipped.mean((0, 1)), np.where(unit > 0, unit, 1), np.eye(size), [])
    columns = basis.columns(trace)
    if size > 2:
        memory = np.maximum(*map(_autocorrelation, (columns, np.abs(columns))))
        whitening, lagged = covariances(columns.copy(), np.zeros(size))
        values, vectors = np.linalg.eigh(lagged + lagged.T)
        slowest = whitening @ vectors[:, [np.argmax(np.abs(values))]]
        directions = np.hstack([np.eye(size)[:, np.argsort(-memory)[:_SLOW]], slowest])
        basis = basis._replace(directions=directions)
    summaries = basis.summaries(columns)
    edge = np.log(1 / _RAREST - 1)
    levels = scipy.special.expit(
        np.linspace(-edge, edge, min(_KNOTS, _RAMPS // summaries.shape[-1]))
    )
    return basis._replace(knots=list(map(np.unique, _quantiles(summaries, levels).T)))


def _autocorrelation(columns: np.ndarray) -> np.ndarray:
    gaps = columns - columns.mean((0, 1))
    return np.asarray(
        np.abs(np.mean(gaps[:, 1:] * gaps[:, :-1], (0, 1))) / (gaps.var((0, 1)) + 1e-300)
    )
