"""Choices that a resumed call must repeat, such as default chains, which follow the backend."""

import numpy as np

from jbea.core.precision import DType
from jbea.engine.backend import Backend, local_backend
from jbea.engine.checkpoint import journal

_MOST = 2**20  # chains, past which the host's work on their statistics takes longer than they do
_NUMBERS = 2**27  # in the states of all chains, which the host holds too; one may be a matrix


def chosen(what: str, now: int, *, released: int) -> int:
    """A checkpoint keeps the value that it began with. One that does not tell it had `released`."""
    value = np.array(released if journal.upcoming() else now)
    return int(journal.noted(what, lambda: {"value": value})["value"])


def scale_of(backend: Backend) -> int:
    return chosen("a scale", backend.scale, released=1)


def filled(chains: int, dtype: DType, *, dim: int = 1, points: int = 1) -> int:
    """In place of a laptop's `chains` at each of some `points`, in a dimension."""
    room = min(_MOST, _NUMBERS // dim**2) // (points * chains)
    return chains * max(min(scale_of(local_backend(dtype)), room), 1)
