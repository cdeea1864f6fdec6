"""The geometric rate from below: the autocorrelation of the slowest function that can be found.

A trace has the axes (chain, time, column).

For a reversible kernel any function's is a lower bound, and for another only an eigenfunction's,
which decays at one rate over all lags. A function is fitted on each half of the chains
(Rayleigh-Ritz) and measured on the other, so the fit cannot flatter it.
"""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.ergodicity.geometric.basis import Basis, basis_for, covariances, features_for
from jbea.analysis.mixing.forgetting import relaxation_of
from jbea.analysis.target import PILOT, Target
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat
from jbea.engine.ensemble import Ensemble
from jbea.numerics.rounding import within_roundings
from jbea.results import Estimate, PyTree, mean_of, score, with_error

_NUMBERS = 2**25  # in all the features: a million states on the line, which give the rate to 0.002
_SAME = 1e-6  # by which two computations of one number may differ
_FEWEST = 32  # pairs from each chain, however dear they are
_COLUMNS = 256  # of a state that are looked at
_IRREVERSIBLE = 3.5  # standard errors: a reversible kernel is taken for none once in 4,000 runs
_LAGS = (
    2,
    4,
    8,
)  # entries, over which the decay is compared with that over one: two relaxation times
_STEADY = 3  # standard errors, within which the decays of an eigenfunction agree
_ROUGH = 0.03  # of its distance from 1: the error up to which a decay over a long lag is used


class LowerBound(NamedTuple):
    """A rate that is no `bound` has no interval."""

    rate: Estimate
    bound: bool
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
    trace = trace[..., np.isfinite(trace).all((0, 1))]
    shared = within_roundings(np.ptp(trace, axis=0), trace[0], "float64", 64).all(0)
    trace = trace[..., ~shared]
    if not trace.size:
        return LowerBound(Estimate(0.0, 0.0, (0.0, 0.0)), True, True, lag, 0)
    found, bound, reversible = _slowest(trace, may_be_reversible)
    value, low, high = np.clip([found.value, *found.interval], 0, 1) ** (1 / lag)
    stderr = (high - low) * found.stderr / max(np.ptp(found.interval), 1e-300)
    rate = Estimate(float(value), float(stderr), (float(low), float(high)))
    rate = rate if bound else Estimate(rate.value, math.inf, (0.0, 1.0))
    return LowerBound(rate, bound, reversible, lag, PILOT * entries)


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
        """Each chain's share in the slowest function's decay for one entry, at ever longer lags.

        The first row is from lag 0 to 1, and each later one up to one of `_LAGS`.
        """
        right, value = self._symmetric()
        left = right
        if not reversible:  # then the symmetric part may exceed the spectral radius
            values, vectors = np.linalg.eig(self.lagged)
            right, value = vectors[:, index := np.argmax(np.abs(values))], values[index]
            left = np.linalg.pinv(vectors)[index]
        same, forward, _ = self._products(left, right, other)
        ratio = forward.mean() / same.mean()
        shares = ratio + (forward - ratio * same) / same.mean()
        decays = [np.real(shares * np.exp(-1j * np.angle(value)))]

        f, g = (other._values(self.whitening @ vector) for vector in (right, left))
        far = {lag: (g[:, :-lag] * f[:, lag:]).mean(1) for lag in (1, *_LAGS)}
        with np.errstate(all="ignore"):
            for lag in _LAGS:
                later, earlier = far[lag], far[lag // 2]
                decay = abs(later.mean() / earlier.mean()) ** (2 / lag)
                changes = np.real(later / later.mean() - earlier / earlier.mean())
                decays.append(decay * (1 + changes * 2 / lag))
        return np.array(decays)


def _slowest(trace: np.ndarray, may_be_reversible: bool) -> tuple[Estimate, bool, bool]:
    """The decay for one entry, whether it is a bound, and whether the chain seems reversible."""
    basis = basis_for(trace[: len(trace) // 2])
    first, second = (_Half(basis, half) for half in np.split(trace, 2))

    def decays(reversible: bool) -> tuple[np.ndarray, list[np.ndarray]]:
        """The first, and those later ones that are precise."""
        pairs = (first, second), (second, first)
        early, *later = np.hstack([a.measured_on(b, reversible=reversible) for a, b in pairs])
        return early, list(itertools.takewhile(_is_precise, later))

    if may_be_reversible and first.asymmetry(second) < _IRREVERSIBLE:
        early, later = decays(reversible=True)
        # A reversible kernel's autocorrelation is a mixture of powers, which decays ever slower.
        if all(score(early - shares) < _IRREVERSIBLE for shares in later):
            return mean_of(early), True, True
    early, later = decays(reversible=False)
    if len(later) > 1 and all(abs(score(early - shares)) < _STEADY for shares in later):
        # It is an eigenfunction only as nearly as the decays up to a relaxation time show.
        error = max(mean_of(shares).stderr for shares in (early, *later[:2]))
        gap = max(abs(early.mean() - shares.mean()) for shares in later[:2])
        return with_error(early.mean(), math.hypot(error, gap)), True, False
    return mean_of([early, *later][-1]), False, False


def _is_precise(shares: np.ndarray) -> bool:
    decay = mean_of(shares)
    return bool(decay.stderr < _ROUGH * min(decay.value, 1 - decay.value))
