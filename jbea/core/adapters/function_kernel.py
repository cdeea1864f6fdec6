"""A kernel made of a user's functions."""

import inspect

from jax import Array

from jbea.core.adapters.naming import name_of
from jbea.core.adapters.peers import adapter_for, library_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.pytree import pytree
from jbea.results import Function, InputError, PyTree

_KEYS = (["key"], ["rng_key"])


@pytree
class FunctionKernel:
    transition: Function
    initial: Function | None
    coupled_step: Function | None
    log_density: Function | None

    @property
    def name(self) -> str:
        return name_of(self.transition)

    def init(self, position: PyTree, key: Array) -> PyTree:
        return position if self.initial is None else self.initial(position, key)

    def step(self, state: PyTree, key: Array) -> PyTree:
        return self.transition(state, key)


def kernel(
    step: Function,
    init: Function | None = None,
    *,
    coupled_step: Function | None = None,
    log_density: Function | None = None,
) -> FunctionKernel:
    """Makes a kernel of a function `step(state, key) -> state`.

    Args:
        step: One step of one chain.
        init: `init(position, key) -> state`. Without it, the state is the position.
        coupled_step, log_density: The optional members of `Kernel` with these names.

    >>> import jax, jbea
    >>> ar1 = jbea.kernel(lambda x, key: 0.6 * x + 0.8 * jax.random.normal(key))
    >>> end = jbea.run(ar1, 5.0, key=0, chains=4096, steps=50).state
    >>> round(float(end.var()))
    1
    """
    functions = {
        "step": step,
        "init": init,
        "coupled_step": coupled_step,
        "log_density": log_density,
    }
    for name, function in functions.items():
        if not callable(function) and (function is not None or name == "step"):
            raise InputError(f"{name} must be a function, got {type(function).__name__}")
    if library_of(step) == "blackjax":
        raise InputError(adapter_for(step))
    if inspect.isfunction(step) and list(inspect.signature(step).parameters)[:1] in _KEYS:
        raise InputError("step takes (state, key), in this order")
    return FunctionKernel(*map(as_pytree, functions.values()))
