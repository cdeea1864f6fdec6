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


def made(name, dim=10):
    from evosax.algorithms import distribution_based_algorithms

    needed = {
        "RandomSearch": {"sampling_fn": lambda key: jax.random.normal(key, (dim,))},
        "ASEBO": {"subspace_dims": 2},
        "GuidedES": {"subspace_dims": 2},
        "SV_CMA_ES": {"num_populations": 3},
        "SV_Open_ES": {"num_populations": 3},
    }
    kind = distribution_based_algorithms[name]
    return kind(population_size=10, solution=jnp.zeros(dim), **needed.get(name, {}))


def own_slope(name, dim, runs, first, last):
    """Of ln|mean| on the sphere between two generations, with nothing of jbea in the runs."""
    with jax.enable_x64():
        algorithm = made(name, dim)
        params = algorithm.default_params

        def generation(state, key):
            ask, tell = jax.random.split(key)
            points, state = algorithm.ask(ask, state, params)
            state = algorithm.tell(tell, points, jnp.sum(points**2, 1), state, params)[0]
            return state, jnp.log(jnp.linalg.norm(state.mean))

        def run(key):
            start, *keys = jax.random.split(key, 2)
            state = algorithm.init(start, jnp.ones(dim), params)
            return jax.lax.scan(generation, state, jax.random.split(keys[0], last))[1]

        logs = np.asarray(jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), runs)))
    return mean_of((logs[:, first - 1] - logs[:, -1]) / (last - first))


if __name__ == "__main__":
    from evosax.algorithms import distribution_based_algorithms

    wanted, runs = chosen_cases(__doc__, "runs", 256)
    for name in filter(wanted, distribution_based_algorithms):
        strategy = interop.from_evosax(made(name))
        found = jbea.convergence_rate(strategy, key=0, chains=runs)
        (hit,) = jbea.runtime(strategy, key=0, chains=16, budget=5000, targets=0.01).targets
        seen = found.message
        if found.rate:
            span = (1000, 3000) if name == "MA_ES" else (150, 600)  # its factor settles late
            seen = f"{found.rate}; its own runs {own_slope(name, 10, runs, *span)}"
        print(f"{name}: {found.status}, {hit.success.value:.0%} reach 0.01. {seen}", flush=True)
