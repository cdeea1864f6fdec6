"""`warm_up`, which returns a sampler with the constants that suit its target."""

import jax
import numpy as np
from jax import Array

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.adapters.probing import as_pytree, member, unwrapped
from jbea.core.draws import Key, key_words, wrap
from jbea.core.kernel import FreeDensity, HasPosterior, Transition
from jbea.core.pytree import Bound, as_floats
from jbea.core.streams import Stream, stream
from jbea.core.tracing import public
from jbea.core.vectors import flat
from jbea.engine.batching.once import probe
from jbea.engine.starts import as_starts
from jbea.mcmc.metropolis import as_log_density, refusals_of
from jbea.mcmc.samplers.random_walk import RandomWalk
from jbea.mcmc.warming.explorer import Explorer
from jbea.mcmc.warming.settling import CHAINS, settle
from jbea.mcmc.warming.steps import tuned
from jbea.mcmc.warming.tunable import Tunable, as_tunable, stepping
from jbea.results import Function, InputError, PyTree


@public
def warm_up(
    sampler: Function,
    log_density: Function | HasPosterior,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    **constants: PyTree,
) -> Transition:
    """Makes a sampler whose step size and preconditioner are learned, across 128 chains.

    For HMC the number of leapfrog steps is learned too. The kernel adapts no further, so every
    analysis takes it. A warm-up that does not settle raises `InputError`, with the cause.

    Args:
        sampler: The function that makes it, such as `mcmc.hmc` or `blackjax.nuts`.
        log_density: ln p up to a constant, or a `Model` for its posterior.
        start, starts: As in `jbea.run`. They may be far from the mass. A model needs neither.
        constants: Arguments of `sampler`, as a `functools.partial` would bind them. One that is
            given is not learned.

    >>> import jbea
    >>> from jbea import mcmc
    >>> kernel = warm_up(mcmc.random_walk, lambda x: -((x / 1000) ** 2) / 2, 0.0, key=0)
    >>> round(jbea.run(kernel, 0.0, key=0).mean["accepted"].value, 1)
    0.4
    """
    target = as_log_density(log_density)
    tunable = as_tunable(sampler, target, constants)
    positions = _first_positions(target, start, starts, stream(key, Stream.WARM_UP_STARTS))
    like = jax.tree.map(lambda rows: rows[0], positions)
    explorer = _explorer(tunable, target, like)
    settled = settle(explorer, flat(positions, 1), stream(key, Stream.WARM_UP))
    return tuned(tunable, settled, like, stream(key, Stream.STEP_SIZES))


def _explorer(tunable: Tunable, target: ScalarFunction, like: PyTree) -> Explorer:
    """For the density that the sampler keeps. It follows the gradient wherever there is one."""
    trial = {name: 1 for name in (tunable.step, tunable.length) if name}
    kernel = stepping(tunable.make(trial, None))
    temperature = kernel.temperature if isinstance(kernel, RandomWalk) else 1.0
    try:
        _at(explorer := Explorer(target, temperature, like, guided=True), flat(like))
    except InputError:  # a sampler that needs the gradient will say so itself
        if not isinstance(kernel, RandomWalk):
            _first_state(kernel, like)
        return Explorer(target, temperature, like, guided=False)
    return explorer


@probe
def _at(explorer: Explorer, x: Array) -> PyTree:
    return explorer.at(x)


@probe
def _first_state(kernel: Transition, position: PyTree) -> PyTree:
    return kernel.position(kernel.init(position, jax.random.key(0)))


def _first_positions(target: ScalarFunction, start: PyTree, starts: PyTree, seed: int) -> PyTree:
    """One for each chain, in the coordinates of the steps. A draw with no density is replaced."""
    density = unwrapped(target.function)
    chart = density if isinstance(density, FreeDensity) else None
    own = start is None and starts is None
    if own and chart:
        starts = Bound(_free_start, chart)
    elif own and (prior := member(member(density, "model"), "origin")):
        starts = Bound(_from_the_prior, as_pytree(prior))
    elif own:
        raise InputError(f"give a start: {target.label} is no model, so it has none of its own")
    given = as_starts(start, starts, None).repeated(CHAINS)
    points = given.points
    if given.point is not None:
        points = jax.tree.map(lambda x: np.repeat(x[None], CHAINS, 0), given.point)
    positions, values = _placed(target, given.draw, points, None if own else chart, key_words(seed))
    inside = np.isfinite(values) & np.isfinite(flat(positions, 1)).all(1)
    if not (inside.any() if given.draw else inside.all()):
        complaints = refusals_of(target.label, values[~inside][0]).items()
        outside = "a site starts outside the support of its prior, or on its edge"
        in_support = np.isfinite(flat(positions, 1)).all()
        raise InputError(next((said for said, flag in complaints if flag and in_support), outside))
    rows = np.resize(np.flatnonzero(inside), CHAINS)
    return jax.tree.map(lambda x: x[rows], positions)


def _free_start(chart: FreeDensity, key: Array) -> PyTree:
    return chart.draw_start(key)


def _from_the_prior(prior: PyTree, key: Array) -> PyTree:
    return prior.sample(key)


@probe
def _placed(
    target: ScalarFunction, draw: Function | None, points: PyTree, chart: PyTree, words: Array
) -> tuple[PyTree, Array]:
    if draw is not None:
        with attributing_errors("starts"):
            points = jax.vmap(draw)(jax.random.split(wrap(words), CHAINS))
    positions = jax.vmap(chart.free)(as_floats(points)) if chart else as_floats(points)
    return positions, jax.vmap(target)(positions)
