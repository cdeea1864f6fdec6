"""Names for the two kinds of data that have no fixed type: users' pytrees, and JSON."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

PyTree = Any
Json = Any
Document = dict[str, Json]
Function = Callable[..., PyTree]  # of pytrees, such as a user's
Arrays = dict[str, np.ndarray]


@runtime_checkable
class AnyArray(Protocol):
    """Of NumPy, JAX or another library."""

    def __array__(self) -> np.ndarray: ...


@runtime_checkable
class Named(Protocol):
    """A NamedTuple."""

    def _asdict(self) -> dict[str, PyTree]: ...

    def _replace(self, **changes: PyTree) -> PyTree: ...
