"""`adopt` takes in a user's object, or refuses what it cannot make into the type wanted."""

import inspect

import jax

from jbea.core.adapters.kernels import ForeignKernel
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.peers import adapter_for
from jbea.core.adapters.probing import as_pytree, is_ours, method, unwrapped
from jbea.core.adapters.strategies import ForeignStrategy, is_strategy
from jbea.core.kernel import Transition
from jbea.core.pytree import is_array
from jbea.core.strategy import Evolution
from jbea.results import InputError


def adopt(candidate: object) -> Transition | Evolution | None:
    """Returns a user's object as a kernel or a strategy, or None if it is neither.

    Only our own classes are taken at their word. A subclass of one may step in any way.
    """
    given, candidate = candidate, unwrapped(candidate)
    if isinstance(candidate, ForeignStrategy):
        return candidate
    if advice := adapter_for(candidate):
        raise InputError(advice)
    numeric = all(is_array(leaf) or isinstance(leaf, int) for leaf in jax.tree.leaves(candidate))
    if isinstance(candidate, Transition | Evolution) and is_ours(candidate) and numeric:
        return candidate
    if isinstance(candidate, type):
        return None
    if is_strategy(candidate):
        return ForeignStrategy(as_pytree(given))
    if method(candidate, "init") and method(candidate, "step"):
        return ForeignKernel(as_pytree(given))
    return None


def as_kernel(candidate: object) -> Transition:
    """Returns a user's object as a kernel, or refuses it with advice."""
    found, name = adopt(candidate), name_of(candidate)
    if isinstance(found, Evolution):
        raise InputError(
            f"`{name}` is a strategy, not a kernel: give it an objective with "
            "es.chain(strategy, f) or es.normalized(strategy, f)"
        )
    if found is None and method(candidate, "init") and method(candidate, "step"):
        return ForeignKernel(as_pytree(candidate))  # a class with static methods
    if found is None:
        raise InputError(
            f"kernel must have init and step, and `{name}` has not: "
            "wrap a step with jbea.kernel(step), or a log density with bea.random_walk"
        )
    return found


def as_strategy(candidate: object) -> Evolution:
    """Returns a user's object as a strategy, or refuses it with advice."""
    found, name = adopt(candidate), name_of(candidate)
    if isinstance(found, Evolution):
        return found
    if (
        callable(candidate)
        and is_ours(candidate)
        and "dim" in inspect.signature(candidate).parameters
    ):
        raise InputError(f"es.{name} makes a strategy: call it with the dimension")
    raise InputError(
        f"strategy must be an object with init, ask and tell, such as es.xnes(10); got `{name}`"
    )


def as_homogeneous(candidate: object) -> Transition:
    if not (kernel := as_kernel(candidate)).homogeneous:
        raise InputError(
            f"`{name_of(kernel)}` has a schedule, so it has no stationary distribution. Freeze it: "
            "give bea.annealed numbers for its temperature and scale, or take one data size with "
            "bea.random_walk(model.posterior(power), scale)"
        )
    return kernel
