"""Constants by name, and a kernel whose constants differ from chain to chain."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.engine.chain import health_of
from jbea.engine.constants import POSITIVE, REAL, Domain
from jbea.engine.kernel import position_of
from jbea.engine.pytree import Foreign, PyTree, as_pytree, name_of, pytree, static, unwrapped
from jbea.engine.starts import Starts

Path = tuple[str, ...]
SIZES = ("dim", "population", "parents")


class Constant(NamedTuple):
    path: Path
    value: Any
    domain: Domain


def _members(owner: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(owner):
        fields = (f.name for f in dataclasses.fields(owner) if not f.metadata.get("static"))
        return {name: getattr(owner, name) for name in fields}
    if hasattr(owner, "_asdict"):
        return owner._asdict()
    # The attributes of a plain object. A pytree of another kind, such as a model, holds data.
    plain = jax.tree_util.all_leaves([owner]) and not hasattr(owner, "__name__")
    return dict(getattr(owner, "__dict__", {})) if plain else {}


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.ndim <= 1 and jax.numpy.issubdtype(value.dtype, jax.numpy.floating)
    return isinstance(value, int | float) and not isinstance(value, bool)


def _walk(owner: Any, path: Path) -> Iterator[tuple[str, Constant]]:
    owner = unwrapped(owner)
    members = {n: v for n, v in _members(owner).items() if n not in SIZES and n[0] != "_"}
    for name, value in members.items():
        if _is_number(value):
            positive = not isinstance(value, jax.core.Tracer) and np.all(np.asarray(value) > 0)
            domain = getattr(owner, "domains", {}).get(name, POSITIVE if positive else REAL)
            yield name, Constant((*path, name), value, Domain(*domain))
    for name, value in members.items():
        if not _is_number(value) and len(path) < 6:
            yield from _walk(value, (*path, name))


def constants_of(kernel: Any) -> dict[str, Constant]:
    """The numbers and vectors in a kernel's fields, or in those of its strategy and objective.

    A constant that the owner's `domains` does not name keeps its sign if it is positive.
    """
    parts = ("strategy", "objective") if hasattr(kernel, "strategy") else ()
    walks = [_walk(getattr(kernel, part), (part,)) for part in parts] or [_walk(kernel, ())]
    found: dict[str, Constant] = {}
    for name, constant in (pair for walk in walks for pair in walk):
        found[".".join(constant.path) if name in found else name] = constant
    return found


def with_constants(owner: Any, paths: Sequence[Path], values: Sequence[Any]) -> Any:
    """A copy with these fields changed. Nothing is derived anew from them."""
    for path, value in zip(paths, values, strict=True):
        owner = _with(owner, path, value)
    return owner


def _with(owner: Any, path: Path, value: Any) -> Any:
    if isinstance(owner, Foreign):
        return as_pytree(_with(owner.wrapped, path, value))
    name, rest = path[0], path[1:]
    value = _with(getattr(owner, name), rest, value) if rest else value
    if hasattr(owner, "_replace"):
        return owner._replace(**{name: value})
    changed = copy.copy(owner)
    object.__setattr__(changed, name, value)
    return changed


class VariedState(NamedTuple):
    inner: Any
    values: tuple[Array, ...]

    @property
    def position(self) -> PyTree:
        return position_of(self.inner)

    @property
    def health(self) -> dict[str, Any]:
        return health_of(self.inner)


@pytree
class Varied:
    """Each chain carries its own constants, so that all values share one compilation."""

    kernel: Any
    watch: Any  # `state -> pytree`, or None for the kernel's own `observe`
    draw: Any
    paths: tuple[Path, ...] = static()

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    @property
    def batched(self) -> bool:
        return getattr(self.kernel, "batched", True)

    def init(self, start: tuple[PyTree, tuple[Array, ...]], key: Array) -> VariedState:
        (position, values), (drawing, key) = start, jax.random.split(key)
        position = position if self.draw is None else self.draw(drawing)
        state = with_constants(self.kernel, self.paths, values).init(position, key)
        return VariedState(state, values)

    def step(self, state: VariedState, key: Array) -> VariedState:
        return state._replace(inner=self._at(state).step(state.inner, key))

    def observe(self, state: VariedState) -> PyTree:
        return (self.watch or self._at(state).observe)(state.inner)

    def refusals(self, state: VariedState) -> dict[str, Array]:
        return getattr(self._at(state), "refusals", lambda state: {})(state.inner)

    def _at(self, state: VariedState) -> Any:
        return with_constants(self.kernel, self.paths, state.values)


class Grid(NamedTuple):
    """Points in the space of some constants: `columns[i][k]` is constant i at point k."""

    paths: tuple[Path, ...] = ()
    columns: tuple[np.ndarray, ...] = ()

    @property
    def size(self) -> int:
        return len(self.columns[0]) if self.columns else 1

    def take(self, points: Any) -> "Grid":
        return Grid(self.paths, tuple(column[points] for column in self.columns))

    def kernel_at(self, kernel: Any, point: int) -> Any:
        values = [c[point] if c.ndim > 1 else float(c[point]) for c in self.columns]
        return with_constants(kernel, self.paths, values)

    def spread(self, kernel: Any, starts: Starts, watch: Any = None) -> dict[str, Any]:
        """The arguments of an `Ensemble` with `starts.chains` chains at each point, in turn.

        The k-th chains of all points share their random numbers.
        """
        total = self.size * starts.chains
        points, streams = np.divmod(np.arange(total), starts.chains)
        if starts.points is None:
            at = jax.tree.map(lambda x: np.broadcast_to(x, (total, *np.shape(x))), starts.point)
        else:
            at = jax.tree.map(lambda x: x[streams], starts.points)
        values = tuple(column[points] for column in self.columns)
        return {
            "kernel": Varied(kernel, watch, starts.draw, self.paths),
            "starts": Starts(None, (at, values), None, total),
            "streams": streams,
        }
