"""The commands that run one strategy on one function."""

from typing import Annotated

from typer import Argument

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.core import limits
from jbea.results import InputError, PyTree, Result, count


@answering
def rate(
    algorithm: o.Strategy,
    flags: o.Problem,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    precision: o.Precision = None,
) -> Result:
    """Measure the convergence rate of an evolution strategy."""
    from jbea.cli.parsing import problems

    problem = problems.strategy(algorithm, flags).simplified(simplifying)
    given = problem.keywords() | vars(measuring)
    return jbea.convergence_rate(problem.algorithm, precision=precision, **given)


@answering
def runtime(
    algorithm: o.Strategy,
    flags: o.Objective,
    run: o.Run,
    targets: o.Targets = None,
    budget: o.Budget = None,
    noise_free: o.NoiseFree = None,
    restarts: o.Restarts = None,
    host: o.Host = False,
    chains: o.Chains = None,
    dtype: o.Dtype = None,
) -> Result:
    """Count the evaluations that a strategy needs to reach values of any function."""
    from jbea.cli.parsing import problems

    problem = problems.strategy(algorithm, flags)
    given = problem.keywords() | problems.racing(targets, budget, noise_free) | vars(run)
    given |= {"restarts": restarts, "host": host or None}
    return jbea.runtime(problem.algorithm, chains=chains, dtype=dtype, **given)


@answering
def minimize(
    function: Annotated[
        str, Argument(metavar="FUNCTION", help="FILE.py:NAME, or a built-in such as rosenbrock.")
    ],
    start: Annotated[str, o.flag("start", "X", "The first point: 1,2,3, or one number and --dim.")],
    run: o.Run,
    strategy: Annotated[
        str | None, o.flag("strategy", "ALGORITHM", "As in rate; by default cma, with active=true.")
    ] = None,
    dim: Annotated[int | None, o.flag("dim", "N", "By default that of --start.")] = None,
    constants: o.Set = None,
    sigma: Annotated[
        str | None, o.flag("sigma", "S", "The first step size: one, or one for each coordinate.")
    ] = None,
    bounds: Annotated[
        list[str] | None,
        o.flag("bounds", "LOW:HIGH", "Once for all coordinates, or once for each; 0: has no top."),
    ] = None,
    budget: Annotated[float | None, o.flag("budget", "N", "The most evaluations.")] = None,
    goal: Annotated[float | None, o.flag("goal", "VALUE", "A value that is good enough.")] = None,
    chains: Annotated[int | None, o.flag("chains", "N", "Runs side by side.")] = None,
    restarts: Annotated[int | None, o.flag("restarts", "N", "Further rounds of runs.")] = None,
    host: o.Host = False,
) -> Result:
    """Minimize a function without derivatives."""
    import numpy as np

    from jbea.cli.parsing import catalogue, values

    point = np.atleast_1d(values.point(start, "--start"))
    size = len(point) if dim is None else count("dim", dim, most=limits.DIMENSION)
    if len(point) not in (1, size):
        raise InputError(f"start has {len(point)} numbers, but the dimension is {size}")
    settings = ({} if strategy else {"active": True}) | values.constants(constants)
    found = catalogue.find(strategy or "cma", "algorithm", catalogue.STRATEGIES)
    return jbea.minimize(
        catalogue.function(function, "function", catalogue.OBJECTIVES),
        np.broadcast_to(point, size),
        strategy=catalogue.configured(found, strategy or "cma", size, settings),
        sigma=values.point(sigma, "--sigma"),
        bounds=_bounds(bounds, size),
        budget=None if budget is None else count("budget", budget, most=2**62),
        goal=goal,
        chains=chains,
        restarts=restarts,
        host=host or None,
        **vars(run),
    )


def _bounds(texts: list[str] | None, size: int) -> PyTree:
    from jbea.cli.parsing.values import number

    if not texts:
        return None
    pairs = [part.split(":") for text in texts for part in text.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len(pairs) not in (1, size):
        raise InputError(f"--bounds takes LOW:HIGH, once or for each of the {size} coordinates")
    ends = [[number(end, "a bound") if end.strip() else None for end in pair] for pair in pairs]
    return tuple(map(list, zip(*ends, strict=True)))
