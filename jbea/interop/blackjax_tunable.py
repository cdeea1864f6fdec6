"""A sampler of BlackJAX, as `mcmc.warm_up` tunes it."""

from jbea.core.adapters.functions import ScalarFunction
from jbea.core.kernel import Transition
from jbea.core.pytree import replace
from jbea.interop.blackjax_arguments import MASS, parameters, sampler_name
from jbea.interop.blackjax_sampler import BlackJAX, from_blackjax
from jbea.interop.blackjax_targets import Invariant
from jbea.mcmc.constrained import constrained
from jbea.mcmc.preconditioner import Whitening, as_preconditioner
from jbea.mcmc.warming.tunable import (
    LANGEVIN,
    PATHS,
    Geometry,
    Tunable,
    biased_by_design,
    stepping,
)
from jbea.results import Document, Function, InputError

_LENGTH = "num_integration_steps"
_METRICS = {MASS, "mass_matrix", "momentum_inverse_scale"}  # each is a preconditioner of its own
_FIXED_PATH = "blackjax.mcmc.hmc"
_VARYING_PATH = {"blackjax.mcmc.nuts", "blackjax.mcmc.dynamic_hmc"}
_ONE_GRADIENT = {"blackjax.mcmc.mala", "blackjax.mcmc.barker"}


def tunable(constructor: Function, target: ScalarFunction, fixed: Document) -> Tunable:
    """Not all of these samplers take a dense metric, so each steps in whitened coordinates."""
    name, known = sampler_name(constructor), parameters(constructor)
    step = next((each for each in ("step_size", "initial_step_size") if each in known), None)
    if step is None:
        raise InputError(f"{name} takes no step_size, so there is none to learn")

    def make(learned: Document, geometry: Geometry | None) -> Transition:
        kernel = from_blackjax(constructor, target, **learned | fixed)
        if geometry is None or fixed.keys() & _METRICS:
            return kernel
        whitening = Whitening(geometry.centre, as_preconditioner(geometry.covariance))
        return constrained(replace(stepping(kernel), whitening=whitening), target)

    length = _LENGTH if _LENGTH in known and _LENGTH not in fixed else None
    trial = stepping(make({step: 1.0} | ({length: 1} if length else {}), None))
    assert isinstance(trial, BlackJAX)
    if trial.biased and step not in fixed:
        raise biased_by_design(name)
    if trial.invariant not in (Invariant.GIVEN, Invariant.NEARBY):
        raise InputError(
            f"{name} cannot be warmed up on its function alone, since {trial.invariant.value}"
        )
    modules = trial.modules()  # which a user's function around the constructor does not hide
    acceptance = LANGEVIN if modules & _ONE_GRADIENT else PATHS
    has_path = _LENGTH in known or (_FIXED_PATH in modules and not modules & _VARYING_PATH)
    learned = None if step in fixed else step
    return Tunable(name, make, learned, length, has_path, lambda dim: acceptance)
