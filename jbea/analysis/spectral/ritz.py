"""The geometric rate from below: the autocorrelation of the slowest function that can be found.

For a reversible kernel any function's is a lower bound. The function is fitted on half of the
chains (Rayleigh-Ritz) and measured on the others, so the fit cannot flatter it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.estimation.pilot import PILOT, Pilot
from jbea.analysis.mixing.decay import memory_of
from jbea.analysis.spectral.basis import basis_for, covariances
from jbea.core.draws import branch
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.engine.ensemble import Ensemble
from jbea.results import Estimate, PyTree, mean_of, score

_NUMBERS = 2**22  # in the trace, at most
_PAIRS = 2**19  # of successive states, which give the rate to about 0.001
_FEWEST = 32  # pairs from each chain, however dear they are
_COLUMNS = 256  # of a state that are looked at
_IRREVERSIBLE = 3.5  # standard errors: a reversible kernel is taken for none once in 4,000 runs


class Floor(NamedTuple):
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


def floor_of(pilot: Pilot) -> Floor:
    """The pilot's chains must have settled. They go on, so no new burn-in is needed."""
    lag, scouts = max(memory_of(pilot) // 4, 1), pilot.chains
    watch, key = _Whole(tuple(scouts.plan.hidden)), branch(pilot.seed, 21)
    ensemble = Ensemble(pilot.kernel, pilot.starts(PILOT), key=key, dtype="float64", observe=watch)
    ensemble.state = scouts.state
    room = min(_PAIRS, _NUMBERS // ensemble.plan.size) // PILOT
    entries = max(min(room, ensemble.budget.over(PILOT * lag)), _FEWEST)
    trace = ensemble.advance((entries + 1) * lag, thin=lag, label="autocorrelation").trace
    # A clock, which all chains share, is no part of the stationary chain.
    trace = trace[..., np.isfinite(trace).all((0, 1)) & (trace != trace[:1]).any((0, 1))]
    if not trace.size:
        return Floor(Estimate(0.0, 0.0, (0.0, 0.0)), True, lag, 0)
    fitting, measuring = np.split(trace, 2)
    correlations, reversible = _slowest(fitting, measuring)
    found = mean_of(correlations)
    value, low, high = np.clip([found.value, *found.interval], 0, 1) ** (1 / lag)
    stderr = (high - low) * found.stderr / max(np.ptp(found.interval), 1e-300)
    rate = Estimate(float(value), float(stderr), (float(low), float(high)))
    return Floor(rate, reversible, lag, PILOT * entries)


def _slowest(fitting: np.ndarray, measuring: np.ndarray) -> tuple[np.ndarray, bool]:
    """Each chain's share in the slowest eigenvalue's modulus, and whether it is reversible."""
    basis = basis_for(fitting)
    whitening, lagged = covariances(basis(fitting), basis.stiffness)
    features = basis(measuring)
    features -= features.mean((0, 1))

    def products(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By chain: at no lag, forward in time, and backward."""
        f, g = (_values(features, whitening @ vector) for vector in (right, left.conj()))
        same = g * f
        ends = (same[:, 1:] + same[:, :-1]) / 2
        return ends.mean(1), np.mean(g[:, :-1] * f[:, 1:], 1), np.mean(g[:, 1:] * f[:, :-1], 1)

    values, vectors = np.linalg.eigh(lagged + lagged.T)
    left = right = vectors[:, index := np.argmax(np.abs(values))]
    _, forward, backward = products((lagged - lagged.T) @ right, right)
    if not (reversible := score(forward - backward) < _IRREVERSIBLE):
        # The symmetric part may exceed the spectral radius, as it does for a Gibbs sweep.
        values, vectors = np.linalg.eig(lagged)
        right = vectors[:, index := np.argmax(np.abs(values))]
        left = np.linalg.pinv(vectors)[index].conj()
    same, forward, _ = products(left, right)
    ratio = forward.mean() / same.mean()
    shares = ratio + (forward - ratio * same) / same.mean()
    return np.real(shares * np.exp(-1j * np.angle(values[index]))), reversible


def _values(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows = features.reshape(-1, len(weights))
    values = rows @ weights.real + (1j * (rows @ weights.imag) if weights.imag.any() else 0)
    return np.asarray(values.reshape(features.shape[:2]))
