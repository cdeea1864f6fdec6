"""A sampler of BlackJAX as a kernel. It is made anew in each trace, so its arguments can vary."""

import inspect
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.adapters.naming import Described
from jbea.core.adapters.probing import Foreign, Route, fields_of
from jbea.core.constants import COUNT, FRACTION, POSITIVE, REAL, Domain, constant
from jbea.core.kernel import HasPosterior, Info, Transition
from jbea.core.parametrized import Constant
from jbea.core.pytree import as_floats, is_array, is_key, pytree, replace, static
from jbea.interop import blackjax_facts as facts
from jbea.mcmc.constrained import constrained
from jbea.mcmc.metropolis import as_log_density, refusals_of, squared_distance
from jbea.results import Document, Function, InputError, PyTree, count

_DOMAINS = {"alpha": FRACTION, "mean": REAL, "delta": REAL}  # other numbers are positive
_LIMITS = ("divergence_threshold", "desired_energy_var_max_ratio")  # tuned only if named


class Adapted(NamedTuple):
    inner: PyTree  # BlackJAX's own state
    accepted: Array  # the probability of acceptance, where the sampler gives it
    squared_jump: Array
    health: dict[str, Array]
    drawn: PyTree = None  # by the weights, if the state is an orbit of weighted positions

    @property
    def position(self) -> PyTree:
        return self.inner.position if self.drawn is None else self.drawn


@pytree
class BlackJAX(Transition[Adapted], Described):
    name: str = static()
    constructor: Foreign
    target: ScalarFunction
    arguments: Foreign  # a dict

    @property
    def described(self) -> Document:
        return {
            "name": self.name,
            "built_in": False,
            "target": self.target,
            **self.arguments.wrapped,
        }

    def _sampler(self, position: PyTree) -> PyTree:
        given, known = self.arguments.wrapped, facts.parameters(self.constructor.wrapped)
        given = jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, given)
        if facts.MASS in known and known[facts.MASS].default is inspect.Parameter.empty:
            given = {facts.MASS: jnp.ones_like(ravel_pytree(position)[0])} | given
        return self.constructor(lambda *args: self.target(*args), **given)

    def init(self, position: PyTree, key: Array) -> Adapted:
        position = as_floats(position)
        with attributing_errors(f"the init of `{self.name}`"):
            sampler = self._sampler(position)
            inner = sampler.init(position, key)
            report = jax.eval_shape(lambda inner: sampler.step(jax.random.key(0), inner)[1], inner)
        report = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), fields_of(report))
        health = jax.tree.map(jnp.zeros_like, self._health(inner, report))
        drawn = None if "position" in fields_of(inner) else position
        return Adapted(inner, jnp.zeros(()), jnp.zeros(()), health, drawn)

    def step(self, state: Adapted, key: Array) -> Adapted:
        inner, drawn = state.inner, None
        if is_key(fields_of(inner).get("random_generator_arg")):
            # A fresh key has the same law, and two chains with a common key then share this too.
            key, own = jax.random.split(key)
            inner = inner._replace(random_generator_arg=own)
        if state.drawn is not None:
            key, lot = jax.random.split(key)
        with attributing_errors(f"the step of `{self.name}`"):
            inner, report = self._sampler(state.position).step(key, inner)
        if state.drawn is not None:
            chosen = jax.random.categorical(lot, jnp.log(inner.weights))
            drawn = jax.tree.map(lambda x: x[chosen], inner.positions)
        new, report = state._replace(inner=inner, drawn=drawn), fields_of(report)
        jump = squared_distance(new.position, state.position)
        accepted = report.get("acceptance_rate", report.get("is_accepted", jump > 0))
        health = self._health(inner, report)
        return new._replace(accepted=as_floats(accepted), squared_jump=jump, health=health)

    def _health(self, inner: PyTree, report: Document) -> dict[str, Array]:
        counts = facts.counts(self.constructor.wrapped, self.arguments.wrapped, inner, report)
        return {name: jnp.int32(value) for name, value in counts.items()}

    def position(self, state: Adapted) -> PyTree:
        return state.position

    def info(self, state: Adapted) -> Info:
        return Info(state.health, state.accepted)

    def observe(self, state: Adapted) -> dict[str, PyTree]:
        return {"position": state.position, "accepted": state.accepted}

    def refusals(self, state: Adapted) -> dict[str, Array]:
        fields = fields_of(state.inner)
        if "logdensity" not in fields:
            return {}
        return refusals_of(self.target.label, fields["logdensity"], fields.get("logdensity_grad"))

    @property
    def log_density(self) -> Function | None:
        return facts.target_of(self.constructor.wrapped, self.arguments.wrapped, self.target)

    def constants(self) -> dict[str, Constant]:
        found, given = {}, self.arguments.wrapped
        for name, parameter in facts.parameters(self.constructor.wrapped).items():
            value = given.get(name, parameter.default)
            if _is_number(value) and np.ndim(value) <= 1:
                own = name in given and name not in _LIMITS
                found[name] = Constant((name,), value, _domain(name, parameter), own)
        return found

    def with_constants(self, paths: Sequence[Route], values: Sequence[PyTree]) -> Self:
        changes = {name: value for (name,), value in zip(paths, values, strict=True)}
        new: Self = replace(self, arguments=Foreign(self.arguments.wrapped | changes))
        return new


