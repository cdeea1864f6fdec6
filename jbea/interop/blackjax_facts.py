"""What the samplers of BlackJAX differ in: their arguments, their targets and their reports."""

import inspect
import sys

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.naming import name_of
from jbea.core.adapters.peers import FROM_BLACKJAX
from jbea.core.adapters.probing import fields_of, member, method
from jbea.results import Document, Function, InputError, PyTree

MASS = "inverse_mass_matrix"
_STAGES = {"mclachlan": 2, "yoshida": 3, "omelyan": 5}  # gradients in a step of an integrator
_OTHER_KINDS = {
    "sgmcmc": "takes minibatches, and no log density; with all the data, SGLD is mcmc.ula",
    "smc": "is sequential Monte Carlo, and no Markov chain; see jbea.sample",
    "vi": "is variational, and no Markov chain",
    "adaptation": "is a warm-up: run it first, and pass the parameters that it finds",
}


def _function(constructor: object) -> Function:
    found: Function = member(constructor, "differentiable", constructor)
    return found


def sampler_name(constructor: object) -> str:
    """Refuses what makes no MCMC sampler."""
    if not callable(constructor):
        raise InputError(
            "from_blackjax takes the constructor and its arguments, and not a sampler that has "
            f"been made: as in {FROM_BLACKJAX}"
        )
    exported = vars(sys.modules["blackjax"]) if "blackjax" in sys.modules else {}
    names = [f"blackjax.{name}" for name, value in exported.items() if value is constructor]
    name = names[0] if names else name_of(constructor)
    package = str(member(_function(constructor), "__module__")).split(".")
    if package[0] == "blackjax" and (kind := _OTHER_KINDS.get(package[1])):
        raise InputError(f"{name} {kind}")
    return name


def parameters(constructor: object) -> dict[str, inspect.Parameter]:
    """Those after the log density."""
    return dict(list(inspect.signature(_function(constructor)).parameters.items())[1:])


def is_count(name: str, parameter: inspect.Parameter) -> bool:
    whole = parameter.annotation in (int, "int") or name.startswith(("num_", "max_"))
    return whole and name != "divergence_threshold"


def target_of(constructor: object, arguments: Document, given: Function) -> Function | None:
    """The log density that the sampler aims at. Two samplers add a normal prior of their own."""
    known = parameters(constructor)
    if "theta_init" in known:  # Laplace's approximation to a marginal
        return None
    if not {"cov", "covariance"} & set(known):
        return given
    covariance, mean = arguments.get("cov", arguments.get("covariance")), arguments.get("mean")
    if covariance is None:
        return None

    def posterior(position: PyTree) -> Array:
        gap = ravel_pytree(position)[0] - (0 if mean is None else ravel_pytree(mean)[0])
        dense = jnp.ndim(covariance) == 2
        pull = jnp.linalg.solve(covariance, gap) if dense else gap / covariance
        return jnp.asarray(given(position) - gap @ pull / 2)

    return posterior


def counts(constructor: object, arguments: Document, state: PyTree, report: Document) -> Document:
    """The health counts of a step, from the fields of BlackJAX's `info`."""
    found = {}
    if "is_divergent" in report:
        found["divergent"] = report["is_divergent"]
    if "nonans" in report:
        found["nan"] = jnp.logical_not(report["nonans"])
    if any(name.endswith("_grad") for name in fields_of(state)):
        steps: PyTree = report.get("num_integration_steps", arguments.get("period", 1))
        found["gradients"] = steps * _stages(constructor, arguments)
    return found


def _stages(constructor: object, arguments: Document) -> int:
    if "integrator" not in (known := parameters(constructor)):
        return 1
    used = arguments.get("integrator", known["integrator"].default)
    module = sys.modules.get("blackjax.mcmc.integrators")
    for scheme, stages in _STAGES.items():
        if any(used is method(module, name) for name in (scheme, f"isokinetic_{scheme}")):
            return stages
    return 1
