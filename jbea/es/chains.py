"""A strategy on an objective as a Markov kernel."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import ScalarFunction, noise_of, scalar_function
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.constants import Constant, Parametrized, by_short_name, constant, constants_in
from jbea.core.draws import wrap
from jbea.core.generators import U32
from jbea.core.kernel import Info, StrategyParts, Transition
from jbea.core.pytree import Scalar, as_floats, pytree, replace
from jbea.core.strategy import Evolution, Strategy
from jbea.core.tracing import once
from jbea.core.vectors import as_position, is_single, log_norm
from jbea.es.located import located, with_draws
from jbea.es.objectives import ellipsoid, p_norm, star
from jbea.es.remembered_values import RememberedValues
from jbea.es.sampling import Float32Draws, Sampling
from jbea.es.selection import comparable, ties
from jbea.results import Function, InputError, PyTree


class ChainState(NamedTuple):
    position: PyTree  # X in the raw chain, Z = (X - optimum) / sigma in the normalized one
    sigma: Array  # always 1 in the normalized chain
    log_eta: Array  # ln(sigma' / sigma) in the last step
    search: PyTree  # the strategy's own state, without its mean and sigma
    health: dict[str, Array]
    parent_noise: PyTree = None  # the key of a parent's noise, if that is not drawn again
    remembered: RememberedValues | None = None


class Generation(NamedTuple):
    search: PyTree  # the strategy's state after it
    state: ChainState  # the chain's, with only its counts and its memory brought up to date
    candidates: Array
    values: Array


@pytree
class Chain(Transition[ChainState]):
    """The raw chain (X, sigma). On its way to an optimum it underflows."""

    name = "chain"

    strategy: PyTree  # as it was given
    objective: ScalarFunction
    sigma: Scalar

    def init(self, position: PyTree, key: Array) -> ChainState:
        return self._first(self._filled(position), self.sigma, key)

    def step(self, state: ChainState, key: Array) -> ChainState:
        return self.evaluating(state, key)[0]

    def evaluating(self, state: ChainState, key: Array) -> tuple[ChainState, Array, Array]:
        """Returns the state after a step of the raw chain, the candidates, and their values."""
        after = self._generation(state, self._search(state, state.sigma), key)
        log_eta = jnp.log(after.search.sigma / state.sigma)
        return self._packed(after.state, after.search, log_eta), after.candidates, after.values

    def begin_step(self, state: ChainState, key: Array) -> tuple[Array, PyTree]:
        """Returns the candidates of the raw chain's next step, and what its end needs of them."""
        return self.evolution.ask(self._search(state, state.sigma), key)

    def end_step(self, state: ChainState, asked: PyTree, values: Array) -> ChainState:
        """Ends that step, with values that were found outside the chain."""
        told = self.evolution.tell(asked, jnp.where(jnp.isnan(values), jnp.inf, values))
        return self._packed(state, told, jnp.log(told.sigma / state.sigma))

    def with_remembered_values(self, state: ChainState, search: PyTree) -> PyTree:
        """Returns `search` with the values that its remembered points have now."""
        if not (remembered := state.remembered):
            return search
        words = remembered.noise_keys if noise_of(self.objective) else None
        return remembered.refreshed(search, self._values(state, remembered.points, words))

    @property
    def remembers(self) -> bool:
        """Whether the first candidate is a parent whose value a real run would not ask for."""
        noise = noise_of(self.objective)
        return self.rule.elitist and not (noise and noise.reevaluate)

    @property
    def rule(self) -> Evolution:
        return as_strategy(self.strategy)

    @property
    def evolution(self) -> Evolution:
        """The rule, with a mean and a sigma in each state."""
        return located(self.rule)

    def strategy_parts(self) -> StrategyParts:
        return StrategyParts(self.rule, self.objective)

    def constants(self) -> dict[str, Constant]:
        of_objective = constants_in(self.objective, ("objective",), own=False)
        if isinstance(strategy := unwrapped(self.strategy), Parametrized):
            own = (each.under("strategy") for each in strategy.constants().values())
            return by_short_name(own, of_objective)
        return by_short_name(constants_in(strategy, ("strategy",)), of_objective)

    def position(self, state: ChainState) -> PyTree:
        return state.position

    def info(self, state: ChainState) -> Info:
        return Info(state.health, log_eta=state.log_eta)

    def observe(self, state: ChainState) -> dict[str, Array]:
        return {
            "log_eta": state.log_eta,
            "log_norm": log_norm(state.position),
            "log_sigma": jnp.log(state.sigma),
        }

    def refusals(self, state: ChainState) -> dict[str, Array]:
        value = self.objective(self._start(state))
        return {f"{self.objective.label} is NaN at the start": jnp.isnan(value)}

    def candidates(self, position: PyTree) -> int:
        """Returns how many points the strategy ranks in each generation."""
        state = self.init(position, jax.random.key(0))
        return len(self.begin_step(state, jax.random.key(0))[0])

    def _start(self, state: ChainState) -> PyTree:
        return state.position

    def _placed(self, mean: Array, candidates: Array) -> Array:
        """Returns the points at which the objective is evaluated for these candidates."""
        return candidates

    def _filled(self, position: PyTree) -> PyTree:
        """Returns the start in floats. One number fills the strategy's dimension."""
        position = as_floats(as_position(position))
        return jnp.full(self.rule.dim or 1, position) if is_single(position) else position

    def _first(self, position: PyTree, sigma: Scalar, key: Array) -> ChainState:
        mean = ravel_pytree(position)[0]
        health = {"nan": jnp.int32(0), "ties": jnp.int32(0)}
        keeps_noise = self.remembers and noise_of(self.objective)
        parent_noise = jax.random.bits(key, (2,), U32) if keeps_noise else None
        key = jax.random.fold_in(key, 1) if keeps_noise else key
        search = self.evolution.init(mean, jnp.asarray(sigma, mean.dtype), key)
        zero = jnp.zeros((), mean.dtype)
        state = self._packed(
            ChainState(position, zero, zero, None, health, parent_noise), search, zero
        )

        def generation() -> PyTree:
            return self._generation(state, search, jax.random.key(0)).search

        later = once(Chain._first, (self, state, search), lambda: jax.eval_shape(generation))
        return self._packed(state, with_draws(search, later), zero)

    def _search(self, state: ChainState, sigma: Array) -> PyTree:
        return replace(state.search, mean=ravel_pytree(state.position)[0], sigma=sigma)

    def _packed(self, state: ChainState, search: PyTree, log_eta: Array) -> ChainState:
        position = ravel_pytree(state.position)[1](search.mean)
        rest = replace(search, mean=None, sigma=None)
        return ChainState(position, jnp.asarray(search.sigma), log_eta, rest, *state[4:])

    def _values(self, state: ChainState, candidates: Array, words: Array | None) -> Array:
        mean, unravel = ravel_pytree(state.position)
        points = self._placed(mean, candidates)
        if words is None:
            return jax.vmap(lambda x: self.objective(unravel(x)))(points)
        return jax.vmap(lambda x, w: self.objective(unravel(x), wrap(w)))(points, words)

    def _generation(self, state: ChainState, search: PyTree, key: Array) -> Generation:
        """Asks for candidates, evaluates them, and tells the strategy their values."""
        key, noise = jax.random.split(key) if noise_of(self.objective) else (key, None)
        before, words = self.with_remembered_values(state, search), None
        candidates, search = self.evolution.ask(before, key)
        if noise is not None:
            words = jax.random.key_data(jax.random.split(noise, len(candidates)))
            words = (
                words
                if state.parent_noise is None
                else jnp.concatenate([state.parent_noise[None], words[1:]])
            )
        values = self._values(state, candidates, words)
        if (
            words is not None and state.parent_noise is not None
        ):  # a child that ties replaces its parent
            state = state._replace(parent_noise=words[::-1][jnp.argmin(comparable(values)[::-1])])
        values = lax.optimization_barrier(values)
        failed = jnp.isnan(values)
        # Normal draws are never equal. Any other strategy may ask twice for one point.
        tied = ties(values, None if isinstance(self.rule, Sampling | Float32Draws) else candidates)
        health = {"nan": jnp.sum(failed.astype(np.int32), dtype=np.int32), "ties": tied}
        told = self.evolution.tell(search, jnp.where(failed, jnp.inf, values))
        remembered = state.remembered and state.remembered.after(
            before, told, candidates, values, words
        )
        return Generation(
            told, state._replace(health=health, remembered=remembered), candidates, values
        )


def as_objective(f: object) -> ScalarFunction:
    if any(f is factory for factory in (ellipsoid, p_norm, star)):
        raise InputError(f"es.{name_of(f)} makes an objective: call it, as in es.{name_of(f)}()")
    return scalar_function(f, "objective")


def chain(strategy: Strategy, f: Function, *, sigma: Scalar = 1.0) -> Chain:
    """Returns the kernel of a strategy as it minimizes `f`, from the step size `sigma`.

    Its state has `position` (the mean X, shaped like the start), `sigma` and `log_eta`. For a
    strategy that has no such fields, X is the best candidate and sigma the candidates' spread.
    """
    return Chain(as_strategy(strategy).given(), as_objective(f), constant("sigma", sigma))
