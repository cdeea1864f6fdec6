"""Raw runs of a strategy, each stopped at its last target or at the budget."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, noise_of
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.constants import Constant
from jbea.core.draws import wrap
from jbea.core.generators import U32
from jbea.core.kernel import Transition
from jbea.core.precision import cast, working_in
from jbea.core.pytree import is_float, like, pytree, replace, select, static
from jbea.core.tracing import Trace, once
from jbea.es.chains import Chain, ChainState, as_objective
from jbea.es.objectives import Noisy
from jbea.es.sampling import Float32Draws, Sampling
from jbea.es.stopping import FINEST, Progress, has_diverged, no_progress, progressed
from jbea.results import Function, InputError, PyTree

NOISE_FREE = "give the function without the noise as noise_free"


class Raced(NamedTuple):
    inner: ChainState
    words: Array  # of the run's key, so that its draws move with it to another block
    generations: Array
    allowed: Array  # the evaluations that it may spend
    hits: Array  # for each target: the number of the first evaluation that reached it, or 0
    reached: Array  # and the value of that evaluation
    best: Array
    broken: Array  # whether its state stopped being finite
    stopped: Array
    progress: tuple[Array, Progress] | None  # its start, and what the stopping rules remember


@pytree
class Race(Transition[Raced]):
    """One run. It takes a `step`, or `ask` and `tell` if its values are found outside.

    Attributes:
        judge: Gives the values that count, where those that the strategy sees are noisy.
        remembers: Whether the first candidate is a parent, which is evaluated only at the start.
        restarting: Whether a run also ends by the stopping rules of `minimize`.
    """

    chain: Chain
    judge: ScalarFunction | None
    targets: PyTree
    budget: PyTree
    remembers: bool = static()
    restarting: bool = static(default=False)

    @property
    def name(self) -> str:
        return name_of(self.chain.strategy)

    @property
    def _chain(self) -> Chain:
        rule = self.chain.rule
        return (
            replace(self.chain, strategy=Float32Draws(rule))
            if isinstance(rule, Sampling)
            else self.chain
        )

    def constants(self) -> dict[str, Constant]:
        """Without those of a noisy function, since its `judge` would not follow them."""
        found = self.chain.constants().items()
        return {n: c.under("chain") for n, c in found if c.path[0] == "strategy" or not self.judge}

    def given(self) -> PyTree:
        return self.chain.strategy

    def init(self, position: PyTree, key: Array) -> Raced:
        key, own = jax.random.split(key)
        inner, words = self._chain.init(position, key), jax.random.bits(own, (2,), U32)
        start, no = ravel_pytree(inner.position)[0], jnp.zeros((), bool)
        return Raced(
            inner=inner,
            words=words,
            generations=jnp.int32(0),
            allowed=jnp.int32(self.budget),
            hits=jnp.zeros(len(self.targets), np.int32),
            reached=jnp.full(len(self.targets), jnp.inf),
            best=jnp.full((), jnp.inf),
            broken=no,
            stopped=no,
            progress=(start, no_progress(start.dtype)) if self.restarting else None,
        )

    def step(self, state: Raced, key: Array) -> Raced:
        inner, candidates, values = self._chain.evaluating(state.inner, _key_of(state))
        judged = values
        if judge := self.judge:
            unravel = ravel_pytree(inner.position)[1]
            judged = jax.vmap(lambda x: judge(unravel(x)))(candidates)
        return self._counted(state, inner, candidates, values, judged)

    def ask(self, state: Raced) -> tuple[Array, PyTree]:
        """Returns the candidates, and the strategy's state that goes with them."""
        return self._chain.begin_step(state.inner, _key_of(state))

    def tell(
        self, state: Raced, asked: tuple[Array, PyTree], values: Array, judged: Array
    ) -> Raced:
        """The strategy sees the `values`, and the targets are compared with those `judged`."""
        inner = self._chain.end_step(state.inner, asked[1], values)
        return self._counted(state, inner, asked[0], values, judged)

    def _counted(
        self, state: Raced, inner: ChainState, candidates: Array, values: Array, judged: Array
    ) -> Raced:
        size = len(values)
        spent, order = state.generations * (size - self.remembers), lax.iota(np.int32, size) + 1
        counts = (spent + order <= state.allowed) & jnp.isfinite(candidates).all(1)
        judged = jnp.where(counts & ~jnp.isnan(judged), judged, jnp.inf)
        first = jnp.where(judged[None] <= self.targets[:, None], order[None], size + 1).min(1)
        new = (state.hits == 0) & (first <= size)
        at_first = jnp.where(order[None] == first[:, None], judged[None], jnp.inf).min(1)
        hits = jnp.where(new, spent + first, state.hits)

        inner = like(inner._replace(log_eta=state.inner.log_eta), state.inner)
        inner, broken = _mended(inner, state.inner)
        stopped = broken | jnp.all(hits > 0) | (spent + size >= state.allowed)
        if state.progress:
            (start, progress), mean = state.progress, ravel_pytree(state.inner.position)[0]
            values = jnp.where(jnp.isnan(values), jnp.inf, values)
            resolution = FINEST * jnp.minimum(self.chain.sigma, 1)
            progress, ended = progressed(progress, mean, candidates, values, resolution)
            stopped |= jnp.stack([*ended, has_diverged(mean, start)]).any()
            state = state._replace(progress=(start, progress))
        return state._replace(
            inner=inner,
            generations=state.generations + 1,
            hits=hits,
            reached=jnp.where(new, at_first, state.reached),
            best=jnp.minimum(state.best, judged.min()),
            broken=broken,
            stopped=stopped,
        )

    def stopped(self, state: Raced) -> Array:
        return state.stopped

    def position(self, state: Raced) -> Array:
        return state.generations

    def observe(self, state: Raced) -> Array:
        return state.stopped

    def refusals(self, state: Raced) -> dict[str, Array]:
        return self.chain.refusals(state.inner)


