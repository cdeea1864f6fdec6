"""How often the bracket of `jbea.geometric_rate` holds the exact rate, and how wide it is.

python benchmarks/bracket.py [--runs 200] [TEXT ...]
"""

import jax
import jax.numpy as jnp
import numpy as np
from problems import grids
from timing import chosen_cases

import jbea
from jbea import bea, mcmc


def logistic(x):
    return -2 * jnp.logaddexp(x / 2, -x / 2)


def ar1(factor):
    return jbea.kernel(lambda x, key: factor * x + jax.random.normal(key))


def gibbs(rho):
    def draw(name, other):
        sd = (1 - rho**2) ** 0.5
        return lambda p, key: {name: rho * p[other] + sd * jax.random.normal(key)}

    return mcmc.gibbs(draw("x", "y"), draw("y", "x"))


def cases():
    def normal(proposal):
        return lambda: grids.Grid(grids.normal, proposal, 12).rate()

    for scale in (0.5, 1, 2, 5):
        kernel = mcmc.random_walk(bea.normal_target, float(scale))
        yield f"random walk, normal, scale {scale}", kernel, 0.0, normal(grids.walk(scale))
    wide = grids.Grid(grids.logistic, grids.walk(1.5), 150, 2001).rate
    yield "random walk, logistic, scale 1.5", mcmc.random_walk(logistic, 1.5), 0.0, wide
    for factor in (0.8, -0.8):
        yield f"AR(1), factor {factor}", ar1(factor), 0.0, lambda: 0.8
    yield "Gibbs, correlation 0.9", gibbs(0.9), {"x": 0.0, "y": 0.0}, lambda: 0.81
    yield "MALA, normal, 0.5", mcmc.mala(bea.normal_target, 0.5), 0.0, normal(grids.langevin(0.5))
    yield "MALA, normal, 1.5", mcmc.mala(bea.normal_target, 1.5), 0.0, normal(grids.langevin(1.5))
    yield "Barker, normal, 2", mcmc.barker(bea.normal_target, 2.0), 0.0, normal(grids.barker(2))


if __name__ == "__main__":
    wanted, runs = chosen_cases(__doc__, "runs", 200)
    print(
        "| case | exact | held | upper sides | `at_least` | its worst error | `at_most` | top end |"
    )
    print("| --- " * 8 + "|")
    for name, kernel, start, exact in cases():
        if not wanted(name):
            continue
        rate, found = exact(), [jbea.geometric_rate(kernel, start, key=k) for k in range(runs)]
        lower = np.array([(r.at_least.value, r.at_least.interval[0]) for r in found])
        upper = np.array(
            [(r.at_most.value, r.at_most.interval[1]) if r.at_most else (1, 1) for r in found]
        )
        held = np.sum((lower[:, 1] <= rate) & (rate <= upper[:, 1]))
        figures = np.median(lower[:, 0]), np.abs(lower[:, 0] - rate).max(), *np.median(upper, 0)
        cells = name, f"{rate:.4f}", f"{held} of {runs}", sum(r.at_most is not None for r in found)
        print(f"| {' | '.join(map(str, (*cells, *(f'{x:.4f}' for x in figures))))} |", flush=True)
