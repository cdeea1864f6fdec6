"""Users' functions: traced by JAX, with errors that name the function and the cause."""

import contextlib
import operator
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from jbea.core.adapters.audit import audit
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.peers import adapter_for, is_numpyro_model
from jbea.core.adapters.probing import as_pytree, flag, method
from jbea.core.pytree import pytree, shapes, static
from jbea.core.tracing import retracing
from jbea.results import AnyArray, Function, InputError, PyTree, first_line
from jbea.results.memory import is_exhaustion

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class UntraceableError(InputError):
    """JAX cannot trace a user's function."""


@contextlib.contextmanager
def attributing_errors(label: str, *, users: bool = True) -> Iterator[None]:
    """Turns an exception into one line that names `label`. A user's code inside is traced anew."""
    try:
        with retracing() if users else contextlib.nullcontext():
            yield
    except InputError:
        raise
    except _UNTRACEABLE as error:
        raise UntraceableError(
            f"{label} cannot be traced by JAX ({type(error).__name__}): write it with jax.numpy, "
            "with jnp.where in place of `if` and without float(), math or NumPy on its argument"
        ) from error
    except Exception as error:
        if is_exhaustion(error):
            raise
        raise InputError(f"{label} raised {first_line(error)}{_users_line(error)}") from error


def users_method(owner: object, name: str) -> Function | None:
    """Returns a user's method, wrapped so that its errors name it, or None if there is none."""
    found = method(owner, name)
    return found and attributing_errors(f"the {name} of `{name_of(owner)}`")(found)


def guarded(label: str, function: Function, *args: PyTree) -> PyTree:
    """Returns `function(*args)`, which runs a user's code that is among the arguments.

    That code is audited, and its errors name `label`.
    """
    with attributing_errors(label):
        found = function(*args)
        audit(label, function, *args)
    return found


@contextlib.contextmanager
def expecting(complaint: str) -> Iterator[None]:
    """Turns a failed assertion of chex into one line."""
    try:
        yield
    except (AssertionError, TypeError, ValueError):
        raise InputError(complaint) from None


def require_same_shapes(old: PyTree, new: PyTree, complaint: str) -> None:
    """Refuses two trees that differ in shape. `complaint` has a `{}` for the shapes of each."""
    with expecting(complaint.format(*(jax.tree.map(jnp.shape, tree) for tree in (old, new)))):
        chex.assert_trees_all_equal_shapes(shapes(old), shapes(new))


def _users_line(error: Exception) -> str:
    """Returns the file and line of the user's code that led to an error, to end a message."""
    libraries = (
        sysconfig.get_path("stdlib"),
        str(Path(jax.__file__).parents[1]),
        str(Path(__file__).parents[1]),
    )
    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if not f.filename.startswith((*libraries, "<"))
    ]
    return f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""


@pytree
class ScalarFunction(Described):
    """A function that must return one real number, such as an objective or a log density."""

    function: Function
    role: str = static()

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def label(self) -> str:
        return f"the {self.role} `{self.name}`"

    @property
    def described(self) -> Function:
        return self.function

    def __call__(self, position: PyTree, *args: PyTree) -> jax.Array:
        try:
            return self._value(position, *args)
        except InputError as error:
            if is_numpyro_model(self.function):
                raise InputError(adapter_for(self.function)) from error
            raise

    def _value(self, position: PyTree, *args: PyTree) -> jax.Array:
        value = guarded(self.label, operator.call, self.function, position, *args)
        if not isinstance(value, int | float | AnyArray):
            raise InputError(f"{self.label} must return one number, got {type(value).__name__}")
        value = jnp.asarray(value)
        # In dimension 1, an elementwise formula returns its one number in a vector.
        single = value.size == 1 == sum(jnp.size(leaf) for leaf in jax.tree.leaves(position))
        with expecting(f"{self.label} must return one number, got shape {value.shape}"):
            chex.assert_rank(value.squeeze() if single else value, 0)
        if jnp.iscomplexobj(value):
            raise InputError(f"{self.label} must return a real number, got {value.dtype}")
        return value.reshape(()).astype(float)


class Noise(NamedTuple):
    """How an objective that takes a key is evaluated."""

    reevaluate: bool


def noise_of(f: object) -> Noise | None:
    """Returns the noise of an objective, or None. A user's wrapper of a noisy one is noisy."""
    f = f.function if isinstance(f, ScalarFunction) else f
    return Noise(flag(f, "reevaluate", True)) if flag(f, "noisy") else None


def scalar_function(function: object, role: str) -> ScalarFunction:
    if isinstance(function, ScalarFunction):
        return function
    if not callable(function):
        complaint = f"the {role} must be a function, got {type(function).__name__}"
        raise InputError(adapter_for(function) or complaint)
    return ScalarFunction(as_pytree(function), role)
