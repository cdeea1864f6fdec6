"""Objects of other libraries that were handed in bare: the line that names their adapter."""

import functools
import inspect
import sys

from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import unwrapped

FROM_BLACKJAX = "jbea.interop.from_blackjax(blackjax.mala, log_density, step_size=0.5)"
FROM_NUMPYRO = "jbea.interop.from_numpyro(model, *args, **kwargs)"
FROM_EVOSAX = "jbea.interop.from_evosax(CMA_ES(population_size=10, solution=jnp.zeros(10)))"


def _bare(candidate: object) -> object:
    candidate = unwrapped(candidate)
    return candidate.func if isinstance(candidate, functools.partial) else candidate


def library_of(candidate: object) -> str:
    """Returns the name of the top package that defines a function, a class or an object."""
    named = inspect.isfunction(bare := _bare(candidate)) or inspect.isclass(bare)
    return str((bare if named else type(bare)).__module__).partition(".")[0]


def is_evosax(candidate: object) -> bool:
    """Whether it is one of evosax's classes, a subclass, or an instance of either."""
    kind = bare if inspect.isclass(bare := _bare(candidate)) else type(bare)
    return any(library_of(base) == "evosax" for base in kind.__mro__)


def is_numpyro_model(candidate: object) -> bool:
    """Whether it is a function that names NumPyro's `sample`, or a handler around one."""
    if (numpyro := sys.modules.get("numpyro")) is None:
        return False
    if not inspect.isfunction(function := _bare(candidate)):
        return isinstance(function, numpyro.primitives.Messenger)
    names = function.__code__.co_names
    named = [function.__globals__.get(name) for name in names]
    return any(each is numpyro.sample or (each is numpyro and "sample" in names) for each in named)


def adapter_for(candidate: object) -> str | None:
    """Returns the advice to use an adapter if `candidate` is another library's, or None."""
    if library_of(candidate) == "blackjax":
        return (
            "a sampler of BlackJAX needs its adapter, which takes the constructor and its "
            f"arguments, as in {FROM_BLACKJAX}"
        )
    if is_evosax(candidate):
        return f"a strategy of evosax needs its adapter, as in {FROM_EVOSAX}"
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
