"""A user's strategy as an `Evolution`, with a check of all that it returns."""

import functools

import chex
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.functions import attributing_errors, expecting, guarded, users_method
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import changed, fields_of, flag, is_ours, member, method, unwrapped
from jbea.core.pytree import Scalar
from jbea.core.strategy import Evolution
from jbea.results import Function, InputError, PyTree


def is_strategy(candidate: object) -> bool:
    return all(method(candidate, name) for name in ("init", "ask", "tell"))


class ForeignStrategy(Evolution):
    def __init__(self, strategy: PyTree) -> None:
        self._strategy, self.dim = strategy, member(strategy, "dim")

    def given(self) -> PyTree:
        return self._strategy

    def _label(self, name: str) -> str:
        return f"the {name} of `{name_of(self._strategy)}`"

    def init(self, mean: Array, sigma: Scalar) -> PyTree:
        with attributing_errors(self._label("init")):
            state = self._strategy.init(mean, sigma)
        return self._checked("init", state, mean)

    def ask(self, state: PyTree, key: Array) -> tuple[Array, PyTree]:
        label, size = self._label("ask"), jnp.size(state.mean)
        asked = guarded(label, lambda own, *args: own.ask(*args), self._strategy, state, key)
        if not (isinstance(asked, tuple | list) and len(asked) == 2):
            raise InputError(f"{label} must return (candidates, state)")
        wanted = f"candidates of shape (population, {size})"
        with expecting(f"{label} must return {wanted}, got {jnp.shape(asked[0])}"):
            chex.assert_shape(asked[0], (None, size))
        return asked[0], asked[1]

    def tell(self, state: PyTree, values: Array) -> PyTree:
        label = self._label("tell")
        told = guarded(label, lambda own, *args: own.tell(*args), self._strategy, state, values)
        return self._checked("tell", told, state.mean)

    def _checked(self, name: str, state: PyTree, mean: Array) -> PyTree:
        label = self._label(name)
        if not {"mean", "sigma"} <= fields_of(state).keys() or isinstance(state, dict):
            raise InputError(
                f"{label} must return a state, a NamedTuple with the fields mean and sigma; got "
                f"{type(state).__name__}"
            )
        with expecting(f"{label} must keep the mean's shape {mean.shape}"):
            chex.assert_equal_shape([jnp.asarray(state.mean), mean])
        return state

    @property
    def elitist(self) -> bool:
        return flag(self._strategy, "elitist")

    def may_remember(self) -> bool:
        return True

    @property
    def normalize(self) -> Function | None:
        return users_method(self._strategy, "normalize")

    @property
    def isotropic(self) -> Function | None:
        return users_method(self._strategy, "isotropic")

    @property
    def constructor(self) -> Function | None:
        make = method(self._strategy, "constructor")
        if not (make and is_ours(make)):
            return make

        @functools.wraps(make)
        def remake(*args: PyTree, **options: PyTree) -> PyTree:
            """A subclass, with the fields that the built-in would have."""
            own = unwrapped(self._strategy)
            for name, value in fields_of(make(*args, **options)).items():
                own = changed(own, (name,), value)
            return own

        # A wrapper only hands on the constructor of what it wraps.
        return remake if isinstance(unwrapped(self._strategy), Evolution) else None
