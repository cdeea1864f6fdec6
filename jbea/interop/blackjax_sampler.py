"""A sampler of BlackJAX as a kernel. It is made anew in each trace, so its arguments can vary."""

import inspect
import sys
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.peers import FROM_BLACKJAX
from jbea.core.adapters.probing import Foreign, Route, fields_of, member, method
from jbea.core.constants import COUNT, FRACTION, POSITIVE, REAL, Constant, Domain, constant
from jbea.core.kernel import HasPosterior, Info, Transition
from jbea.core.pytree import as_floats, is_array, is_key, pytree, replace, static
from jbea.mcmc.constrained import constrained
from jbea.mcmc.metropolis import as_log_density, refusals_of, squared_distance
from jbea.results import Document, Function, InputError, PyTree, count

MASS = "inverse_mass_matrix"
_STAGES = {"mclachlan": 2, "yoshida": 3, "omelyan": 5}  # gradients in a step of an integrator
_OTHER_KINDS = {
    "sgmcmc": "takes minibatches, and no log density; with all the data, SGLD is mcmc.ula",
    "smc": "is sequential Monte Carlo, and no Markov chain; see jbea.sample",
    "vi": "is variational, and no Markov chain",
    "adaptation": "is a warm-up: run it first, and pass the parameters that it finds",
}

_DOMAINS = {"alpha": FRACTION, "mean": REAL, "delta": REAL}  # other numbers are positive
_LIMITS = ("divergence_threshold", "desired_energy_var_max_ratio")  # tuned only if named


def _function(constructor: object) -> Function:
    found: Function = member(constructor, "differentiable", constructor)
    return found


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
    package = str(member(_function(constructor), "__module__")).split(".")
    if package[0] == "blackjax" and (kind := _OTHER_KINDS.get(package[1])):
        raise InputError(f"{name} {kind}")
    return name


def parameters(constructor: object) -> dict[str, inspect.Parameter]:
    """Returns the constructor's parameters after the log density."""
    return dict(list(inspect.signature(_function(constructor)).parameters.items())[1:])


def is_count(name: str, parameter: inspect.Parameter) -> bool:
    whole = parameter.annotation in (int, "int") or name.startswith(("num_", "max_"))
    return whole and name != "divergence_threshold"


def target_of(constructor: object, arguments: Document, given: Function) -> Function | None:
    """Returns the log density that the sampler aims at, or None if that is not known.

    Two samplers add a normal prior of their own.
    """
    known = parameters(constructor)
    if "theta_init" in known:  # Laplace's approximation to a marginal
        return None
    if not {"cov", "covariance"} & set(known):
        return given
    covariance, mean = arguments.get("cov", arguments.get("covariance")), arguments.get("mean")
    if covariance is None:
        return None

    def posterior(position: PyTree) -> Array:
        gap = ravel_pytree(position)[0] - (0 if mean is None else ravel_pytree(mean)[0])
        dense = jnp.ndim(covariance) == 2
        pull = jnp.linalg.solve(covariance, gap) if dense else gap / covariance
        return jnp.asarray(given(position) - gap @ pull / 2)

    return posterior


def health_counts(
    constructor: object, arguments: Document, state: PyTree, report: Document
) -> Document:
    """Returns the health counts of a step, from the fields of BlackJAX's `info`."""
    found = {}
    if "is_divergent" in report:
        found["divergent"] = report["is_divergent"]
    if "nonans" in report:
        found["nan"] = jnp.logical_not(report["nonans"])
    if any(name.endswith("_grad") for name in fields_of(state)):
        steps: PyTree = report.get("num_integration_steps", arguments.get("period", 1))
        found["gradients"] = steps * _stages(constructor, arguments)
    return found


def _stages(constructor: object, arguments: Document) -> int:
    """Returns how many gradients one step of the sampler's integrator takes."""
    if "integrator" not in (known := parameters(constructor)):
        return 1
    used = arguments.get("integrator", known["integrator"].default)
    module = sys.modules.get("blackjax.mcmc.integrators")
    for scheme, stages in _STAGES.items():
        if any(used is method(module, name) for name in (scheme, f"isokinetic_{scheme}")):
            return stages
    return 1


class BlackJAXState(NamedTuple):
    inner: PyTree  # BlackJAX's own state
    accepted: Array  # the probability of acceptance, where the sampler gives it
    squared_jump: Array
    health: dict[str, Array]
    drawn: PyTree = None  # by the weights, if the state is an orbit of weighted positions

    @property
    def position(self) -> PyTree:
        return self.inner.position if self.drawn is None else self.drawn


