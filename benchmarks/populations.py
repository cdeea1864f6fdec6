"""The rates of differential evolution and the particle swarm, beside plain runs and SciPy's.

python benchmarks/populations.py [--runs 64] [TEXT ...]
"""

import time

import numpy as np
import scipy.optimize
from problems.populations import plain_slope
from timing import chosen_cases, table

import jbea
from jbea import es
from jbea.results import mean_of

# With the generations between which the plain runs are measured.
CASES = {
    "DE, n = 3": (es.differential_evolution(3), 256, 4096),
    "DE, n = 10": (es.differential_evolution(10), 512, 2560),
    "PSO, n = 3": (es.particle_swarm(3), 16384, 49152),
    "PSO, n = 10": (es.particle_swarm(10), 1024, 8192),
}


def scipy_slope(strategy, runs, first, last):
    """The fall of ln|best point| in SciPy's runs on the sphere, with the constants of ours.

    SciPy keeps its points in the unit box, so rounding ends a run at a distance of about 1e-14.
    """

    def fall(seed):
        random, logs = np.random.default_rng(seed), []
        scipy.optimize.differential_evolution(
            lambda x: np.sum(x**2, 0),
            [(-20, 20)] * strategy.dim,
            strategy=f"{strategy.base}1bin",
            mutation=strategy.weight,
            recombination=strategy.crossover,
            init=1 + random.standard_normal((strategy.population, strategy.dim)),
            maxiter=last,
            tol=0,
            polish=False,
            updating="deferred",
            vectorized=True,
            seed=random,
            callback=lambda intermediate_result: logs.append(np.log(intermediate_result.fun) / 2),
        )
        return (logs[first - 1] - logs[last - 1]) / (last - first)

    return mean_of(np.array([fall(seed) for seed in range(runs)]))


if __name__ == "__main__":
    wanted, runs = chosen_cases(__doc__, "runs", 64)
    rows = []
    for name in filter(wanted, CASES):
        strategy, first, last = CASES[name]
        began = time.perf_counter()
        found = jbea.convergence_rate(strategy, key=0)
        seconds = time.perf_counter() - began
        plain = plain_slope(strategy, runs, first, last, np.random.default_rng(0))
        rows.append((name, str(found.rate), f"{seconds:.0f}", str(plain)))
    table(["strategy", "rate", "seconds", "plain NumPy runs"], rows)
    if wanted("SciPy"):
        print("SciPy's DE, n = 3:", scipy_slope(es.differential_evolution(3), 8 * runs, 50, 270))
