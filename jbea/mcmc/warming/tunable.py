"""What a warm-up needs to know of a function that makes a sampler."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jbea.core.adapters.adoption import adopt
from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.peers import library_of
from jbea.core.kernel import Transition
from jbea.mcmc.constrained import Constrained
from jbea.mcmc.samplers.barker import Barker
from jbea.mcmc.samplers.hmc import HMC
from jbea.mcmc.samplers.mala import MALA
from jbea.mcmc.samplers.random_walk import RandomWalk
from jbea.results import Document, Function, InputError, PyTree

# The shares of accepted steps that are best in many dimensions. For paths that is 0.65, but the
# cost is nearly the same at 0.8, where fewer diverge.
PATHS, LANGEVIN, WALKS = 0.8, 0.574, 0.234

# Another library's adapter is a plug-in: it builds on this package, and is loaded when needed.
_ADAPTERS = {"blackjax": "jbea.interop.blackjax_tunable:tunable"}


class Geometry(NamedTuple):
    """Where the target's mass is, and its covariance: a matrix, or the variances."""

    centre: np.ndarray
    covariance: np.ndarray


class Tunable(NamedTuple):
    """Attributes:
    make: Returns the kernel, given the constants that are learned, and any geometry.
    step, length: The names of the step size and of the number of leapfrog steps. Each is None
        unless it is to be learned.
    has_path: Whether a step is a path of fixed length, which may be periodic.
    acceptance: The share of steps that should be accepted, as a function of the dimension.
    """

    name: str
    make: Callable[[Document, Geometry | None], Transition]
    step: str | None
    length: str | None
    has_path: bool
    acceptance: Callable[[int], float]


def stepping(kernel: Transition) -> Transition:
    """Returns the sampler itself, which works in free coordinates if its model has them."""
    return kernel.kernel if isinstance(kernel, Constrained) else kernel


def biased_by_design(name: str) -> InputError:
    return InputError(
        f"{name} takes no accept step, so its step size trades speed against bias, and none is "
        "best: give step_size to learn only the preconditioner, or warm up mcmc.mala"
    )


def as_tunable(sampler: PyTree, target: ScalarFunction, fixed: Document) -> Tunable:
    """`fixed` holds the constants that the user has given, beside those of a `partial`."""
    while isinstance(sampler, functools.partial) and not sampler.args:
        sampler, fixed = sampler.func, sampler.keywords | fixed
    name = name_of(sampler)
    if not callable(sampler):
        raise InputError(
            "warm_up takes the function that makes a sampler, such as mcmc.hmc or blackjax.nuts, "
            f"and not one that has been made; got `{name}`"
        )
    if library_of(sampler) in _ADAPTERS:
        return _adapted(library_of(sampler), sampler, target, fixed)
    known = list(inspect.signature(sampler).parameters.values())[1:]
    names = [each.name for each in known]
    step = next((each for each in ("step_size", "scale") if each in names), None)
    if step is None:
        raise InputError(f"`{name}` takes no step_size and no scale, so there is none to learn")
    if not any(each.kind is each.VAR_KEYWORD for each in known):
        for unknown in sorted(fixed.keys() - names):
            raise InputError(f"{name} has no argument {unknown!r}; it has: {', '.join(names)}")
    length = next(
        (each for each in ("leapfrog_steps", "num_integration_steps") if each in names), None
    )

    def make(learned: Document, geometry: Geometry | None) -> PyTree:
        guess = {"preconditioner": geometry.covariance} if geometry else {}
        with attributing_errors(f"`{name}`"):
            return sampler(target, **(guess if "preconditioner" in names else {}) | learned | fixed)

    trial = {step: 1.0} | ({length: 1} if length else {})
    mass = {"inverse_mass_matrix": np.ones(1)} if "inverse_mass_matrix" in names else {}
    made = make(trial | mass, None)
    if library_of(made) in _ADAPTERS:  # a user's function around another library's
        return _adapted(library_of(made), sampler, target, fixed)
    if not isinstance(kernel := adopt(made), Transition):
        raise InputError(f"`{name}` must return a kernel, and returned `{name_of(made)}`")
    if kernel.biased and step not in fixed:
        raise biased_by_design(name)

    def adopted(learned: Document, geometry: Geometry | None) -> PyTree:
        return adopt(make(learned, geometry))

    has_path = bool(length) or isinstance(stepping(kernel), HMC)
    learned = (None if each in fixed else each for each in (step, length))
    return Tunable(name, adopted, next(learned), next(learned), has_path, _acceptance(kernel))


def _adapted(library: str, sampler: Function, target: ScalarFunction, fixed: Document) -> Tunable:
    found: Tunable = pkgutil.resolve_name(_ADAPTERS[library])(sampler, target, fixed)
    return found


def _acceptance(kernel: Transition) -> Callable[[int], float]:
    if isinstance(stepping(kernel), RandomWalk):
        return lambda dim: WALKS + 0.206 / dim  # 0.44 on a line
    return lambda dim: LANGEVIN if isinstance(stepping(kernel), MALA | Barker) else PATHS
