"""The commands that vary an algorithm or its constants."""

import dataclasses
from collections.abc import Callable
from typing import Annotated

from typer import Argument

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Function, InputError, Result

_OVER = (
    "LOW:HIGH:COUNT, LOW:HIGH:COUNT:log or A,B,C, for a constant, dim or population. May be "
    "repeated, for a grid."
)
_ITERATIONS = "Steps of an ascent. Up to two more ascents follow if it ends on a slope."
_ALSO = "A further problem to tune on: FUNCTION, DIM or FUNCTION@DIM. May be repeated."
_HELD_OUT = "A problem to measure the gain on, and not to tune on; as in --also."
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
    targets: o.Targets = None,
    budget: o.Budget = None,
    noise_free: o.NoiseFree = None,
) -> Result:
    """Measure the derivative of a rate, a runtime or a mean in the algorithm's constants."""
    from jbea.cli.parsing import problems

    problem = problems.studied(algorithm, study, simplifying, measuring.key)
    measure: Callable[..., Result] = jbea.expectation_gradient
    if isinstance(problem, problems.StrategyProblem):
        measure = jbea.rate_gradient
    given = problems.keywords(problem, targets, budget, noise_free) | vars(measuring)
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
    targets: o.Targets = None,
    budget: o.Budget = None,
    noise_free: o.NoiseFree = None,
) -> Result:
    """Measure a rate, a runtime or a sampler's mean over a grid of constants and sizes."""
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
    given = problems.keywords(problem, targets, budget, noise_free) | vars(measuring)
    return jbea.sweep(
        lambda **sizes: sized(**sizes).algorithm, over=grid, per=per, precision=precision, **given
    )


@answering
def tune(
    algorithm: o.Algorithm,
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    wrt: o.Wrt = None,
    iterations: Annotated[int, o.flag("iterations", "N", _ITERATIONS)] = 48,
    also: Annotated[list[str] | None, o.flag("also", "PROBLEM", _ALSO)] = None,
    held_out: Annotated[list[str] | None, o.flag("held-out", "PROBLEM", _HELD_OUT)] = None,
    targets: o.Targets = None,
    budget: o.Budget = None,
    noise_free: o.NoiseFree = None,
) -> Result:
    """Find the constants that maximize a rate or a mean, or minimize an exponent or a time."""
    from jbea.cli.parsing import problems

    def stated(
        dim: int | None = study.dim, function: str | None = study.function
    ) -> problems.Problem:
        flags = dataclasses.replace(study, dim=dim, function=function)
        return problems.studied(algorithm, flags, simplifying, measuring.key)

    def entry(text: str) -> tuple[Function, int]:
        function, _, dim = ("", "", text) if text.isdigit() else text.partition("@")
        if dim and not dim.isdigit():
            raise InputError(f"a problem is FUNCTION, DIM or FUNCTION@DIM, got {text!r}")
        other = stated(int(dim) if dim else study.dim, function or study.function)
        if not isinstance(other, problems.StrategyProblem):
            raise InputError("only a strategy takes --also and --held-out")
        return other.f, other.dim

    problem, wrt = stated(), wrt and wrt.replace("-", "_")
    given = problems.keywords(problem, targets, budget, noise_free) | vars(measuring)
    if not (also or held_out):
        return jbea.tune(problem.algorithm, wrt=wrt, iterations=iterations, **given)
    others, given["held_out"] = (list(map(entry, texts or ())) for texts in (also, held_out))
    given["f"] = [(given["f"], given.pop("dim")), *others]
    return jbea.tune(lambda dim: stated(dim).algorithm, wrt=wrt, iterations=iterations, **given)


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
        name, own = catalogue.with_constants(text)
        constants = [*(study.constants or ()), *own]
        flags = dataclasses.replace(study, constants=constants)
        stated[text] = problems.studied(name, flags, simplifying, measuring.key)
    algorithms = {text: problem.algorithm for text, problem in stated.items()}
    given = problems.keywords(stated[names[0]], targets, budget, noise_free) | vars(measuring)
    return jbea.compare(algorithms, per=per, precision=precision, **given)
