"""The rate of CMA-ES on the sphere in dimension 10, beside pycma's with the same constants.

python benchmarks/cma_rate.py
"""

import numpy as np
from timing import describe_machine, installed, table

import jbea
from jbea import es
from jbea.results import mean_of

DIM, BURN_IN, STEPS, RUNS = 10, 200, 400, 64


def peer(active, seed):
    import cma

    options = {"CMA_active": active, "verbose": -9, "seed": seed}
    return cma.CMAEvolutionStrategy(np.ones(DIM), 1.0, options)


def slope(strategy):
    logs = []
    for _ in range(BURN_IN + STEPS + 1):
        logs.append(np.log(np.linalg.norm(strategy.mean)))
        candidates = strategy.ask()
        strategy.tell(candidates, [x @ x for x in candidates])
    return (logs[BURN_IN] - logs[-1]) / STEPS


if __name__ == "__main__":
    describe_machine("cma")
    rows = []
    for active in (False, True) if installed("cma") else ():
        runs = [peer(active, seed) for seed in range(1, RUNS + 1)]
        theirs, sp, adapt = mean_of([slope(run) for run in runs]), runs[0].sp, runs[0].adapt_sigma
        constants = {"c_sigma": adapt.cs, "damping": adapt.damps, "c_c": sp.cc}
        matched = es.cma(DIM, **constants, c_1=sp.c1, c_mu=sp.cmu, active=active)
        ours = jbea.convergence_rate(matched, key=0).rate
        rows.append((active, ours, theirs, f"{ours.value / theirs.value - 1:+.1%}"))
    table(["negative weights", "jbea", "pycma", "difference"], rows)
