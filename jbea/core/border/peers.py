"""Objects of BlackJAX and NumPyro that were handed in bare: the line that names their adapter."""

import inspect
import sys

from jbea.core.border.naming import name_of
from jbea.core.border.probing import member, unwrapped

FROM_BLACKJAX = "jbea.interop.from_blackjax(blackjax.mala, log_density, step_size=0.5)"
FROM_NUMPYRO = "jbea.interop.from_numpyro(model, *args, **kwargs)"


def library_of(candidate: object) -> str:
    candidate = member(candidate, "func", unwrapped(candidate))  # of a partial
    named = inspect.isfunction(candidate) or inspect.isclass(candidate)
    return (candidate if named else type(candidate)).__module__.partition(".")[0]


def is_numpyro_model(candidate: object) -> bool:
    """Whether it is a function that names NumPyro's `sample`, or a handler around one."""
    if (numpyro := sys.modules.get("numpyro")) is None:
        return False
    function = member(candidate, "func", unwrapped(candidate))
    if not inspect.isfunction(function):
        return isinstance(function, numpyro.primitives.Messenger)
    seen = inspect.getclosurevars(function)
    values = [*seen.globals.values(), *seen.nonlocals.values()]
    return any(
        value is numpyro.sample or (value is numpyro and "sample" in function.__code__.co_names)
        for value in values
    )


def adapter_for(candidate: object) -> str | None:
    """Why `candidate` cannot be used as it is, if it is a peer's."""
    if library_of(candidate) == "blackjax":
        return (
            "a sampler of BlackJAX needs its adapter, which takes the constructor and its "
            f"arguments, as in {FROM_BLACKJAX}"
        )
    if is_numpyro_model(candidate):
        return (
            f"`{name_of(candidate)}` is a NumPyro model: pass {FROM_NUMPYRO} to sample, to fit, "
            "or to a sampler"
        )
    if library_of(candidate) == "numpyro":
        return (
            f"jbea takes a NumPyro model and not NumPyro's `{name_of(candidate)}`: pass "
            f"{FROM_NUMPYRO} to sample, to fit, or to a sampler such as mcmc.hmc"
        )
    return None
