"""A sampler of BlackJAX as a kernel. It is made anew in each trace, so its arguments can vary."""

import contextlib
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
from jbea.core.adapters.probing import Foreign, Route, fields_of, unwrapped
from jbea.core.constants import Constant
from jbea.core.draws import wrap
from jbea.core.generators import U32
from jbea.core.kernel import FreeDensity, HasPosterior, Info, Transition
from jbea.core.precision import own_switches
from jbea.core.pytree import as_floats, is_key, pytree, replace, select, static
from jbea.core.tracing import once
from jbea.interop.blackjax_arguments import (
    MASS,
    checked_arguments,
    constants_of,
    function_of,
    parameters,
    sampler_name,
    without_keywords,
)
from jbea.interop.blackjax_gradients import counting_gradients, marked
from jbea.interop.blackjax_targets import Invariant, invariant_of, log_prior, modules_of
from jbea.mcmc.constrained import constrained
from jbea.mcmc.metropolis import as_log_density, refusals_of, squared_distance
from jbea.mcmc.preconditioner import Whitening
from jbea.models.model import Posterior
from jbea.results import Document, Function, InputError, PyTree

_GENERATOR = "random_generator_arg"  # the field from which a sampler draws the length of its path
_COUNTERS = 2**30  # first values of a counter in that field, which leaves as many steps in int32


class BlackJAXState(NamedTuple):
    inner: PyTree  # BlackJAX's own state
    accepted: Array  # the probability of acceptance, where the sampler gives it
    squared_jump: Array
    health: dict[str, Array]
    drawn: PyTree = None  # the position, if that is drawn from an orbit or `inner` is whitened
    counter: Array | None = None  # a key that holds the sampler's place in a sequence of lengths

    @property
    def position(self) -> PyTree:
        return self.inner.position if self.drawn is None else self.drawn


