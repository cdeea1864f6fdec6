"""A user's strategy as an `Evolution`, with a check of all that it returns."""

import functools
import inspect
from numbers import Integral

import jax
from jax import Array

from jbea.core.adapters.functions import attributing_errors, guarded, users_method
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import (
    changed,
    fields_of,
    flag,
    is_ours,
    member,
    method,
    takes,
    unwrapped,
)
from jbea.core.pytree import Scalar, is_array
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

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PyTree:
        def first(own: PyTree, *args: PyTree) -> PyTree:
            if not takes(own.init, 2) and takes(own.init, 3):
                return own.init(*args)
            named = "key" in inspect.signature(own.init).parameters
            return own.init(*args[:2], **{"key": args[2]} if named else {})

        key = jax.random.key(0) if key is None else key
        with attributing_errors(self._label("init")):
            return self._checked("init", first(self._strategy, mean, sigma, key))

    def ask(self, state: PyTree, key: Array) -> tuple[Array, PyTree]:
        label = self._label("ask")
        asked = guarded(label, lambda own, *args: own.ask(*args), self._strategy, state, key)
        if not (isinstance(asked, tuple | list) and len(asked) == 2):
            raise InputError(f"{label} must return (candidates, state)")
        return asked[0], asked[1]

    def tell(self, state: PyTree, values: Array) -> PyTree:
        label = self._label("tell")
        told = guarded(label, lambda own, *args: own.tell(*args), self._strategy, state, values)
        return self._checked("tell", told)

    def _checked(self, name: str, state: PyTree) -> PyTree:
        leaves = jax.tree.leaves(state)
        strange = [leaf for leaf in leaves if not (is_array(leaf) or isinstance(leaf, Integral))]
        if strange or not leaves:
            raise InputError(
                f"{self._label(name)} must return a state, such as a dict or a NamedTuple of "
                f"arrays; got {type(strange[0] if strange else state).__name__}"
            )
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
