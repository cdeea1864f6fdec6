"""A strategy, an objective and a start: what the questions about a strategy have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import numpy as np

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.naming import describe, name_of
from jbea.core.adapters.probing import Route
from jbea.core.constants import is_structured
from jbea.core.kernel import Transition
from jbea.core.strategy import Evolution
from jbea.core.vectors import as_position, flat, is_single, shaped, spread_over
from jbea.engine.batching.once import probe
from jbea.engine.varying import Grid
from jbea.es.chains import Chain
from jbea.es.normalization import normalized_for
from jbea.es.normalized_chain import Normalized
from jbea.es.recombining import dimension
from jbea.es.rescaled_chain import Rescaled
from jbea.results import Document, Fault, Function, InputError, PyTree

NOT_NORMALIZED = (
    "`{}` is no normalized chain, and only that can be stationary: use es.normalized(strategy, f)"
)
_COMPARED = 4  # generations, in which a path or a covariance comes to act


@dataclass(frozen=True)
class Problem:
    kernel: Normalized
    start: PyTree  # a value of X, in full
    candidates: int  # ranked in each generation
    asked: Document = field(default_factory=dict)  # its settings, if it stands in for another
    fault: Fault | None = None  # why it cannot
    remark: str = ""

    @property
    def dim(self) -> int:
        return flat(self.start).size

    @property
    def size(self) -> int:
        """The dimension that was asked for. That of a reduced chain is smaller."""
        return as_strategy(self.kernel.strategy).dim or self.dim

    @property
    def dtype(self) -> str | None:
        """float64 for a reduced chain's steps of size 1 / n, and for the lags of a rescaled one."""
        return "float64" if self.kernel.reduced or isinstance(self.kernel, Rescaled) else None

    @property
    def shifted(self) -> bool:
        """Whether the strategy must be translation-invariant."""
        return bool(self.centre.any())

    @property
    def centre(self) -> np.ndarray:
        return np.broadcast_to(flat(self.kernel.optimum), self.dim)

    @property
    def log_distance(self) -> float:
        """ln|Z| at the start."""
        size = np.hypot.reduce(np.append(flat(self.start) - self.centre, 1e-300))
        return float(np.log(size) - np.log(self.kernel.sigma))

    @property
    def evaluations(self) -> int:
        """Of the objective in each generation. A real run remembers the value of its parent."""
        return self.candidates - self.kernel.remembers

    def settings(self) -> Document:
        return {
            "strategy": describe(self.kernel.strategy),
            "function": describe(self.kernel.objective),
            "dim": self.dim,
            "start": describe(self.start),
            "sigma": self.kernel.sigma,
            "optimum": describe(self.kernel.optimum),
        } | self.asked

    def follows(self, paths: Sequence[Route]) -> bool:
        """Whether `completed` derives further constants from these."""
        return False

    def completed(self, grid: Grid) -> tuple[Grid, list[Fault | None]]:
        return grid, [None] * grid.size


def dim_of(strategy: Evolution, dim: int | None, *points: PyTree) -> int:
    """The dimension, from the strategy, the argument or a point that is more than one number."""
    own = strategy.dim
    if dim is not None and own is not None and dimension(dim) != own:
        raise InputError(f"dim is {dim}, but the strategy has dim {own}")
    sizes = [flat(p).size for p in points if p is not None and not is_single(p)]
    known = [size for size in (own, dim, *sizes) if size is not None]
    if not known:
        raise InputError(f"`{name_of(strategy.given())}` has no attribute dim: pass dim= or start=")
    return dimension(known[0])


def as_problem(
    strategy: PyTree,
    f: Function,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = 0.0,
    dim: int | None = None,
) -> Problem:
    """Checks the arguments. The default start is the optimum plus 1 in each coordinate."""
    start, optimum = None if start is None else as_position(start), as_position(optimum, "optimum")
    if is_structured(start) and is_structured(optimum):
        optimum = spread_over("optimum", optimum, start)
    dim = dim_of(as_strategy(strategy), dim, start, optimum)
    for name, point in (("start", start), ("optimum", optimum)):
        if point is not None and not is_single(point) and flat(point).size != dim:
            raise InputError(f"{name} has {flat(point).size} numbers, but the dimension is {dim}")
    like = next((p for p in (start, optimum) if not is_single(p) and p is not None), np.zeros(dim))
    kernel = normalized_for(strategy, f, optimum, sigma, jax.tree.map(np.float64, like))
    vector = flat(kernel.optimum) + kernel.radius if start is None else flat(start)
    start = shaped(np.broadcast_to(vector, dim), like)
    candidates, refusals = _first_look(kernel, start)
    for complaint, applies in refusals.items():
        if applies:
            raise InputError(complaint)
    return Problem(kernel, start, int(candidates))


@probe
def _first_look(kernel: Normalized, start: PyTree) -> PyTree:
    state = kernel.init(start, jax.random.key(0))
    return kernel.candidates(start), kernel.refusals(state)


def problem_of(kernel: Transition, start: PyTree) -> Problem | None:
    """The problem whose normalized chain a kernel is. A user's own must be seen to step as it."""
    if not (parts := kernel.strategy_parts()):
        return None
    if parts.optimum is None or parts.sigma is None:
        if isinstance(kernel, Chain):
            raise InputError(NOT_NORMALIZED.format(name_of(kernel)))
        return None
    arguments = parts.strategy.given(), parts.objective, start, parts.sigma, parts.optimum
    if isinstance(kernel, Normalized):
        return as_problem(*arguments)
    try:
        problem = as_problem(*arguments)
        own, ours = (flat(_path(each, problem.start)) for each in (kernel, problem.kernel))
    except InputError:  # the members mean something else
        return None
    return problem if own.shape == ours.shape and np.allclose(own, ours) else None


def evolves(kernel: Transition, start: PyTree) -> bool:
    """Whether a kernel is the chain of a strategy."""
    return isinstance(kernel, Chain) or problem_of(kernel, start) is not None


@probe
def _path(kernel: Transition, start: PyTree) -> PyTree:
    state = kernel.init(start, jax.random.key(0))
    for key in jax.random.split(jax.random.key(1), _COMPARED):
        state = kernel.step(state, key)
    return kernel.position(state)