@pytree
class BlackJAX(Transition[BlackJAXState], Described):
    """With a `whitening`, the sampler steps in those coordinates, which preconditions it."""

    name: str = static()
    constructor: Foreign
    target: ScalarFunction
    arguments: Foreign  # a dict
    invariant: Invariant = static(default=Invariant.GIVEN)
    whitening: Whitening | None = None

    @property
    def described(self) -> Document:
        return {
            "name": self.name,
            "built_in": False,
            "target": self.target,
            **self.arguments.wrapped,
            **({"preconditioner": self.whitening.preconditioner} if self.whitening else {}),
        }

    @property
    def _is_posterior(self) -> bool:
        """Whether the target is a model's, and so holds its prior already."""
        return isinstance(unwrapped(self.target.function), Posterior | FreeDensity)

    def _given_function(self, *args: PyTree) -> Array:
        """A sampler that adds a normal prior gets a posterior without it, and so keeps that."""
        value = self.target(*args)
        if self.invariant is Invariant.WITH_PRIOR and self._is_posterior:
            value -= log_prior(self.arguments.wrapped, *args)
        return marked(value)

    def _sampler(self, position: PyTree) -> PyTree:
        given, known = self.arguments.wrapped, parameters(self.constructor.wrapped)
        given = jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, given)
        if MASS in known and known[MASS].default is inspect.Parameter.empty:
            given = {MASS: jnp.ones_like(ravel_pytree(position)[0])} | given
        if whitening := self.whitening:
            return self.constructor(
                lambda u: self._given_function(whitening.position(u, position)), **given
            )
        return self.constructor(lambda *args: self._given_function(*args), **given)

    def modules(self) -> set[str]:
        """Returns the modules whose code takes its steps."""
        found: set[str] = set()
        with own_switches(), attributing_errors(f"`{self.name}`"):  # traced, so nothing is computed
            jax.eval_shape(lambda: found.update(modules_of(self._sampler(0.0))))
        return found

    def identified(self) -> Self:
        """Returns the kernel with the `invariant` of the sampler that its constructor makes."""
        found = invariant_of(function_of(self.constructor.wrapped), self.modules())
        if found is Invariant.WITH_HIDDEN_PRIOR and self._is_posterior:
            raise InputError(
                f"`{self.name}` makes a sampler that adds a normal prior, and the model has its "
                "own: pass BlackJAX's constructor itself, with the mean and the covariance"
            )
        new: Self = replace(self, invariant=found)
        return new

    def init(self, position: PyTree, key: Array) -> BlackJAXState:
        position = as_floats(position)
        sizes, dim = (
            np.size(self.arguments.wrapped.get("step_size")),
            ravel_pytree(position)[0].size,
        )
        if sizes not in (1, dim):
            raise InputError(
                f"step_size has {sizes} numbers, but the dimension is {dim}: if a warm-up found "
                "one for each of its chains, pass one of them, or their median"
            )
        with attributing_errors(f"the init of `{self.name}`"):
            own = self.whitening.whitened(position) if self.whitening else position
            inner = self._sampler(position).init(own, key)
        drawn = None if "position" in fields_of(inner) and not self.whitening else position
        state = BlackJAXState(inner, jnp.zeros(()), jnp.zeros(()), {}, drawn)
        try:
            return self._with_health(state)
        except InputError:
            # The field may be a counter, as after ChEES. Each chain starts at its own place in the
            # sequence, or all would share an error that their spread cannot show.
            if is_key(fields_of(inner).get(_GENERATOR)):
                first = jax.random.randint(key, (), 0, _COUNTERS, np.int32)
                inner = inner._replace(**{_GENERATOR: first})
                with contextlib.suppress(InputError):
                    return self._with_health(state._replace(inner=inner, counter=_as_key(first)))
            raise

    def _with_health(self, state: BlackJAXState) -> BlackJAXState:
        """Returns a first state with a 0 for each count that its steps will report."""

        def counts(state: BlackJAXState) -> dict[str, Array]:
            return self.step(state, jax.random.key(0)).health

        health = once(BlackJAX._with_health, (self, state), lambda: jax.eval_shape(counts, state))
        return state._replace(health=jax.tree.map(jnp.zeros_like, health))

    def step(self, state: BlackJAXState, key: Array) -> BlackJAXState:
        inner, drawn = state.inner, None
        if state.counter is not None:
            place = jax.random.key_data(state.counter)[0].astype(np.int32)
            inner = inner._replace(**{_GENERATOR: place})
        elif is_key(fields_of(inner).get(_GENERATOR)):
            # A fresh key has the same law, and two chains with a common key then share this too.
            key, own = jax.random.split(key)
            inner = inner._replace(**{_GENERATOR: own})
        if is_orbit := "position" not in fields_of(inner):
            key, choosing = jax.random.split(key)
        countable = self.invariant is not Invariant.MARGINAL  # which takes Hessians too
        with attributing_errors(f"the step of `{self.name}`"):
            step = self._sampler(state.position).step
            (inner, report), health = counting_gradients(step, key, inner, countable=countable)
        if is_orbit:
            chosen = jax.random.categorical(choosing, jnp.log(inner.weights))
            drawn = jax.tree.map(lambda x: x[chosen], inner.positions)
        if self.whitening:  # a chain that stays must not seem to move, by rounding
            moved: PyTree = drawn if is_orbit else inner.position
            stays = not is_orbit and jnp.all(moved == state.inner.position)
            drawn = select(stays, state.drawn, self.whitening.position(moved, state.drawn))
        counter = None if state.counter is None else _as_key(fields_of(inner)[_GENERATOR])
        new, report = state._replace(inner=inner, drawn=drawn, counter=counter), fields_of(report)
        jump = squared_distance(new.position, state.position)
        accepted = report.get("acceptance_rate", report.get("is_accepted", jump > 0))
        if "is_divergent" in report:
            health["divergent"] = jnp.int32(report["is_divergent"])
        if "nonans" in report:
            health["nan"] = jnp.int32(jnp.logical_not(report["nonans"]))
        return new._replace(accepted=as_floats(accepted), squared_jump=jump, health=health)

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
        if self.invariant in (Invariant.MARGINAL, Invariant.WITH_HIDDEN_PRIOR):
            return None
        if self.invariant is Invariant.WITH_PRIOR and not self._is_posterior:
            return self._with_prior
        return self.target

    def _with_prior(self, position: PyTree) -> Array:
        return self.target(position) + log_prior(self.arguments.wrapped, position)

    @property
    def biased(self) -> bool:
        return self.invariant is Invariant.NEARBY

    def constants(self) -> dict[str, Constant]:
        return constants_of(self.constructor.wrapped, self.arguments.wrapped)

    def with_constants(self, paths: Sequence[Route], values: Sequence[PyTree]) -> Self:
        changes = {name: value for (name,), value in zip(paths, values, strict=True)}
        new: Self = replace(self, arguments=Foreign(self.arguments.wrapped | changes))
        return new


def _as_key(counter: Array) -> Array:
    """A counter is the state of a generator. As a key, no burn-in waits for it to settle."""
    return wrap(jnp.full(2, counter, U32))


def from_blackjax(
    constructor: Function, log_density: Function | HasPosterior, *args: PyTree, **arguments: PyTree
) -> Transition:
    """Makes a kernel of any MCMC sampler of BlackJAX, such as `blackjax.nuts`.

    Its numeric arguments are constants that can be swept and, unless they are counts,
    differentiated and tuned. `accepted` is its probability of acceptance, and `health` counts the
    `divergent` steps and the `gradients`. BlackJAX's own state is `state.inner`.

    Args:
        constructor: Such as `blackjax.mala`, not yet called.
        log_density: Its first argument, or a `Model` for its posterior. A sampler that adds a
            normal prior, such as `elliptical_slice`, takes a function as its log likelihood.
        args, arguments: The rest. An `inverse_mass_matrix` that is left out is the identity.

    >>> import blackjax, jbea
    >>> kernel = from_blackjax(blackjax.mala, lambda x: -(x**2) / 2, step_size=1.0)
    >>> round(jbea.run(kernel, 0.0, key=0).mean["accepted"].value, 2)
    0.78
    """
    constructor, arguments = without_keywords(constructor, arguments)
    name, target = sampler_name(constructor), as_log_density(log_density)
    arguments = checked_arguments(name, constructor, args, arguments)
    kernel = BlackJAX(name, Foreign(constructor), target, Foreign(arguments))
    return constrained(kernel.identified(), target)
