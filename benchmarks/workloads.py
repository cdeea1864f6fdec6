"""The same work, done by jbea and by its peers. Each function returns a call to time."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jbea
from jbea import bea, es, interop, mcmc


def jbea_strategy(make, chains, steps, dim=10, population=10, batching=None, dtype=None):
    kernel = es.normalized(make(dim, population=population), es.sphere)
    options = {"key": 0, "chains": chains, "steps": steps, "batching": batching}
    return lambda: jbea.run(kernel, 1.0, **options, dtype=dtype, progress=False).state.position


def jbea_minimize(chains, steps, dim=10):
    """No run converges within this budget, so all take every step."""
    options = {"chains": chains, "budget": 10 * chains * steps + 2 * dim + 1, "progress": False}
    return lambda: jbea.minimize(es.sphere, np.ones(dim), key=0, **options).position


def _ensemble(init, step, chains, steps):
    def chain(key):
        keys = jax.random.split(key, steps + 1)
        return jax.lax.scan(lambda state, k: (step(state, k), None), init(keys[0]), keys[1:])[0]

    compiled, keys = jax.jit(jax.vmap(chain)), jax.random.split(jax.random.key(0), chains)
    return functools.partial(compiled, keys)


def evosax(name, chains, steps, dim=10, population=10):
    from evosax import algorithms

    strategy = getattr(algorithms, name)(population_size=population, solution=jnp.ones(dim))
    constants = strategy.default_params

    def step(state, key):
        asking, telling = jax.random.split(key)
        candidates, state = strategy.ask(asking, state, constants)
        values = jax.vmap(es.sphere)(candidates)
        return strategy.tell(telling, candidates, values, state, constants)[0]

    return _ensemble(lambda key: strategy.init(key, jnp.ones(dim), constants), step, chains, steps)


def pycma(steps, dim=10, population=10, covariance=False):
    """One chain, since pycma has no batching."""
    import cma

    def call():
        options = {"popsize": population, "CMA_on": int(covariance), "verbose": -9, "seed": 1}
        strategy = cma.CMAEvolutionStrategy(np.ones(dim), 1.0, options)
        for _ in range(steps):
            candidates = strategy.ask()
            strategy.tell(candidates, [x @ x for x in candidates])

    return call


def jbea_random_walk(chains, steps, dim=10, batching=None):
    kernel = bea.random_walk(bea.normal_target, 2.38 / dim**0.5)
    options = {"key": 0, "chains": chains, "steps": steps, "batching": batching}
    return lambda: jbea.run(kernel, np.ones(dim), **options, progress=False).state.position


def blackjax_random_walk(chains, steps, dim=10):
    import blackjax

    sampler = blackjax.normal_random_walk(bea.normal_target, jnp.full(dim, 2.38 / dim**0.5))

    def step(state, key):
        return sampler.step(key, state)[0]

    return _ensemble(lambda key: sampler.init(jnp.ones(dim)), step, chains, steps)


def _settings(name, dim):
    """About the best on a standard normal, under BlackJAX's names."""
    mass = {"inverse_mass_matrix": jnp.ones(dim), "step_size": dim**-0.25}
    return {
        "mala": {"step_size": 1.36 / dim ** (1 / 3)},
        "hmc": mass | {"num_integration_steps": 10},
        "nuts": mass,
    }[name]


def _running(kernel, chains, steps, dim):
    start = np.random.default_rng(0).normal(size=dim)
    options = {"key": 0, "chains": chains, "steps": steps, "progress": False}
    return lambda: jbea.run(kernel, start, **options).state.position


def jbea_sampler(name, chains, steps, dim):
    given = [value for n, value in _settings(name, dim).items() if n != "inverse_mass_matrix"]
    return _running(mcmc.SAMPLERS[name](bea.normal_target, *given), chains, steps, dim)


def adapted_sampler(name, chains, steps, dim):
    import blackjax

    made = getattr(blackjax, name)
    kernel = interop.from_blackjax(made, bea.normal_target, **_settings(name, dim))
    return _running(kernel, chains, steps, dim)


def blackjax_sampler(name, chains, steps, dim):
    import blackjax

    sampler = getattr(blackjax, name)(bea.normal_target, **_settings(name, dim))
    start = jnp.asarray(np.random.default_rng(0).normal(size=dim))
    return _ensemble(
        lambda key: sampler.init(start), lambda s, key: sampler.step(key, s)[0], chains, steps
    )
