"""The commands that vary an algorithm or its constants."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument

import jbea
from jbea.cli.output import Answer, answering
from jbea.cli.parsing import options as o
from jbea.results import InputError, Result

_OVER = (
    "LOW:HIGH:COUNT, LOW:HIGH:COUNT:log or A,B,C, for a constant, dim or population. May be "
    "repeated, for a grid."
)
_ALGORITHMS = (
    "Two or more, as in sweep. Each may have constants of its own, as in mala:step_size=0.5 or "
    "FILE.py:NAME:a=1,b=2; --set applies to all."
)


@answering
def gradient(
    algorithm: o.Algorithm,
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    wrt: o.Wrt = None,
    precision: o.Precision = None,
) -> Result:
    """Measure the derivative of a rate, or of a sampler's mean, in the algorithm's constants."""
    from jbea.cli.parsing import problems

    problem = problems.studied(algorithm, study, simplifying, measuring.key)
    measure: Callable[..., Result] = jbea.expectation_gradient
    if isinstance(problem, problems.StrategyProblem):
        measure = jbea.rate_gradient
    given = problem.keywords() | vars(measuring)
    return measure(
        problem.algorithm, wrt=wrt and wrt.replace("-", "_"), precision=precision, **given
    )


@answering
def sweep(
    algorithm: o.Algorithm,
    over: Annotated[list[str], o.flag("over", "NAME=VALUES", _OVER)],
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    precision: o.Precision = None,
    per: o.Per = "generation",
    csv: Annotated[Path | None, o.flag("csv", "FILE", "Save the table.")] = None,
) -> Answer:
    """Measure a rate, or a sampler's mean, over a grid of constants and sizes."""
    from jbea.cli.parsing import problems, values
    from jbea.core.constants import SIZES

    texts = {n.replace("-", "_"): text for n, text in values.pairs(over, "--over").items()}
    grid = {name: values.spaced(text, name, name in SIZES) for name, text in texts.items()}

    def sized(dim: int | None = study.dim, **sizes: int) -> problems.Problem:
        """Made anew for each size, so that --set holds and all other defaults follow."""
        settings = [*(study.constants or ()), *(f"{name}={size}" for name, size in sizes.items())]
        flags = dataclasses.replace(study, dim=dim, constants=settings)
        return problems.studied(algorithm, flags, simplifying, measuring.key)

    problem = sized(**{name: grid[name][0] for name in grid if name in SIZES})
    if "dim" in grid and isinstance(problem, problems.SamplerProblem):
        # One number serves as the start in every dimension.
        start = study.start or ("1" if problem.observable == "lyapunov_exponent" else "0")
        problem = dataclasses.replace(problem, start=values.point(start, "--start"))
    given = problem.keywords() | vars(measuring)
    result = jbea.sweep(
        lambda **sizes: sized(**sizes).algorithm, over=grid, per=per, precision=precision, **given
    )
    return Answer(result, [(csv, result.to_csv)] if csv else [])


@answering
def tune(
    algorithm: o.Algorithm,
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    wrt: o.Wrt = None,
    iterations: Annotated[int, o.flag("iterations", "N", "Steps of the ascent.")] = 48,
) -> Result:
    """Find the constants that maximize a rate or a mean, or minimize an exponent or a time."""
    from jbea.cli.parsing import problems

    problem, wrt = (
        problems.studied(algorithm, study, simplifying, measuring.key),
        wrt and wrt.replace("-", "_"),
    )
    given = problem.keywords() | vars(measuring)
    return jbea.tune(problem.algorithm, wrt=wrt, iterations=iterations, **given)


@answering
def compare(
    names: Annotated[list[str], Argument(metavar="ALGORITHM...", help=_ALGORITHMS)],
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    precision: o.Precision = None,
    per: o.Per = "generation",
    targets: o.Targets = None,
    budget: o.Budget = None,
    noise_free: o.NoiseFree = None,
) -> Result:
    """Rank several strategies, or several samplers, on one problem; with --targets, by runtime."""
    from jbea.cli.parsing import catalogue, problems

    stated: dict[str, problems.Problem] = {}
    for text in names:
        if text in stated:
            raise InputError(f"{text} is named twice")
        name, _, own = text.partition(":")
        if found := catalogue.reference(text):
            name, own = f"{found.file}:{found.name}", found.parameters
        constants = [*(study.constants or ()), *(own.split(",") if own else ())]
        flags = dataclasses.replace(study, constants=constants)
        stated[text] = problems.studied(name, flags, simplifying, measuring.key)
    first, racing = stated[names[0]], problems.racing(targets, budget, noise_free)
    if racing and isinstance(first, problems.SamplerProblem):
        raise InputError("only strategies have a runtime to --targets")
    algorithms = {text: problem.algorithm for text, problem in stated.items()}
    given = first.keywords() | racing | vars(measuring)
    return jbea.compare(algorithms, per=per, precision=precision, **given)
