"""The constructors of BlackJAX's samplers, and the arguments that they take."""

import functools
import inspect
import math
import sys
from collections.abc import Sequence

import jax
import numpy as np

from jbea.core.adapters.naming import name_of
from jbea.core.adapters.peers import FROM_BLACKJAX
from jbea.core.adapters.probing import member
from jbea.core.constants import COUNT, FRACTION, POSITIVE, REAL, Constant, Domain, Whole, constant
from jbea.core.pytree import is_array
from jbea.results import Document, Function, InputError, PyTree, count

MASS = "inverse_mass_matrix"
_OTHER_KINDS = {
    "sgmcmc": "takes minibatches, and no log density; with all the data, SGLD is mcmc.ula",
    "smc": "is sequential Monte Carlo, and no Markov chain; see jbea.sample",
    "ns": "is nested sampling, and no Markov chain; jbea.sample gives the evidence",
    "vi": "is variational, and no Markov chain",
    "optimizers": "is an optimizer, and no Markov chain",
    "adaptation": "is a warm-up: run it first, and pass the parameters that it finds",
}

_LIMITS = ("divergence_threshold", "desired_energy_var_max_ratio")  # tuned only if named
_SCALES = (
    *("step_size", "initial_step_size", "sigma", "width", "initial_widths"),
    *(MASS, "mass_matrix", "momentum_inverse_scale", "cov"),
)
_DOMAINS: dict[str, Domain] = {
    **dict.fromkeys(_SCALES, POSITIVE),
    # Infinity switches off a limit, or the refreshment of the momentum.
    **dict.fromkeys((*_LIMITS, "L", "L_proposal_factor"), Domain(0, math.inf, closed=("high",))),
    **dict.fromkeys(("max_expansions", "max_search_steps"), Whole(0, closed=("low",))),
    **dict.fromkeys(("mean", "delta"), REAL),
    "alpha": FRACTION,
    "path_fraction": Domain(0, 1, closed=("low", "high")),
}


def function_of(constructor: object) -> Function:
    """Returns the function behind one of BlackJAX's constructors, or a user's own as it is."""
    found: Function = member(constructor, "differentiable", constructor)
    return found


def without_keywords(constructor: Function, arguments: Document) -> tuple[Function, Document]:
    """Moves the keywords that `functools.partial` has bound into the arguments."""
    if isinstance(constructor, functools.partial) and not constructor.args:
        return constructor.func, constructor.keywords | arguments
    return constructor, arguments


def sampler_name(constructor: object) -> str:
    """Returns the constructor's name, and refuses one that makes no MCMC sampler."""
    if not callable(constructor):
        raise InputError(
            "from_blackjax takes the constructor and its arguments, and not a sampler that has "
            f"been made: as in {FROM_BLACKJAX}"
        )
    exported = vars(sys.modules["blackjax"]) if "blackjax" in sys.modules else {}
    names = [f"blackjax.{name}" for name, value in exported.items() if value is constructor]
    name = names[0] if names else name_of(constructor)
    library, _, inside = str(member(function_of(constructor), "__module__")).partition(".")
    if library == "blackjax" and (kind := _OTHER_KINDS.get(inside.partition(".")[0])):
        raise InputError(f"{name} {kind}")
    return name


def parameters(constructor: object) -> dict[str, inspect.Parameter]:
    """Returns the constructor's parameters after the log density."""
    return dict(list(inspect.signature(function_of(constructor)).parameters.items())[1:])


def checked_arguments(
    name: str, constructor: object, args: Sequence[PyTree], keywords: Document
) -> Document:
    """Returns all arguments by name, and refuses those that the constructor cannot take."""
    known = parameters(constructor)
    if len(args) > len(known) or set(list(known)[: len(args)]) & set(keywords):
        raise InputError(f"{name} takes, after the log density and once each: {', '.join(known)}")
    # A warm-up marks with an underscore the diagnostics that it puts among its parameters.
    keywords = {n: value for n, value in keywords.items() if n in known or not n.startswith("_")}
    arguments = dict(zip(known, args, strict=False)) | keywords
    open_ended = any(p.kind is p.VAR_KEYWORD for p in known.values())
    for given in arguments:
        if given not in known and not open_ended:
            raise InputError(f"{name} has no argument {given!r}; it has: {', '.join(known)}")
    for needed, p in known.items():
        required = p.default is p.empty and p.kind is not p.VAR_KEYWORD
        if required and needed not in (*arguments, MASS):
            raise InputError(f"{name} needs the argument {needed}")
    return {n: _checked(n, v, known[n]) if n in known else v for n, v in arguments.items()}


def constants_of(constructor: object, arguments: Document) -> dict[str, Constant]:
    """Returns the numeric arguments, with the defaults of those that were not given."""
    found = {}
    for name, parameter in parameters(constructor).items():
        value = arguments.get(name, parameter.default)
        if _is_number(value) and np.ndim(value) <= 1:
            traced = isinstance(value, jax.core.Tracer)
            own = name in arguments and name not in _LIMITS and (traced or np.isfinite(value).all())
            found[name] = Constant((name,), value, _domain(name, parameter) or REAL, bool(own))
    return found


def _is_number(value: object) -> bool:
    return (is_array(value) or isinstance(value, int | np.integer)) and not isinstance(value, bool)


def _domain(name: str, parameter: inspect.Parameter) -> Domain | None:
    """Returns the values that an argument may take, if they are known."""
    unstated = parameter.annotation is parameter.empty
    whole = parameter.annotation in (int, "int") or (unstated and name.startswith(("num_", "max_")))
    return _DOMAINS.get(name, COUNT if whole else None)


def _checked(name: str, value: PyTree, parameter: inspect.Parameter) -> PyTree:
    domain = _domain(name, parameter)
    if domain is None:
        numbers = isinstance(value, list) and all(map(_is_number, jax.tree.leaves(value)))
        return constant(name, value, REAL, array=True) if numbers else value
    if not (_is_number(value) or isinstance(value, list | str)):
        return value
    if isinstance(domain, Whole):
        return count(name, value, least=int(domain.low))
    matrix = not isinstance(value, str) and np.ndim(value) > 1
    return constant(name, value, REAL if matrix else domain, array=True)
