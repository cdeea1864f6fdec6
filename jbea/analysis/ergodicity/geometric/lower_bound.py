"""The geometric rate from below: the autocorrelation of the slowest function that can be found.

A trace has the axes (chain, time, column).

For a reversible kernel any function's is a lower bound. A function is fitted on each half of the
chains (Rayleigh-Ritz) and measured on the other, so the fit cannot flatter it.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jbea.analysis.mixing.forgetting import relaxation_of
from jbea.analysis.target import PILOT, Target
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat
from jbea.engine.ensemble import Ensemble
from jbea.results import Estimate, PyTree, mean_of, score

_RAREST = 1e-3  # the share of states beyond the outermost knots
_KNOTS = 24  # for one number; fewer for each of several
_RAMPS = 72  # in all
_SLOW = 4  # columns that get ramps of their own
_SAMPLED = 2**15  # states that quantiles are taken from
_STIFF = 5e-4  # a ramp that fewer states than this share reach cannot lead by one chain's luck
_REDUNDANT = 1e-9  # of the largest variance

_NUMBERS = 2**25  # in all the features: a million states on the line, which give the rate to 0.002
_SAME = 1e-6  # by which two computations of one number may differ
_FEWEST = 32  # pairs from each chain, however dear they are
_COLUMNS = 256  # of a state that are looked at
_IRREVERSIBLE = 3.5  # standard errors: a reversible kernel is taken for none once in 4,000 runs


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


class LowerBound(NamedTuple):
    """Only if the kernel was seen to be `reversible` is the rate a bound."""

    rate: Estimate
    reversible: bool
    lag: int
    pairs: int


@pytree
class _Whole:
    """The position, and the leaves of the state that steer it, such as a momentum."""

    hidden: tuple[int, ...] = static()

    def __call__(self, kernel: Transition, state: PyTree) -> Array:
        rest = [jax.tree.leaves(state)[number] for number in self.hidden]
        leaves = jax.tree.leaves((kernel.position(state), rest))
        whole = jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in leaves])
        kept = np.linspace(0, whole.size - 1, _COLUMNS).astype(int)
        return whole if whole.size <= _COLUMNS else whole[kept]


def _memories(target: Target, states: PyTree) -> tuple[int, ...]:
    """The leaves that steer the chain, less those that `init` derives from the position."""
    if not (hidden := target.chains.plan.hidden):
        return ()
    now = jax.tree.leaves(states)
    anew = jax.tree.leaves(
        target.at(flat(target.kernel.position(states), 1), Stream.FRESH_STATES).state
    )
    return tuple(n for n in hidden if not np.allclose(now[n], anew[n], _SAME, _SAME * now[n].std()))


def lower_bound(target: Target, *, may_be_reversible: bool) -> LowerBound:
    """The pilot's chains must have settled. They go on, so no new burn-in is needed."""
    lag, states = max(relaxation_of(target).steps // 4, 1), target.chains.state
    watch, key = _Whole(_memories(target, states)), stream(target.seed, Stream.AUTOCORRELATION)
    ensemble = Ensemble(
        target.kernel, target.starts(PILOT), key=key, dtype="float64", observe=watch
    )
    ensemble.state = states
    room = _NUMBERS // (PILOT * features_for(ensemble.plan.size))
    entries = max(min(room, ensemble.budget.over(PILOT * lag)), _FEWEST)
    trace = ensemble.advance((entries + 1) * lag, thin=lag, label="autocorrelation").trace
    # A clock, which all chains share, is no part of the stationary chain.
    trace = trace[..., np.isfinite(trace).all((0, 1)) & (trace != trace[:1]).any((0, 1))]
    if not trace.size:
        return LowerBound(Estimate(0.0, 0.0, (0.0, 0.0)), True, lag, 0)
    correlations, reversible = _slowest(trace, may_be_reversible)
    found = mean_of(correlations)
    value, low, high = np.clip([found.value, *found.interval], 0, 1) ** (1 / lag)
    stderr = (high - low) * found.stderr / max(np.ptp(found.interval), 1e-300)
    rate = Estimate(float(value), float(stderr), (float(low), float(high)))
    return LowerBound(rate, reversible, lag, PILOT * entries)


class _Half:
    """The chains of one half, and the kernel on their features."""

    def __init__(self, basis: Basis, trace: np.ndarray) -> None:
        self.features = basis(trace)
        self.whitening, self.lagged = covariances(self.features, basis.stiffness)

    def _values(self, weights: np.ndarray) -> np.ndarray:
        rows = self.features.reshape(-1, len(weights))
        values = rows @ weights.real + (1j * (rows @ weights.imag) if weights.imag.any() else 0)
        return np.asarray(values.reshape(self.features.shape[:2]))

    def _products(self, left: np.ndarray, right: np.ndarray, other: "_Half") -> np.ndarray:
        """For each chain of `other`: at no lag, forward in time, and backward."""
        f, g = (other._values(self.whitening @ vector) for vector in (right, left))
        pairs = (g * f)[:, 1:] + (g * f)[:, :-1], 2 * g[:, :-1] * f[:, 1:], 2 * g[:, 1:] * f[:, :-1]
        return np.array([each.mean(1) for each in pairs])

    def _symmetric(self) -> tuple[np.ndarray, float]:
        values, vectors = np.linalg.eigh(self.lagged + self.lagged.T)
        return vectors[:, index := np.argmax(np.abs(values))], values[index]

    def asymmetry(self, other: "_Half") -> float:
        """In standard errors, along the direction in which this half shows the most."""
        slowest = self._symmetric()[0]
        _, forward, backward = self._products(
            (self.lagged - self.lagged.T) @ slowest, slowest, other
        )
        return score(forward - backward)

    def measured_on(self, other: "_Half", *, reversible: bool) -> np.ndarray:
        """Each chain's share in the modulus of the slowest eigenvalue."""
        right, value = self._symmetric()
        left = right
        if not reversible:  # then the symmetric part may exceed the spectral radius
            values, vectors = np.linalg.eig(self.lagged)
            right, value = vectors[:, index := np.argmax(np.abs(values))], values[index]
            left = np.linalg.pinv(vectors)[index]
        same, forward, _ = self._products(left, right, other)
        ratio = forward.mean() / same.mean()
        shares = ratio + (forward - ratio * same) / same.mean()
        return np.asarray(np.real(shares * np.exp(-1j * np.angle(value))))


def _slowest(trace: np.ndarray, may_be_reversible: bool) -> tuple[np.ndarray, bool]:
    basis = basis_for(trace[: len(trace) // 2])
    first, second = (_Half(basis, half) for half in np.split(trace, 2))
    reversible = may_be_reversible and first.asymmetry(second) < _IRREVERSIBLE
    shares = [
        a.measured_on(b, reversible=reversible) for a, b in ((first, second), (second, first))
    ]
    return np.concatenate(shares), reversible
