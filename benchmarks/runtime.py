"""`jbea.runtime` beside pycma's own runs, the coverage of its intervals, and `compare`'s alarms.

python benchmarks/runtime.py [--runs 200] [pycma] [coverage] [alarms]
"""

import time

import jax
import numpy as np
from timing import chosen_cases, installed

import jbea
from jbea import es
from jbea.analysis.runtime.expected import target_of

TARGET = 1e-8


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rastrigin(x):
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))


PROBLEMS = [  # the function twice, dimension, offspring, start, sigma, budget
    (es.rosenbrock, rosenbrock, 10, 10, 0.0, 0.5, 12_000),
    (es.rastrigin, rastrigin, 5, 100, 3.0, 2.0, 12_000),
]


def pycma(dim, population, start, sigma, seed):
    """With positive weights."""
    import cma

    options = {"popsize": population, "CMA_active": False, "seed": seed + 1, "verbose": -9}
    return cma.CMAEvolutionStrategy([start] * dim, sigma, options)


def matched(peer):
    """Our CMA-ES with pycma's constants."""
    sp, adapt = peer.sp, peer.adapt_sigma
    adapt.initialize(peer)
    constants = {"c_sigma": adapt.cs, "damping": adapt.damps, "c_c": sp.cc}
    return es.cma(peer.N, population=sp.popsize, **constants, c_1=sp.c1, c_mu=sp.cmu)


def pycma_time(peer, f, budget):
    """It gives up where it has stalled."""
    spent = 0
    while spent < budget and not peer.stop():
        points = peer.ask()
        values = np.array([f(x) for x in points])
        if values.min() <= TARGET:
            return spent + 1 + np.argmax(values <= TARGET)
        peer.tell(points, values.tolist())
        spent += len(points)
    return np.inf


def beside_pycma(runs):
    for f, plain, dim, population, start, sigma, budget in PROBLEMS:
        strategy, began = matched(pycma(dim, population, start, sigma, 0)), time.perf_counter()
        options = {"sigma": sigma, "budget": budget, "targets": TARGET, "chains": 8192}
        (ours,) = jbea.runtime(strategy, f, start, key=0, **options).targets
        middle = time.perf_counter()
        times = [
            pycma_time(pycma(dim, population, start, sigma, k), plain, budget) for k in range(runs)
        ]
        each = (middle - began) / options["chains"], (time.perf_counter() - middle) / runs
        theirs = target_of(TARGET, np.array(times, float), budget)
        for name, found, seconds in zip(("jbea", "pycma"), (ours, theirs), each, strict=True):
            print(f"{f.__name__}, {name}: success {found.success}, mean {found.successful},")
            print(f"  ERT {found.evaluations}, {1000 * seconds:.3g} ms a run", flush=True)
        print(f"  {each[1] / each[0]:.0f} times as fast, with compilation")


def coverage():
    """Small studies are drawn from 131,072 real runs, whose own figures are the truth."""
    draws, options = np.random.default_rng(0), {"key": 0, "sigma": 2.0, "chains": 2**17}
    targets, budget = [50, 8, 3, 1.5, TARGET], 1000
    found = jbea.runtime(es.csa(3), es.rastrigin, 3.0, targets=targets, budget=budget, **options)
    for truth, times in zip(found.targets, found.times.T, strict=True):
        for runs in (200, 2048):
            small = [target_of(0, draws.choice(times, runs), budget) for _ in range(4000)]
            share, ert = truth.success.value, truth.evaluations.value
            shares = np.mean(
                [t.success.interval[0] <= share <= t.success.interval[1] for t in small]
            )
            held = [
                t.at_least <= ert <= (t.evaluations.interval[1] if t.evaluations else np.inf)
                for t in small
            ]
            print(f"success {share:.4f}, {runs} runs: share {shares:.1%}, ERT {np.mean(held):.1%}")


@jbea.pytree
class Redrawing:
    """The same strategy, with other draws."""

    inner: object
    dim: int = jbea.static()

    def init(self, mean, sigma):
        return self.inner.init(mean, sigma)

    def ask(self, state, key):
        return self.inner.ask(state, jax.random.fold_in(key, 1))

    def tell(self, state, values):
        return self.inner.tell(state, values)


def alarms(runs):
    twins = [es.xnes(3), Redrawing(es.xnes(3), 3)]
    for name, f, options in (
        ("rates", es.sphere, {"steps": 128}),
        ("runtimes", es.rastrigin, {"targets": 1.5, "budget": 500, "sigma": 2.0}),
    ):
        found = [jbea.compare(twins, f, key=k, chains=256, **options) for k in range(runs)]
        print(f"{name}: {sum(r.ratios[0].distinct for r in found)} alarms in {runs}", flush=True)


if __name__ == "__main__":
    wanted, runs = chosen_cases(__doc__, "runs", 200)
    if wanted("pycma") and installed("cma"):
        beside_pycma(runs)
    if wanted("coverage"):
        coverage()
    if wanted("alarms"):
        alarms(runs)
