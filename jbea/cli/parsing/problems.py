"""The problem that a command line states: a strategy on a function, or a sampler with its start."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import jax
import numpy as np

from jbea import bea, es, mcmc
from jbea.analysis.rate.problem import as_problem
from jbea.cli.parsing import catalogue, values
from jbea.cli.parsing import options as o
from jbea.cli.parsing.catalogue import DIM, SAMPLERS, STRATEGIES
from jbea.core import limits
from jbea.core.adapters.adoption import adopt, as_kernel, as_strategy
from jbea.core.strategy import Evolution
from jbea.core.streams import Stream, stream
from jbea.core.vectors import entry_names, shaped
from jbea.mcmc.constrained import Constrained
from jbea.models.model import parameter_shapes
from jbea.results import Function, InputError, PyTree, count

F = TypeVar("F", bound=o.Placing)
Arguments = dict[str, PyTree]
# By the dimension: constants that are about the best on a standard normal.
_DEFAULTS: dict[Function, Callable[[int], Arguments]] = {
    mcmc.random_walk: lambda dim: {"scale": 2.38 / dim**0.5},
    mcmc.mala: lambda dim: {"step_size": 1.36 / max(dim, 3) ** (1 / 3)},
    mcmc.ula: lambda dim: {"step_size": 0.1},
    mcmc.barker: lambda dim: {"step_size": 1.4 / dim ** (1 / 6)},
    mcmc.hmc: lambda dim: {"step_size": 0.6 / dim**0.25, "leapfrog_steps": round(2.5 * dim**0.25)},
}


@dataclass(frozen=True)
class StrategyProblem:
    """A strategy on a function. What is None is left to the default of the question."""

    algorithm: PyTree
    f: Function
    start: PyTree
    sigma: float
    dim: int
    optimum: PyTree = None
    local: bool | None = None
    reduce: bool | None = None

    def keywords(self) -> Arguments:
        """The arguments of a question, beside the algorithm."""
        optional = _given(optimum=self.optimum, local=self.local, reduce=self.reduce)
        return {"f": self.f, "start": self.start, "sigma": self.sigma, "dim": self.dim} | optional

    def simplified(self, flags: o.Simplifying) -> "StrategyProblem":
        return replace(self, local=flags.local or None, reduce=flags.reduce)

    def chain(self) -> "SamplerProblem":
        """The normalized chain, which is the one that can be stationary."""
        problem = as_problem(self.algorithm, **self.keywords())
        return SamplerProblem(problem.kernel, problem.start)


@dataclass(frozen=True)
class SamplerProblem:
    """A kernel, which holds its target. The start is None if a prior supplies it."""

    algorithm: PyTree
    start: PyTree
    observable: str | Function | None = None
    options: Arguments = field(default_factory=dict)  # such as `until`

    def keywords(self) -> Arguments:
        """The arguments of a question, beside the algorithm."""
        return {"start": self.start} | _given(observable=self.observable) | self.options

    def started(self, flags: o.Placing, starts: str | None) -> "SamplerProblem":
        """With the starts that `--starts` names, if it is given."""
        if starts is None:
            return self
        if flags.start is not None:
            raise InputError("give either --start or --starts")
        drawn = _in_a_file(starts, "--starts")
        return replace(self, start=None, options=self.options | {"starts": drawn})

    def chain(self) -> "SamplerProblem":
        return self


Problem = StrategyProblem | SamplerProblem


def _given(**arguments: PyTree) -> Arguments:
    return {name: value for name, value in arguments.items() if value is not None}


def _stated(dim: int | None, *points: PyTree) -> int | None:
    """The dimension that the flags state, if any."""
    sizes = (len(point) for point in points if isinstance(point, list))
    return next(sizes, None) if dim is None else dim


def strategy(name: str, flags: o.Objective, found: PyTree = None) -> StrategyProblem:
    """`found` is what the name stands for, if that has been looked up."""
    found = catalogue.find(name, "algorithm", STRATEGIES) if found is None else found
    start = values.point(flags.start, "--start")
    optimum = values.point(flags.optimum, "--optimum") if isinstance(flags, o.Problem) else None
    dim = _stated(flags.dim, start, optimum)
    made = catalogue.configured(found, name, dim, values.constants(flags.constants))
    f = catalogue.function(flags.function or "sphere", "function", catalogue.OBJECTIVES)
    if dim is None:
        dim = as_strategy(made).dim or DIM
    return StrategyProblem(made, f, start, flags.sigma, dim, optimum)


def racing(targets: str | None, budget: int | None, noise_free: str | None) -> Arguments:
    """The arguments of a running time that were given."""
    judge = noise_free and catalogue.function(noise_free, "function", catalogue.OBJECTIVES)
    return _given(targets=values.point(targets, "--targets"), budget=budget, noise_free=judge)


def keywords(
    problem: "Problem", targets: str | None, budget: int | None, noise_free: str | None
) -> Arguments:
    """The arguments of a study, which is one of running times if any of theirs is given."""
    timing = racing(targets, budget, noise_free)
    if timing and isinstance(problem, SamplerProblem):
        raise InputError("only strategies have a runtime to --targets")
    return problem.keywords() | timing


def sampler(name: str, flags: o.Sampling, key: int, found: PyTree = None) -> SamplerProblem:
    """`key` is for a warm-up. `found` is what the name stands for, if that has been looked up."""
    found = catalogue.find(name, "algorithm", SAMPLERS) if found is None else found
    if flags.start and (stored := catalogue.reference(flags.start)):
        return replace(sampler(name, replace(flags, start="0"), key, found), start=stored.load())
    point, settings = values.point(flags.start, "--start"), values.constants(flags.constants)
    stated = _stated(flags.dim, point)
    dim = DIM if stated is None else count("dim", stated, most=limits.DIMENSION)
    if isinstance(point, list) and len(point) != dim:
        raise InputError(f"start has {len(point)} numbers, but the dimension is {dim}")
    start: PyTree = np.broadcast_to(0.0 if point is None else point, dim)
    if found not in SAMPLERS.values() and not flags.warm_up:
        if flags.target is not None:
            raise InputError(f"--target does not apply to {name}, which has its own")
        own = catalogue.configured(found, name, dim, settings)
        if point is not None and isinstance(own, Constrained):
            start = _shaped(point, jax.eval_shape(own.draw_latent, jax.random.key(0)))
        return SamplerProblem(own, None if point is None and as_kernel(own).draw_start else start)

    density = catalogue.function(flags.target or "normal", "target", catalogue.TARGETS)
    if isinstance(density, bea.Model):
        like = parameter_shapes(density)
        dim, start = len(entry_names(like)), None if point is None else _shaped(point, like)
    elif found is bea.single_chain:
        raise InputError("single-chain needs a prior: give --target FILE.py:NAME of a bea.Model")
    if flags.warm_up:  # in a partial, no constant can be taken for an argument of warm_up
        maker = partial(found, **settings) if settings and callable(found) else found
        kernel = mcmc.warm_up(maker, density, start, key=stream(key, Stream.WARM_UP))
    else:
        values.check_names(found, settings, f"constant of {name}:", "log_density", "model")
        kernel = found(density, **(_DEFAULTS[found](dim) if found in _DEFAULTS else {}) | settings)
    if start is None and kernel.draw_start is None:
        raise InputError(f"give {name} a --start")
    return SamplerProblem(kernel, start)


def _shaped(point: PyTree, like: PyTree) -> PyTree:
    if np.size(point) not in (1, dim := len(entry_names(like))):
        raise InputError(f"start has {np.size(point)} numbers, but the model has {dim}")
    return shaped(np.broadcast_to(point, dim), like)


def either(name: str, flags: o.Either | o.Running, key: int) -> Problem:
    """The algorithm decides which kind of problem the flags state."""
    found = catalogue.find(name, "algorithm", STRATEGIES | SAMPLERS)
    evolves = found in STRATEGIES.values()
    if not (evolves or flags.warm_up or found in SAMPLERS.values()):
        made = catalogue.configured(found, name, flags.dim, values.constants(flags.constants))
        evolves = isinstance(adopt(made), Evolution)
    if not evolves:
        if flags.function is not None:
            raise InputError(f"{name} is no strategy, so it takes no --function")
        return sampler(name, flags, key, found)
    if flags.warm_up:
        raise InputError(f"{name} is a strategy, and --warm-up applies only to a sampler")
    for flag in _given(target=flags.target):
        raise InputError(f"{name} is a strategy, so it takes --function and no --{flag}")
    return strategy(name, flags, found)


def plain(name: str, flags: o.Either | o.Running, key: int) -> SamplerProblem:
    """A kernel. That of a strategy is its chain on the function, with nothing normalized."""
    problem = either(name, flags, key)
    if isinstance(problem, SamplerProblem):
        return problem
    start = np.broadcast_to(1.0 if problem.start is None else problem.start, problem.dim)
    return SamplerProblem(es.chain(problem.algorithm, problem.f, sigma=problem.sigma), start)


def away_from_0(flags: F, starts: str | None) -> F:
    """For an exponent, whose start needs a direction."""
    return flags if flags.start or starts else replace(flags, start="1")


def _in_a_file(text: str, flag: str) -> PyTree:
    if not catalogue.reference(text):
        raise InputError(f"{flag} takes FILE.py:NAME, got {text!r}")
    return catalogue.function(text, flag, {})


def condition(text: str) -> PyTree:
    return _in_a_file(text, "--until")


def studied(name: str, flags: o.Study, simplifying: o.Simplifying, key: int) -> Problem:
    """With what a study measures: the rate of a strategy, or an observable of a kernel."""
    text = flags.observable or ("hitting_time" if flags.until else "squared_jump")
    found = catalogue.reference(text)
    observable = found.load() if found else text.replace("-", "_")
    if observable == "lyapunov_exponent":
        flags = away_from_0(flags, flags.starts)
    options = _given(moment=flags.moment, max_steps=flags.max_steps)
    options |= {"until": condition(flags.until)} if flags.until else {}
    of_a_kernel = flags.until or observable == "lyapunov_exponent"
    problem = plain(name, flags, key) if of_a_kernel else either(name, flags, key)
    if isinstance(problem, StrategyProblem):
        for flag in _given(observable=flags.observable, starts=flags.starts) | options:
            flag = flag.replace("_", "-")
            raise InputError(f"{name} is a strategy, so it takes --function and no --{flag}")
        return problem.simplified(simplifying)
    if simplifying.local or simplifying.reduce is not None:
        flag = "local" if simplifying.local else "reduce"
        raise InputError(f"--{flag} applies only to the rate of a strategy")
    return replace(problem, observable=observable, options=options).started(flags, flags.starts)
