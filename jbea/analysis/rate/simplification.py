"""The problem that is simulated for a rate: the one given, or a simpler one with the same rate."""

import numpy as np

from jbea.analysis.rate.estimand import RateOf
from jbea.analysis.rate.local import localized
from jbea.analysis.rate.problem import Problem, as_problem
from jbea.analysis.rate.rescaled import rate_estimand
from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.constants import switch
from jbea.core.pytree import replace
from jbea.core.vectors import flat
from jbea.es.objectives import Noisy, sphere, untransformed
from jbea.es.reduction import PLANE, isotropic
from jbea.results import Function, InputError, PyTree

_PAYS = 8  # times the reduced dimension, from which the reduction is faster, in its float64


class _Unstated(float):
    """0, except that a local rate then searches for the minimum."""


UNSTATED = _Unstated()


def rate_of(
    strategy: object,
    f: Function = sphere,
    *,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = UNSTATED,
    dim: int | None = None,
    local: bool = False,
    reduce: bool | None = None,
) -> RateOf:
    """From the arguments of `convergence_rate`."""
    stated = not (optimum is None or optimum is UNSTATED)
    problem = as_problem(strategy, f, start, sigma, optimum if stated else 0.0, dim)
    if switch("local", local):
        problem = localized(problem, stated=stated)
    obstacle = _obstacle(problem)
    pays = not obstacle and problem.dim >= _PAYS * _reduced_dim(problem)
    if (reduced := pays if reduce is None else switch("reduce", reduce)) and obstacle:
        raise InputError(f"this problem cannot be reduced: {obstacle}")
    asked = problem.settings() | {"local": bool(local), "reduce": reduce, "reduced": reduced}
    return rate_estimand(replace(_reduced(problem) if reduced else problem, asked=asked))


def _reduced_dim(problem: Problem) -> int:
    return int(PLANE + problem.kernel.strategy.rows)


def _obstacle(problem: Problem) -> str:
    rule, f = as_strategy(problem.kernel.strategy), unwrapped(problem.kernel.objective.function)
    f = f.function if isinstance(f, Noisy) and f.noise is not None else f
    if not isotropic(rule.given()):
        return f"`{name_of(rule.given())}` is no built-in isotropic strategy"
    if untransformed(f) is not sphere or problem.centre.any():
        return "the function must be es.sphere, with its optimum at 0"
    if problem.dim <= _reduced_dim(problem):
        return f"the dimension must be above {_reduced_dim(problem)}, which it is reduced to"
    return ""


def _reduced(problem: Problem) -> Problem:
    start = np.hypot.reduce(np.append(flat(problem.start), 0)) * np.eye(1, _reduced_dim(problem))[0]
    kernel = replace(problem.kernel, reduced=True, optimum=np.zeros(()))
    return Problem(kernel, start, problem.candidates)
