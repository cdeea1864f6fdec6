"""How a run's candidates respond when one leaf of its state is scaled or shifted a little.

The responses are the columns of a matrix. A combination of them that is 0 is a redundancy of the
state, and one that equals the candidates themselves scales the whole run. Both are only proposals,
which runs at other scales must then bear out.
"""

import contextlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.pytree import pytree, static
from jbea.engine.batching.once import probe
from jbea.es.scaling.action import Leaves, Points, Redundancy, Scaling
from jbea.es.scaling.twins import GENERATIONS, RUNS, Subject, View
from jbea.results import InputError, PyTree

_DEPENDENT = 1e-5  # the share of a column that the others may leave unexplained
_DIGITS = 3  # to which a coefficient is known
_POWER, _SHIFT = 0, 1


class Responses(NamedTuple):
    """`columns` are independent, and each of the `dependent` ones is a combination of them.

    Both go by (leaf, whether it is shifted and not scaled).
    """

    candidates: np.ndarray
    columns: dict[tuple[int, int], np.ndarray]
    dependent: dict[tuple[int, int], np.ndarray]

    def combination(self, target: np.ndarray) -> dict[tuple[int, int], float] | None:
        """Returns the coefficients with which the columns give `target`, if any do."""
        if not self.columns:
            return None
        matrix = np.column_stack(list(self.columns.values()))
        sizes = np.linalg.norm(matrix, axis=0)
        solved = np.linalg.lstsq(matrix / sizes, target, rcond=None)[0] / sizes
        if np.linalg.norm(matrix @ solved - target) > _DEPENDENT * np.linalg.norm(target):
            return None
        return dict(zip(self.columns, solved.round(_DIGITS).tolist(), strict=True))

    def scaling(self) -> Scaling | None:
        """Returns a scaling of the state that scales the candidates."""
        found = self.combination(self.candidates)
        return None if found is None else _as_scaling(found)

    def points(self, shapes: list[tuple[int, ...]], dim: int) -> Points | None:
        """Returns the leaves that move the candidates with them, if each has a point in a row."""
        found = _as_scaling(self.combination(np.ones_like(self.candidates)) or {})
        leaves = [n for n in found.shifts if found.at(n) == (0, 1) and shapes[n][-1:] == (dim,)]
        if not leaves or len(leaves) < len(found.shifts):
            return None
        return Points({leaf: np.broadcast_to(np.arange(dim), shapes[leaf]) for leaf in leaves})

    def redundancies(self) -> list[Redundancy]:
        found = []
        for (leaf, kind), column in self.dependent.items():
            scaling = _as_scaling((self.combination(-column) or {}) | {(leaf, kind): 1.0})
            if len(scaling.powers) > 1:
                found.append(Redundancy(scaling, leaf))
        return found


def _as_scaling(coefficients: dict[tuple[int, int], float]) -> Scaling:
    return Scaling.of(
        {
            leaf: (coefficients.get((leaf, _POWER), 0.0), coefficients.get((leaf, _SHIFT), 0.0))
            for leaf, _ in coefficients
        }
    )


def responses(subject: Subject, states: Leaves, leaves: list[int], lengths: Scaling) -> Responses:
    """Returns the responses to these leaves. There are none if a run has no derivative.

    Of leaves that stand in for each other, the last is the dependent one. So they are taken in an
    order that makes it a large one that is no length, such as a covariance in units of sigma.
    """
    candidates, slopes = np.zeros(0), np.zeros((2, 0, 0))
    with contextlib.suppress(InputError):  # a strategy that calls the host cannot be differentiated
        candidates, slopes = _slopes(_Nudged(subject, tuple(leaves)), states)
    found = Responses(candidates, {}, {})
    order = sorted(
        np.ndindex(slopes.shape[:2]),
        key=lambda at: (
            at[0] != np.any(lengths.at(leaves[at[1]])[_SHIFT]),
            leaves[at[1]] not in lengths.powers,
            states[leaves[at[1]]].size,
        ),
    )
    for kind, index in order:
        if np.isfinite(column := slopes[kind, index]).all() and column.any():
            group = found.columns if found.combination(column) is None else found.dependent
            group[leaves[index], kind] = column
    return found


@pytree
class _Nudged:
    subject: Subject
    leaves: tuple[int, ...] = static()

    def candidates(self, nudges: Array, state: Leaves, keys: Array) -> Array:
        state = list(state)
        for leaf, (power, shift) in zip(self.leaves, nudges.T, strict=True):
            x = state[leaf]
            state[leaf] = x + jnp.where(jnp.isfinite(x), x, 0) * power + shift
        own = self.subject.state(state)
        return lax.scan(lambda own, key: self.subject.generation(own, key, View()), own, keys)[1]


@probe
def _slopes(nudged: _Nudged, states: Leaves) -> PyTree:
    keys = jax.random.split(jax.random.key(0), (RUNS, GENERATIONS))

    def candidates(nudges: Array) -> tuple[Array, Array]:
        found = jax.vmap(nudged.candidates, (None, 0, 0))(nudges, states, keys).ravel()
        return found, found

    slopes, found = jax.jacfwd(candidates, has_aux=True)(jnp.zeros((2, len(nudged.leaves))))
    return found, jnp.moveaxis(slopes, 0, -1)
