"""A strategy, an objective and a start: what the questions about a strategy have in common."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jbea.engine.machine import probe
from jbea.engine.pytree import PyTree, describe, name_of
from jbea.engine.starts import as_position
from jbea.engine.vectors import flat, shaped
from jbea.es._chains import Normalized, as_strategy, normalized
from jbea.es._strategy import dimension
from jbea.results.errors import InputError


@dataclass(frozen=True)
class Problem:
    kernel: Normalized
    start: PyTree  # a value of X, in full
    candidates: int  # ranked in each generation

    @property
    def dim(self) -> int:
        return flat(self.start).size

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

    def settings(self) -> dict[str, Any]:
        return {
            "strategy": describe(self.kernel.strategy),
            "function": describe(self.kernel.objective),
            "dim": self.dim,
            "start": describe(self.start),
            "sigma": self.kernel.sigma,
            "optimum": describe(self.kernel.optimum),
        }


def dim_of(strategy: Any, dim: Any, *points: PyTree) -> int:
    """The dimension, from the strategy, the argument or a point that is more than one number."""
    own = getattr(strategy, "dim", None)
    if dim is not None and own is not None and dimension(dim) != own:
        raise InputError(f"dim is {dim}, but the strategy has dim {own}")
    sizes = [flat(p).size for p in points if p is not None and getattr(p, "shape", None) != ()]
    known = [size for size in (own, dim, *sizes) if size is not None]
    if not known:
        raise InputError(f"`{name_of(strategy)}` has no attribute dim: pass dim= or start=")
    return dimension(known[0])


def pose(
    strategy: Any, f: Any, start: Any = None, sigma: Any = 1.0, optimum: Any = 0.0, dim: Any = None
) -> Problem:
    """Checks the arguments. The default start is the optimum plus 1 in each coordinate."""
    kernel = normalized(as_strategy(strategy), f, optimum, sigma=sigma)
    start = None if start is None else as_position(start)
    dim = dim_of(kernel.strategy, dim, start, kernel.optimum)
    for name, point in (("start", start), ("optimum", kernel.optimum)):
        if point is not None and getattr(point, "shape", None) != () and flat(point).size != dim:
            raise InputError(f"{name} has {flat(point).size} numbers, but the dimension is {dim}")
    whole = [
        p for p in (start, kernel.optimum) if getattr(p, "shape", None) != () and p is not None
    ]
    vector = flat(kernel.optimum) + kernel.radius if start is None else flat(start)
    start = shaped(np.broadcast_to(vector, dim), whole[0] if whole else np.zeros(dim))
    candidates, refusals = _first_look(kernel, start)
    for complaint, applies in refusals.items():
        if applies:
            raise InputError(complaint)
    return Problem(kernel, start, int(candidates))


@probe
def _first_look(kernel: Normalized, start: PyTree) -> Any:
    state = kernel.init(start, jax.random.key(0))
    return kernel.candidates(start), kernel.refusals(state)
