"""Do pairs become exactly equal, where no type says so?

On a finite set a common key often makes them so, as in the Gibbs sampler of an Ising model. But
floats that only contract also end up equal, by rounding, and that bounds no total variation. Such a
pair gives itself away: just before it is equal, it is very nearly so.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.mixing.meetings import Pairing
from jbea.analysis.mixing.pairs import ROUNDINGS, Lagged, Met, vectors_of
from jbea.analysis.target import PILOT, Target
from jbea.core.pytree import is_float, pytree
from jbea.core.streams import Stream, stream
from jbea.engine.ensemble import Ensemble
from jbea.engine.questions import checked
from jbea.engine.stopping import Clocked, until_stopped
from jbea.results import Arrays, PyTree

_PAIRS = 256
_NEARLY = 1e-9  # of a coordinate's spread: a gap that chance all but never gives
_LAST_BITS = 4  # roundings, which are such a gap however far from 0
_WIDEST_GAP = 1e-2  # relative, that counts as nearly equal in a part of the state that is float32
# A true coupling may contract pairs while it waits for a rare step that joins them.
_NEARLY_ALL = 0.95


@pytree
class _Watched(Lagged):
    """After the pair comes whether it has been nearly equal in some number. It then stops."""

    spread: np.ndarray

    def begin(self, position: PyTree, key: Array) -> PyTree:
        return *super().begin(position, key), jnp.zeros((), bool)

    def move(self, state: Clocked, key: Array) -> PyTree:
        pair = self.coupled(state, key)
        x, y = vectors_of(self.kernel, pair)
        slack = _NEARLY * self.spread + _LAST_BITS * jnp.finfo(x.dtype).eps * abs(x)
        first, second = map(jax.tree.leaves, pair)
        rest = [_nearly_equal(first[n], second[n]) for n in self.stop_when.hidden]
        nearly = jnp.array([jnp.any((x != y) & (abs(x - y) <= slack)), *rest]).any()
        return *pair, state.inner[2] | nearly

    def step(self, state: Clocked, key: Array) -> Clocked:
        new = super().step(state, key)
        return new._replace(stopped=new.stopped | new.inner[2])


def _nearly_equal(a: Array, b: Array) -> Array:
    """For a part beside the position, which may be a cached sum that rounding has left unequal."""
    if not is_float(a):
        return jnp.zeros((), bool)
    limits, gap, size = jnp.finfo(a.dtype), abs(a - b), jnp.maximum(abs(a), abs(b))
    grain = ROUNDINGS * float(limits.eps)
    near = (gap > grain * size) & (gap < min(ROUNDINGS * grain, _WIDEST_GAP) * size)
    vanishing = (gap > 0) & (gap < float(limits.tiny) ** 0.5)
    return jnp.any((near & (gap != jnp.round(gap))) | vanishing)


def takes_few_values(target: Target) -> bool:
    """Whether every coordinate is a whole number, or has values that recur among the chains."""
    cloud = target.pilot().cloud
    recurring = np.array([len(np.unique(x)) < PILOT / 2 for x in cloud.T])
    return bool(((cloud == np.round(cloud)).all(0) | recurring).all())


def meet_by_a_common_key(pairing: Pairing, most: int | None) -> bool:
    """Whether the chain is on a discrete set, and pairs that share a key all become equal there."""
    if not takes_few_values(pairing.target):
        return False
    found = _trial(pairing, most)
    return bool(found["stopped"].all() and not found["nearly"].any())


def equal_only_by_rounding(pairing: Pairing, most: int | None) -> bool:
    """Whether the pairs of a user's coupling contract, and never jump together."""
    if not any(map(is_float, jax.tree.leaves(pairing.target.chains.plan.state))):
        return False
    return bool(_trial(pairing, most)["nearly"].mean() > _NEARLY_ALL)


def _trial(pairing: Pairing, most: int | None) -> Arrays:
    target = pairing.target
    x, y = pairing.own_and_far(_PAIRS)

    def run() -> Arrays:
        met = Met(np.array(0, np.int32), tuple(pairing.hidden))
        kernel = _Watched(pairing.kernel, met, target.pilot().spread)
        key = stream(target.seed, Stream.EQUALITY)
        ensemble = Ensemble(kernel, pairing.starts(x, y), key=key, dtype="float64", brief=True)
        steps = most or pairing.patience(ensemble.budget, 2 * PILOT, contracting=True)
        pairs = until_stopped(ensemble, 0, steps, "coupling")
        return {"stopped": np.asarray(pairs.stopped), "nearly": np.asarray(pairs.inner[2])}

    return checked("pairs that may become equal", run)
