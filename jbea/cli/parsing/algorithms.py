"""The algorithm that a command names, with its problem, as the arguments of a function."""

from collections.abc import Callable

import jax
import numpy as np

from jbea import bea, mcmc
from jbea.analysis.rate.problem import as_problem
from jbea.cli.parsing import catalogue, user_files, values
from jbea.cli.parsing import options as o
from jbea.cli.parsing.catalogue import DIM, SAMPLERS, STRATEGIES
from jbea.core import limits
from jbea.core.adapters.adoption import adopt, as_kernel, as_strategy
from jbea.core.strategy import Evolution
from jbea.core.vectors import entry_names, shaped
from jbea.mcmc.constrained import Constrained
from jbea.models.model import parameter_shapes
from jbea.results import Function, InputError, PyTree, count

Arguments = dict[str, PyTree]
# By the dimension: constants that are about the best on a standard normal.
_DEFAULTS: dict[Function, Callable[[int], Arguments]] = {
    mcmc.random_walk: lambda dim: {"scale": 2.38 / dim**0.5},
    mcmc.mala: lambda dim: {"step_size": 1.36 / max(dim, 3) ** (1 / 3)},
    mcmc.ula: lambda dim: {"step_size": 0.1},
    mcmc.barker: lambda dim: {"step_size": 1.4 / dim ** (1 / 6)},
    mcmc.hmc: lambda dim: {"step_size": 0.6 / dim**0.25, "leapfrog_steps": round(2.5 * dim**0.25)},
}


def _stated(dim: int | None, *points: PyTree) -> int | None:
    """The dimension that the flags state, if any."""
    sizes = [len(point) for point in points if isinstance(point, list)]
    return dim if dim is not None else sizes[0] if sizes else None


def strategy(name: str, flags: o.Objective, found: PyTree = None) -> Arguments:
    found = catalogue.find(name, "algorithm", STRATEGIES) if found is None else found
    start = values.point(flags.start, "--start")
    optimum = values.point(flags.optimum, "--optimum") if isinstance(flags, o.Problem) else None
    dim = _stated(flags.dim, start, optimum)
    made = catalogue.configured(found, name, dim, values.constants(flags.constants))
    f = catalogue.function(flags.function or "sphere", "function", catalogue.OBJECTIVES)
    dim = as_strategy(made).dim or DIM if dim is None else dim
    given = {"strategy": made, "f": f, "start": start, "sigma": flags.sigma, "dim": dim}
    return given | ({} if optimum is None else {"optimum": optimum})


def racing(targets: str | None, budget: int | None, noise_free: str | None) -> Arguments:
    """Those of `runtime` that were given."""
    judge = noise_free and catalogue.function(noise_free, "function", catalogue.OBJECTIVES)
    given = {"targets": values.point(targets, "--targets"), "budget": budget, "noise_free": judge}
    return {name: value for name, value in given.items() if value is not None}


def sampler(name: str, target: str | None, flags: o.Placing, found: PyTree = None) -> Arguments:
    """The start is None if a prior supplies it."""
    found = catalogue.find(name, "algorithm", SAMPLERS) if found is None else found
    point, settings = values.point(flags.start, "--start"), values.constants(flags.constants)
    stated = _stated(flags.dim, point)
    dim = DIM if stated is None else count("dim", stated, most=limits.DIMENSION)
    if isinstance(point, list) and len(point) != dim:
        raise InputError(f"start has {len(point)} numbers, but the dimension is {dim}")
    start: PyTree = np.broadcast_to(0.0 if point is None else point, dim)
    if found not in SAMPLERS.values():
        if target is not None:
            raise InputError(f"--target does not apply to {name}, which has its own")
        own = catalogue.configured(found, name, dim, settings)
        if point is not None and isinstance(own, Constrained):
            start = _shaped(point, jax.eval_shape(own.draw_latent, jax.random.key(0)))
        return {
            "kernel": own,
            "start": None if point is None and as_kernel(own).draw_start else start,
        }

    density = catalogue.function(target or "normal", "target", catalogue.TARGETS)
    if isinstance(density, bea.Model):
        like = parameter_shapes(density)
        dim, start = len(entry_names(like)), None if point is None else _shaped(point, like)
    elif found is bea.single_chain:
        raise InputError("single-chain needs a prior: give --target FILE.py:NAME of a bea.Model")
    values.check_names(found, settings, f"constant of {name}:", "log_density", "model")
    settings = (_DEFAULTS[found](dim) if found in _DEFAULTS else {}) | settings
    if (kernel := found(density, **settings)).draw_start is start is None:
        raise InputError(f"give {name} a --start")
    return {"kernel": kernel, "start": start}


def _shaped(point: PyTree, like: PyTree) -> PyTree:
    if np.size(point) not in (1, dim := len(entry_names(like))):
        raise InputError(f"start has {np.size(point)} numbers, but the model has {dim}")
    return shaped(np.broadcast_to(point, dim), like)


def either(name: str, flags: o.Either) -> Arguments:
    """Those of `strategy`, or those of `sampler`."""
    found = catalogue.find(name, "algorithm", STRATEGIES | SAMPLERS)
    evolves = found in STRATEGIES.values()
    if not evolves and found not in SAMPLERS.values():
        made = catalogue.configured(found, name, flags.dim, values.constants(flags.constants))
        evolves = isinstance(adopt(made), Evolution)
    if evolves:
        for flag in ("target", "observable"):
            if vars(flags).get(flag) is not None:
                raise InputError(f"{name} is a strategy, so it takes --function and no --{flag}")
        return strategy(name, flags, found)
    if flags.function is not None:
        raise InputError(f"{name} is no strategy, so it takes no --function")
    return sampler(name, flags.target, flags, found)


def chain(name: str, flags: o.Either) -> Arguments:
    """A kernel and its start: a sampler, or the normalized chain of a strategy."""
    if "kernel" in (given := either(name, flags)):
        return given
    problem = as_problem(**given)
    return {"kernel": problem.kernel, "start": problem.start}


def studied(name: str, flags: o.Study) -> tuple[PyTree, Arguments]:
    """The algorithm, and the keywords that `gradient`, `sweep` and `tune` share."""
    if "strategy" in (given := either(name, flags)):
        return given.pop("strategy"), given
    text = flags.observable or "squared_jump"
    file = user_files.reference(text)
    given["observable"] = (
        user_files.load(file["file"], file["name"]) if file else text.replace("-", "_")
    )
    return given.pop("kernel"), given
