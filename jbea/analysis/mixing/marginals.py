"""Does each side of a user's coupling have the law of `step`, on the pairs that a run visits?

Beside each coupled step, each side takes a plain one. If the two have one law they are
exchangeable, so the sign of any difference between them has mean 0, whatever came before.
"""

from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.analysis.mixing.pairs import Lagged
from jbea.core.draws import Key
from jbea.core.precision import DType
from jbea.core.pytree import pytree
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.stopping import Clocked, until_stopped
from jbea.numerics.convergence import alarm_level
from jbea.results import Fault, PyTree, Status

_PAIRS = 8192  # which show a bias of a few percent of a step, from one step each
_WRONG = 5  # standard errors: a true coupling is refused once in a million calls
_COORDINATES = 8  # that are also compared one by one
_SAME = 1e-5  # of a step: two ways to compute one number differ by less
_ASPECTS = (
    "the length of its steps",
    "its pull toward the other chain",
    "its distance from the other chain",
    "its drift",
    "the spread of its steps",
    "the mean of its steps",
)
_OCCASIONS = (
    "at the first step",
    "when the chains are about to meet",
    "when the chains are near",
    "when the chains are far apart",
)


@pytree
class _Audited(Lagged):
    """After the pair comes the sum of the signs, by side, occasion and aspect."""

    def begin(self, position: PyTree, key: Array) -> PyTree:
        pair = super().begin(position, key)
        aspects = len(_ASPECTS) + 2 * min(self._vector(pair[0]).size, _COORDINATES)
        return *pair, jnp.zeros((2, len(_OCCASIONS), aspects))

    def _vector(self, state: PyTree) -> Array:
        rest = [jax.tree.leaves(state)[number] for number in self.stop_when.hidden]
        leaves = jax.tree.leaves((self.kernel.position(state), rest))
        return jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in leaves])

    def move(self, state: Clocked, key: Array) -> PyTree:
        keys = jax.random.split(key, 6)
        # Steps are mapped over their keys, so that each kind is compiled once.
        (pair, trial), signs = _unstacked(lax.map(partial(self.coupled, state), keys[4:])), []
        # A draw of its own says whether they may meet: asking `pair` would select its steps.
        meeting = self.stop_when(self.kernel, trial, state.steps)
        occasions = jnp.stack([state.steps == 0, meeting])
        for side in (0, 1):
            own, other = state.inner[side], state.inner[1 - side]
            plain = _unstacked(lax.map(partial(self.kernel.step, own), keys[2 * side :][:2]))
            vectors = map(self._vector, (own, other, pair[side], *plain))
            signs.append(_signs(occasions, *vectors))
        return *self.held(state, pair), state.inner[2] + jnp.stack(signs)


def _unstacked(two: PyTree) -> list[PyTree]:
    return [jax.tree.map(itemgetter(index), two) for index in (0, 1)]


def _signs(
    occasions: Array, x: Array, other: Array, coupled: Array, plain: Array, third: Array
) -> Array:
    slack = _SAME * (abs(coupled - x) + abs(plain - x)) + 8 * jnp.finfo(x.dtype).eps * abs(x)
    coupled = jnp.where(abs(coupled - plain) <= slack, plain, coupled)
    kept = np.linspace(0, x.size - 1, min(x.size, _COORDINATES)).astype(int)

    def aspects(y: Array) -> Array:
        step, spread = y - x, (y - third) ** 2
        sums = step**2, step * (other - x), (y - other) ** 2, step * (third - x), spread, step
        return jnp.concatenate([jnp.stack(sums).sum(1), step[kept], spread[kept]])

    a, b = aspects(coupled), aspects(plain)
    signs = (a > b + _SAME * abs(b)).astype(float) - (b > a + _SAME * abs(a))
    near = jnp.sum((x - other) ** 2) <= 4 * jnp.sum((third - x) ** 2)
    return jnp.stack([*occasions, near, ~near])[:, None] * signs


def marginal_fault(
    kernel: Lagged, starts: Starts, most: int, *, key: Key, dtype: DType
) -> Fault | None:
    """Follows pairs from `starts` until they meet, or for `most` steps."""

    audited = _Audited(kernel.kernel, kernel.stop_when)
    ensemble = Ensemble(audited, starts.repeated(_PAIRS), key=key, dtype=dtype, brief=True)
    sums = np.asarray(until_stopped(ensemble, 0, most, "testing the coupling").inner[2], float)
    found = np.abs(sums.sum(0)) / np.sqrt(np.sum(sums**2, 0) + 1)
    if found.max() <= alarm_level(_WRONG, found.size):
        return None
    side, occasion, aspect = np.unravel_index(found.argmax(), found.shape)
    what = _ASPECTS[aspect] if aspect < len(_ASPECTS) else "one coordinate of its steps"
    return Fault(
        Status.INVALID_COUPLING,
        f"The {('first', 'second')[side]} chain of the coupled_step of `{kernel.name}` does not "
        f"have the law of step: {what} differs by {found.max():.0f} standard errors "
        f"{_OCCASIONS[occasion]}. So the meeting times bound nothing. Each side alone must move "
        f"as step would from its own state. {kernel.kernel.coupling().advice}".strip(),
    )