def _key_of(state: Raced) -> Array:
    return jax.random.fold_in(wrap(state.words), state.generations)


def _mended(new: ChainState, old: ChainState) -> tuple[ChainState, Array]:
    """Without NaN, whose step the engine would undo; and whether there was any, or an overflow."""
    broken = ~jnp.isfinite(ravel_pytree((new.position, new.sigma))[0]).all()
    for leaf, before in zip(jax.tree.leaves(new.search), jax.tree.leaves(old.search), strict=True):
        if is_float(leaf):  # a NaN that `init` put there is a placeholder
            broken |= (jnp.isnan(leaf) & ~jnp.isnan(before)).any()
    return select(broken, old, new), broken


def _candidates(kernel: Chain, start: PyTree) -> Array:
    return jnp.zeros(kernel.candidates(start))


def per_generation(race: Race, start: PyTree) -> int:
    """Returns the evaluations in each generation, without a parent that is remembered."""
    with working_in("float64"):
        given = cast((race.chain, start), "float64")
        found = once(per_generation, given, lambda: Trace(_candidates, *given).out)
    return int(found.size) - race.remembers


def evaluated_outside(race: Race) -> Race:
    """Returns the race without its function, so that its programs can serve any function."""
    chain = replace(race.chain, objective=as_objective(_no_function))
    found: Race = replace(race, chain=chain, judge=None)
    return found


def _no_function(x: PyTree) -> Array:
    return jnp.zeros(())


def added_noise(objective: ScalarFunction) -> Noisy | None:
    """Returns the objective if it is `es.noisy(f, noise)`, whose `f` has no noise."""
    found = unwrapped(objective.function)
    return found if isinstance(found, Noisy) and found.noise is not None else None


def without_added_noise(objective: ScalarFunction) -> ScalarFunction:
    noisy = added_noise(objective)
    return as_objective(noisy.function) if noisy else objective


def judge_of(
    objective: ScalarFunction, noise_free: Function | None, advice: str = NOISE_FREE
) -> ScalarFunction | None:
    """Returns the function that a noisy objective is judged on, and None if there is no noise."""
    if noise_free is not None:
        return as_objective(noise_free)
    if not noise_of(objective):
        return None
    if added_noise(objective):
        return without_added_noise(objective)
    raise lucky(objective, advice)


def lucky(objective: ScalarFunction, advice: str) -> InputError:
    return InputError(
        f"{objective.label} draws its own noise, and a lucky value is no hit: {advice}"
    )