def _is_number(value: object) -> bool:
    return (is_array(value) or isinstance(value, int | np.integer)) and not isinstance(value, bool)


def _domain(name: str, parameter: inspect.Parameter) -> Domain:
    return COUNT if facts.is_count(name, parameter) else _DOMAINS.get(name, POSITIVE)


def _checked(name: str, value: PyTree, parameter: inspect.Parameter) -> PyTree:
    if value is None or (not _is_number(value) and not isinstance(value, list | str)):
        return value
    if (domain := _domain(name, parameter)) is COUNT:
        return count(name, value)
    if isinstance(value, str) and "str" in str(parameter.annotation):
        return value
    matrix = not isinstance(value, str) and np.ndim(value) > 1
    return constant(name, value, REAL if matrix else domain, array=True)


def from_blackjax(
    constructor: Function, log_density: Function | HasPosterior, *args: PyTree, **arguments: PyTree
) -> Transition:
    """Makes a kernel of any MCMC sampler of BlackJAX, such as `blackjax.nuts`.

    Its numeric arguments are constants that can be swept and, unless they are counts,
    differentiated and tuned. `accepted` is its probability of acceptance, and `health` counts the
    `divergent` steps and the `gradients`. BlackJAX's own state is `state.inner`.

    Args:
        constructor: Such as `blackjax.mala`, not yet called.
        log_density: Its first argument, or a `Model` for its posterior.
        args, arguments: The rest. An `inverse_mass_matrix` that is left out is the identity.

    >>> import blackjax, jbea
    >>> kernel = from_blackjax(blackjax.mala, lambda x: -(x**2) / 2, step_size=1.0)
    >>> round(jbea.run(kernel, 0.0, key=0).mean["accepted"].value, 2)
    0.78
    """
    name, known = facts.sampler_name(constructor), facts.parameters(constructor)
    if len(args) > len(known) or set(list(known)[: len(args)]) & set(arguments):
        raise InputError(f"{name} takes, after the log density and once each: {', '.join(known)}")
    arguments = dict(zip(known, args, strict=False)) | arguments
    open_ended = any(p.kind is p.VAR_KEYWORD for p in known.values())
    for given in arguments:
        if given not in known and not open_ended:
            raise InputError(f"{name} has no argument {given!r}; it has: {', '.join(known)}")
    for needed, p in known.items():
        if (
            p.default is p.empty
            and p.kind is not p.VAR_KEYWORD
            and needed not in (*arguments, facts.MASS)
        ):
            raise InputError(f"{name} needs the argument {needed}")
    arguments = {n: _checked(n, v, known[n]) if n in known else v for n, v in arguments.items()}
    target = as_log_density(log_density)
    return constrained(BlackJAX(name, Foreign(constructor), target, Foreign(arguments)), target)
