"""The geometric rate from below: the autocorrelation of the slowest function that can be found.

For a reversible kernel any function's is a lower bound. A function is fitted on each half of the
chains (Rayleigh-Ritz) and measured on the other, so the fit cannot flatter it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.ergodicity.geometric.basis import Basis, basis_for, covariances, features_for
from jbea.analysis.estimation.pilot import PILOT, Pilot
from jbea.analysis.mixing.forgetting import relaxation_of
from jbea.core.draws import branch
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.core.vectors import flat
from jbea.engine.ensemble import Ensemble
from jbea.results import Estimate, PyTree, mean_of, score

_NUMBERS = 2**25  # in all the features: a million states on the line, which give the rate to 0.002
_SAME = 1e-6  # by which two computations of one number may differ
_FEWEST = 32  # pairs from each chain, however dear they are
_COLUMNS = 256  # of a state that are looked at
_IRREVERSIBLE = 3.5  # standard errors: a reversible kernel is taken for none once in 4,000 runs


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


def _memories(pilot: Pilot, states: PyTree) -> tuple[int, ...]:
    """The leaves that steer the chain, less those that `init` derives from the position."""
    if not (hidden := pilot.chains.plan.hidden):
        return ()
    now = jax.tree.leaves(states)
    anew = jax.tree.leaves(pilot.at(flat(pilot.kernel.position(states), 1), 21).state)
    return tuple(n for n in hidden if not np.allclose(now[n], anew[n], _SAME, _SAME * now[n].std()))


def lower_bound(pilot: Pilot) -> LowerBound:
    """The pilot's chains must have settled. They go on, so no new burn-in is needed."""
    lag, states = max(relaxation_of(pilot).steps // 4, 1), pilot.chains.state
    watch, key = _Whole(_memories(pilot, states)), branch(pilot.seed, 21)
    ensemble = Ensemble(pilot.kernel, pilot.starts(PILOT), key=key, dtype="float64", observe=watch)
    ensemble.state = states
    room = _NUMBERS // (PILOT * features_for(ensemble.plan.size))
    entries = max(min(room, ensemble.budget.over(PILOT * lag)), _FEWEST)
    trace = ensemble.advance((entries + 1) * lag, thin=lag, label="autocorrelation").trace
    # A clock, which all chains share, is no part of the stationary chain.
    trace = trace[..., np.isfinite(trace).all((0, 1)) & (trace != trace[:1]).any((0, 1))]
    if not trace.size:
        return LowerBound(Estimate(0.0, 0.0, (0.0, 0.0)), True, lag, 0)
    correlations, reversible = _slowest(trace)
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


def _slowest(trace: np.ndarray) -> tuple[np.ndarray, bool]:
    basis = basis_for(trace[: len(trace) // 2])
    first, second = (_Half(basis, half) for half in np.split(trace, 2))
    reversible = first.asymmetry(second) < _IRREVERSIBLE
    shares = [
        a.measured_on(b, reversible=reversible) for a, b in ((first, second), (second, first))
    ]
    return np.concatenate(shares), reversible
