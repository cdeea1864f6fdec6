"""The kernel protocol, and a kernel made of a user's function."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol

import jax

from jbea.engine.pytree import PyTree, as_pytree, name_of, pytree
from jbea.results.errors import InputError


class Kernel(Protocol):
    """A Markov kernel, written for one chain in plain JAX.

    A state is a pytree. Its `position` is that field if it has one, and else the whole state. Its
    `health`, if it has one, is a dict of counts for the last step, which the engine adds up.

    Optional members:
        observe(state): The quantities that `run` streams by default.
        draw_start(key): A position, for runs that are given no start.
        batched: False if a chain is so large that each should run by itself.
        refusals(state): A dict from a complaint about a first state to whether it applies.
        homogeneous: False if the step changes with time, as under a schedule.
        log_density(position): Of the distribution that the step leaves invariant.
        coupled_step(first, second, key): Steps two states, each as `step` would, so that their
            positions can become equal.
        proposal: Of a Metropolis kernel, with `kind` ("local", "independent", "finite" or
            "other") and, where the kernel has it, `log_proposal(x, y)`.
        strategy, objective: Of a chain of an evolution strategy.
        start_at(position): The start that gives a position, if that is not the position itself.
    """

    def init(self, position: PyTree, key: jax.Array) -> Any: ...

    def step(self, state: Any, key: jax.Array) -> Any: ...


@pytree
class FunctionKernel:
    transition: Any
    initial: Any
    coupled_step: Any
    log_density: Any

    @property
    def name(self) -> str:
        return name_of(self.transition)

    def init(self, position: PyTree, key: jax.Array) -> Any:
        return position if self.initial is None else self.initial(position, key)

    def step(self, state: Any, key: jax.Array) -> Any:
        return self.transition(state, key)


def kernel(
    step: Callable[..., Any],
    init: Callable[..., Any] | None = None,
    *,
    coupled_step: Callable[..., Any] | None = None,
    log_density: Callable[..., Any] | None = None,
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
    if inspect.isfunction(step) and list(inspect.signature(step).parameters)[:1] == ["key"]:
        raise InputError("step takes (state, key), in this order")
    return FunctionKernel(*map(as_pytree, functions.values()))


def as_kernel(candidate: Any) -> Any:
    if hasattr(candidate, "ask"):
        raise InputError(
            f"`{name_of(candidate)}` is a strategy, not a kernel: give it an objective with "
            "es.chain(strategy, f) or es.normalized(strategy, f)"
        )
    if not (hasattr(candidate, "init") and hasattr(candidate, "step")):
        raise InputError(
            f"kernel must have init and step, and `{name_of(candidate)}` has not: "
            "wrap a step with jbea.kernel(step), or a log density with bea.random_walk"
        )
    return as_pytree(candidate)


def field_of(state: Any, name: str, default: Any) -> Any:
    return state.get(name, default) if isinstance(state, dict) else getattr(state, name, default)


def position_of(state: Any) -> PyTree:
    return field_of(state, "position", state)
