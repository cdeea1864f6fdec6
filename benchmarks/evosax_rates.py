"""What each strategy of evosax gets, and its rate beside the slope of its own float64 runs.

python benchmarks/evosax_rates.py [--runs 256] [TEXT ...]
"""

import jax
import jax.numpy as jnp
import numpy as np
from timing import chosen_cases

import jbea
from jbea import interop
from jbea.results import mean_of

# The generations between which plain runs are measured, for those that settle late or end early.
SPANS = {"MA_ES": (1000, 3000)}


def made(name, dim=10):
    """With 10 offspring or, if it keeps a population, with 5 members for each dimension."""
    from evosax.algorithms import algorithms, population_based_algorithms

    needed = {
        "RandomSearch": {"sampling_fn": lambda key: jax.random.normal(key, (dim,))},
        "ASEBO": {"subspace_dims": 2},
        "GuidedES": {"subspace_dims": 2},
        "SV_CMA_ES": {"num_populations": 3},
        "SV_Open_ES": {"num_populations": 3},
    }
    size = 5 * dim if name in population_based_algorithms else 10
    return algorithms[name](population_size=size, solution=jnp.zeros(dim), **needed.get(name, {}))


def own_logs(name, dim, runs, last):
    """ln|mean|, or that of each generation's best point, with nothing of jbea in the runs."""
    with jax.enable_x64():
        algorithm = made(name, dim)
        params, spread = algorithm.default_params, hasattr(algorithm, "get_population")

        def generation(state, key):
            ask, tell = jax.random.split(key)
            points, state = algorithm.ask(ask, state, params)
            values = jnp.sum(points**2, 1)
            state = algorithm.tell(tell, points, values, state, params)[0]
            return state, jnp.log(values.min() if spread else state.mean @ state.mean) / 2

        def run(key):
            start, drawing, key = jax.random.split(key, 3)
            points = 1 + jax.random.normal(drawing, (algorithm.population_size, dim))
            first = (points, jnp.sum(points**2, 1)) if spread else (jnp.ones(dim),)
            state = algorithm.init(start, *first, params)
            return jax.lax.scan(generation, state, jax.random.split(key, last))[1]

        return np.asarray(jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), runs)))


def own_slope(name, dim, runs, first, last):
    """The fall of `own_logs` on the sphere, between two generations."""
    logs = own_logs(name, dim, runs, last)
    return mean_of((logs[:, first - 1] - logs[:, -1]) / (last - first))


if __name__ == "__main__":
    from evosax.algorithms import algorithms

    wanted, runs = chosen_cases(__doc__, "runs", 256)
    for name in filter(wanted, algorithms):
        strategy = interop.from_evosax(made(name))
        found = jbea.convergence_rate(strategy, key=0, chains=runs)
        (hit,) = jbea.runtime(strategy, key=0, chains=16, budget=5000, targets=0.01).targets
        seen = found.message
        if found.rate or found.status != "not_invariant":
            own = own_slope(name, 10, runs, *SPANS.get(name, (150, 600)))
            seen = f"{found.rate}; its own runs {own}. {seen}"
        print(f"{name}: {found.status}, {hit.success.value:.0%} reach 0.01. {seen}", flush=True)
