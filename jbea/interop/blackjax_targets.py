"""What a sampler of BlackJAX keeps invariant.

That is a fact about the code which takes its steps, whatever the constructor and its arguments are
called. The facts here were read from BlackJAX's source. A sampler whose step holds none of this
code claims the log density that it was given, and the analyses test that claim.
"""

import contextlib
import enum
import functools
import inspect
from collections.abc import Iterator

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.probing import member
from jbea.results import Document, PyTree


class Invariant(enum.Enum):
    """How a sampler's stationary distribution follows from the function that it is given."""

    GIVEN = "the function is its log density"
    NEARBY = "it takes no accept step, and only comes near that density"
    WITH_PRIOR = "it adds the normal prior in its arguments"
    WITH_HIDDEN_PRIOR = "it adds a normal prior that a wrapper hides"
    MARGINAL = "it integrates a part of the arguments out, by Laplace's approximation"


# By the module of BlackJAX that defines the step. The first that applies decides.
_BY_MODULE = {
    "blackjax.mcmc.laplace_hmc": Invariant.MARGINAL,
    "blackjax.mcmc.laplace_dynamic_hmc": Invariant.MARGINAL,
    "blackjax.mcmc.elliptical_slice": Invariant.WITH_PRIOR,
    "blackjax.mcmc.marginal_latent_gaussian": Invariant.WITH_PRIOR,
    "blackjax.mcmc.mclmc": Invariant.NEARBY,
}


def modules_of(sampler: object) -> set[str]:
    """Returns the modules whose code takes a sampler's steps."""
    return set(_modules_in(member(sampler, "step"), set()))


def invariant_of(constructor: object, modules: set[str]) -> Invariant:
    """Returns what a sampler keeps, which the function `constructor` has made of these modules."""
    for module, found in _BY_MODULE.items():
        if module in modules:
            hidden = found is Invariant.WITH_PRIOR and member(constructor, "__module__") != module
            return Invariant.WITH_HIDDEN_PRIOR if hidden else found
    return Invariant.GIVEN


def _modules_in(code: object, seen: set[int]) -> Iterator[str]:
    """Yields the modules of a function, and of all functions and samplers that it holds."""
    if id(code) in seen:
        return
    seen.add(id(code))
    parts: list[object] = []
    if isinstance(code, functools.partial):
        parts = [code.func, *code.args, *code.keywords.values()]
    elif isinstance(code, tuple):
        parts = list(filter(callable, code))
    elif callable(code) and inspect.isfunction(function := inspect.unwrap(code)):
        yield function.__module__
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that was never set
                parts.append(cell.cell_contents)
    for part in parts:
        yield from _modules_in(part, seen)


def log_prior(arguments: Document, position: PyTree) -> Array:
    """Returns the log density, up to a constant, of the normal prior in a sampler's arguments."""
    covariance: PyTree = arguments.get("cov", arguments.get("covariance"))
    mean = arguments.get("mean")
    centre = 0 if mean is None else ravel_pytree(mean)[0]
    if (factors := arguments.get("cov_svd")) is not None:
        # The steps then use these factors, and `covariance` only turns the mean into a slope.
        axes, variances, transposed = map(jnp.asarray, factors)
        stated, covariance = covariance, axes * variances[None] @ transposed
        centre = 0 if mean is None else covariance @ jnp.linalg.solve(stated, centre)
    gap = ravel_pytree(position)[0] - centre
    pull = jnp.linalg.solve(covariance, gap) if jnp.ndim(covariance) == 2 else gap / covariance
    return jnp.asarray(-gap @ pull / 2)
