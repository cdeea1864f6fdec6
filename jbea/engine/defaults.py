"""Default numbers of chains. They are stated for a laptop, and grow to fill an accelerator."""

import numpy as np

from jbea.core.precision import DType
from jbea.engine.backends.backend import Backend, local_backend
from jbea.engine.checkpoint import journal

_MOST = 2**20  # chains, past which the host's work on their statistics takes longer than they do
_NUMBERS = 2**25  # in the positions of all chains, which the host holds too


def scale_of(backend: Backend) -> int:
    """A checkpoint keeps the one that it began with. If it holds none, that was a laptop's."""
    if backend.scale == 1:
        return 1
    now = 1 if journal.upcoming() else backend.scale
    return int(journal.noted("a scale", lambda: {"scale": np.array(now)})["scale"])


def filled(chains: int, dtype: DType, *, size: int = 1, points: int = 1) -> int:
    """In place of a laptop's `chains` at each of some `points`, whose positions have `size`."""
    room = min(_MOST, _NUMBERS // size) // (points * chains)
    return chains * max(min(scale_of(local_backend(dtype)), room), 1)
