"""The quadratic that stands in for a function near its minimum, with that minimum moved to 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.rate.landscape import Landscape, Taylor
from jbea.analysis.rate.minimum import minimum_of, shown
from jbea.analysis.rate.problem import Problem, as_problem
from jbea.core import limits
from jbea.core.adapters.functions import noise_of
from jbea.core.adapters.naming import describe, name_of
from jbea.core.adapters.probing import Route
from jbea.core.pytree import pytree
from jbea.core.vectors import flat, shaped
from jbea.engine.varying import Grid
from jbea.es.chains import as_objective
from jbea.es.objectives import untransformed
from jbea.results import Fault, Function, InputError, PyTree, count

_FACTOR = ("objective", "function", "factor")


@pytree
class Quadratic:
    """The function |factor x|^2. It keeps the original `function`, whose constants have names."""

    factor: PyTree
    function: Function

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __call__(self, position: PyTree) -> Array:
        return jnp.sum((self.factor @ ravel_pytree(position)[0]) ** 2)


@dataclass(frozen=True, kw_only=True)
class LocalProblem(Problem):
    origin: PyTree  # where the search for the minimum starts
    stated: bool  # whether the user gave that point as the optimum
    minimum: np.ndarray

    @property
    def shifted(self) -> bool:
        return bool(np.round(self.minimum, 12).any())

    def follows(self, paths: Sequence[Route]) -> bool:
        """A constant of the objective moves the minimum and its Hessian."""
        return any(path[0] == "objective" for path in paths)

    def completed(self, grid: Grid) -> tuple[Grid, list[Fault | None]]:
        if self.fault or not self.follows(grid.paths):
            return super().completed(grid)
        found = [
            _search(grid.kernel_at(self.kernel, p).objective.function, self.origin, self.stated)
            for p in range(grid.size)
        ]
        factors = np.array([_factor(each, self.dim) for each in found])
        faults = [each if isinstance(each, Fault) else None for each in found]
        return Grid((*grid.paths, _FACTOR), (*grid.columns, factors)), faults


def _search(f: Function, origin: PyTree, stated: bool) -> Taylor | Fault:
    f = untransformed(f.function if isinstance(f, Quadratic) else f)
    return minimum_of(Landscape(as_objective(f), origin), flat(origin), stated=stated)


def _factor(found: Taylor | Fault, dim: int) -> np.ndarray:
    factor = np.eye(dim) if isinstance(found, Fault) else found.hessian_root()
    return np.asarray(factor / np.abs(factor).max())


def localized(problem: Problem, *, stated: bool) -> LocalProblem:
    """Returns the problem with its objective replaced by the quadratic at its minimum.

    With `stated`, the problem's optimum must be that minimum. Otherwise it is searched for.
    """
    kernel = problem.kernel
    dim = count("dim, for a local rate,", problem.dim, most=limits.LOCAL_DIMENSION)
    if noise_of(kernel.objective):
        raise InputError(
            "a noisy function has no local rate, as noise hides its minimum: use runtime"
        )
    origin = shaped(problem.centre if stated else flat(problem.start), problem.start)
    found = _search(f := kernel.objective.function, origin, stated)
    start = shaped(np.ones(dim), problem.start)
    model = as_problem(
        kernel.strategy, Quadratic(_factor(found, dim), f), start, float(kernel.sigma)
    )
    settings, remark, minimum = problem.settings(), "", np.zeros(dim)
    if isinstance(found, Taylor):
        minimum, condition = found.point, np.linalg.cond(found.hessian)
        settings["minimum"] = describe(shaped(minimum, problem.start))
        remark = (
            f"This is the local rate, of runs that end at the minimum {shown(minimum)}, where the "
            f"Hessian has condition {condition:.3g}."
        )
    return LocalProblem(
        model.kernel,
        model.start,
        model.candidates,
        settings if stated else settings | {"optimum": None},
        found if isinstance(found, Fault) else None,
        remark,
        origin=origin,
        stated=stated,
        minimum=minimum,
    )