@pytree
class BlackJAX(Transition[BlackJAXState], Described):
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
        given, known = self.arguments.wrapped, parameters(self.constructor.wrapped)
        given = jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, given)
        if MASS in known and known[MASS].default is inspect.Parameter.empty:
            given = {MASS: jnp.ones_like(ravel_pytree(position)[0])} | given
        return self.constructor(lambda *args: self.target(*args), **given)

    def init(self, position: PyTree, key: Array) -> BlackJAXState:
        position = as_floats(position)
        with attributing_errors(f"the init of `{self.name}`"):
            sampler = self._sampler(position)
            inner = sampler.init(position, key)
            report = jax.eval_shape(lambda inner: sampler.step(jax.random.key(0), inner)[1], inner)
        report = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), fields_of(report))
        health = jax.tree.map(jnp.zeros_like, self._health(inner, report))
        drawn = None if "position" in fields_of(inner) else position
        return BlackJAXState(inner, jnp.zeros(()), jnp.zeros(()), health, drawn)

    def step(self, state: BlackJAXState, key: Array) -> BlackJAXState:
        inner, drawn = state.inner, None
        if is_key(fields_of(inner).get("random_generator_arg")):
            # A fresh key has the same law, and two chains with a common key then share this too.
            key, own = jax.random.split(key)
            inner = inner._replace(random_generator_arg=own)
        if state.drawn is not None:
            key, choosing = jax.random.split(key)
        with attributing_errors(f"the step of `{self.name}`"):
            inner, report = self._sampler(state.position).step(key, inner)
        if state.drawn is not None:
            chosen = jax.random.categorical(choosing, jnp.log(inner.weights))
            drawn = jax.tree.map(lambda x: x[chosen], inner.positions)
        new, report = state._replace(inner=inner, drawn=drawn), fields_of(report)
        jump = squared_distance(new.position, state.position)
        accepted = report.get("acceptance_rate", report.get("is_accepted", jump > 0))
        health = self._health(inner, report)
        return new._replace(accepted=as_floats(accepted), squared_jump=jump, health=health)

    def _health(self, inner: PyTree, report: Document) -> dict[str, Array]:
        found = health_counts(self.constructor.wrapped, self.arguments.wrapped, inner, report)
        return {name: jnp.int32(value) for name, value in found.items()}

    def position(self, state: BlackJAXState) -> PyTree:
        return state.position

    def info(self, state: BlackJAXState) -> Info:
        return Info(state.health, state.accepted)

    def observe(self, state: BlackJAXState) -> dict[str, PyTree]:
        return {"position": state.position, "accepted": state.accepted}

    def refusals(self, state: BlackJAXState) -> dict[str, Array]:
        fields = fields_of(state.inner)
        if "logdensity" not in fields:
            return {}
        return refusals_of(self.target.label, fields["logdensity"], fields.get("logdensity_grad"))

    @property
    def log_density(self) -> Function | None:
        return target_of(self.constructor.wrapped, self.arguments.wrapped, self.target)

    def constants(self) -> dict[str, Constant]:
        found, given = {}, self.arguments.wrapped
        for name, parameter in parameters(self.constructor.wrapped).items():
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
    return COUNT if is_count(name, parameter) else _DOMAINS.get(name, POSITIVE)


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
    name, known = sampler_name(constructor), parameters(constructor)
    if len(args) > len(known) or set(list(known)[: len(args)]) & set(arguments):
        raise InputError(f"{name} takes, after the log density and once each: {', '.join(known)}")
    arguments = dict(zip(known, args, strict=False)) | arguments
    open_ended = any(p.kind is p.VAR_KEYWORD for p in known.values())
    for given in arguments:
        if given not in known and not open_ended:
            raise InputError(f"{name} has no argument {given!r}; it has: {', '.join(known)}")
    for needed, p in known.items():
        required = p.default is p.empty and p.kind is not p.VAR_KEYWORD
        if required and needed not in (*arguments, MASS):
            raise InputError(f"{name} needs the argument {needed}")
    arguments = {n: _checked(n, v, known[n]) if n in known else v for n, v in arguments.items()}
    target = as_log_density(log_density)
    return constrained(BlackJAX(name, Foreign(constructor), target, Foreign(arguments)), target)
