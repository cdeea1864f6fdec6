"""Do all members of the islands lie in one subspace? Then the directions outside it are lost."""

import jax
import numpy as np

from jbea.analysis.exponents.rescaled import Scaling
from jbea.core.precision import working_in
from jbea.engine.ensemble import Ensemble
from jbea.results import Arrays, PyTree

_KEPT = 16  # members of each island that are looked at
_THIN = 0.03  # the members' extent in a direction, relative to the widest, that counts as none
_LATER = (1, 6, 25)  # steps between further looks, in which a quick or a slow rotation shows
_COLUMNS = 32  # that a basis is padded to a multiple of, so that few programs are compiled


def directions_of(ensemble: Ensemble, scaling: Scaling, points: int) -> np.ndarray:
    """Unit vectors with the axes (point, member, entry), from all islands of each point.

    Members that are close together may be turning together, so they are then looked at again.
    """
    found = _present(ensemble, scaling, points)
    if any(confining_subspace(own, None) is not None for own in found):
        for steps in _LATER:
            ensemble.advance(steps, thin=1, label="resampling")  # in the same program
            found = np.hstack([found, _present(ensemble, scaling, points)])
    return found


def _present(ensemble: Ensemble, scaling: Scaling, points: int) -> np.ndarray:
    def summary(states: PyTree) -> Arrays:
        some = jax.tree.map(lambda x: x[:, :: x.shape[1] // _KEPT], states.inner.members)
        with working_in(ensemble.dtype):
            return {"vectors": np.asarray(jax.vmap(jax.vmap(scaling.vector))(some))}

    vectors = ensemble.glimpse(np.arange(ensemble.chains), summary)["vectors"]
    return vectors.reshape(points, -1, vectors.shape[-1]).astype(float)


def confining_subspace(directions: np.ndarray, removed: np.ndarray | None) -> np.ndarray | None:
    """The columns of `removed`, and a basis for these directions, unless that is everything.

    Directions that are about as many as the dimensions that they span show no confinement.
    """
    members, dim = directions.shape
    _, extents, axes = np.linalg.svd(directions, full_matrices=False)
    spanned = axes[extents > _THIN * extents[0]]
    earlier = np.zeros((dim, 0)) if removed is None else removed[:, removed.any(0)]
    rank = earlier.shape[1] + len(spanned)
    if rank >= dim or len(spanned) > members / 4:
        return None
    basis = np.linalg.qr(np.hstack([earlier, spanned.T]))[0]
    return np.pad(basis, ((0, 0), (0, min(-rank % _COLUMNS, dim - rank))))
