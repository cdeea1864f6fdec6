"""The 24 noiseless BBOB functions: targets reached by `jbea.minimize` and by pycma with restarts.

python benchmarks/minimizing.py [--instances 3] [--budget 10000]

Each has the budget times the dimension in evaluations, the box [-5, 5], a start at 0 and sigma 2,
and doubles its population at each restart. The 51 targets run from 100 to 1e-8 above the optimum.
"""

import argparse
import time

import numpy as np
from timing import describe_machine, installed, table

import jbea

TARGETS = np.logspace(2, -8, 51)


def with_jbea(f, dim, budget, seed):
    options = {"sigma": 2, "bounds": (-5, 5), "budget": budget, "goal": 1e-8, "host": True}
    jbea.minimize(f, np.zeros(dim), key=seed, **options)


def with_pycma(f, dim, budget, seed):
    import cma

    random = np.random.default_rng(seed)
    starts = iter([np.zeros(dim), *random.uniform(-5, 5, (20, dim))])
    options = {"bounds": [-5, 5], "maxfevals": budget, "ftarget": 1e-8, "seed": seed, "verbose": -9}
    cma.fmin2(f, lambda: next(starts), 2, options, restarts=9)


def reached(solver, number, dim, instance, budget):
    import cocoex

    problem, gaps = cocoex.BareProblem("bbob", number, dim, instance), []
    optimum = problem.best_value()

    def f(x):
        value = problem(np.asarray(x))
        gaps.append(value - optimum)
        return gaps[-1]

    solver(f, dim, budget, 100 * instance + number)
    return int(np.sum(min(gaps[:budget]) <= TARGETS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=3)
    parser.add_argument("--budget", type=int, default=10_000)
    arguments = parser.parse_args()
    describe_machine("cma")
    if installed("cocoex", "cma"):
        for dim in (2, 10):
            rows, instances = [], range(1, arguments.instances + 1)
            for name, solver in (("jbea", with_jbea), ("pycma", with_pycma)):
                hits, spent = np.zeros(24, int), 0.0
                for number, instance in ((n, i) for n in range(1, 25) for i in instances):
                    began = time.perf_counter()
                    hits[number - 1] += reached(
                        solver, number, dim, instance, arguments.budget * dim
                    )
                    spent += time.perf_counter() - began
                rows.append((name, hits.sum(), f"{spent:.0f}", " ".join(map(str, hits))))
            total = 24 * len(instances) * len(TARGETS)
            table([f"dimension {dim}", f"targets of {total}", "seconds", "by function"], rows)
