"""A whole COCO experiment by `jbea.benchmark`, beside pycma on coco-experiment.

python benchmarks/bbob.py study [--runs 15]    three algorithms in the dimensions 2, 5 and 10
python benchmarks/bbob.py pycma [--runs 15]    the time of CMA-ES's part of that, and pycma's
python benchmarks/bbob.py agreement            CMA-ES beside pycma on each function, at n = 5
python benchmarks/bbob.py itself               how often an algorithm is said to differ from itself

All runs have 1,000 n evaluations, start uniformly in [-4, 4] with sigma 2, and restart with doubled
populations. pycma has no negative weights, and is stopped by the rules that jbea uses. For the
agreement, our CMA-ES has pycma's constants.
"""

import argparse
import itertools
import multiprocessing
import resource
import time

import jax
import numpy as np
from timing import describe_machine, installed, table

import jbea
from jbea import es
from jbea.analysis.benchmark.benchmark import TARGETS
from jbea.analysis.benchmark.summaries import area
from jbea.analysis.runtime.expected import expected_of
from jbea.engine.backend import cores

BUDGET, DIMS = 1000, (2, 5, 10)
ALGORITHMS = [es.cma, es.differential_evolution, es.one_plus_one]
ROUNDING = 64 * np.finfo(float).eps


def timed_study(algorithms, runs, dims=DIMS):
    compiled = []

    def note(event, seconds, **_):
        compiled.extend([seconds] if event.endswith("backend_compile_duration") else [])

    jax.monitoring.register_event_duration_secs_listener(note)
    began = time.perf_counter()
    study = jbea.benchmark(algorithms, key=0, dims=dims, runs=runs, restarts="doubling")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"jbea: {time.perf_counter() - began:.0f} s for {len(study.cells)} cells of {runs} runs; "
        f"{len(compiled)} programs, compiled in {sum(compiled):.0f} s; {peak:.2f} GB at the peak"
    )
    return study


class Rules:
    """The rules of `jbea.minimize` that can end a run of CMA-ES here, in plain NumPy."""

    def __init__(self, dim, population):
        self.best = self.trend = self.least = np.inf
        self.level = self.small = self.stagnant = 0
        self.patience = 100 + 100 * dim**1.5 / population

    def end(self, mean, x, values):
        low, high = min(values), max(values)
        better, self.best = low < self.best, min(low, self.best)
        level = high - low <= ROUNDING * abs(low) and (high > low or low == self.best)
        step = 1e-11 if high - low <= 1e-9 * (1 + abs(low)) else 0
        small = (np.abs(x - mean) <= step + ROUNDING * np.abs(x)).all()
        self.level, self.small = (self.level + 1) * level, (self.small + 1) * small
        middle = (low + high) / 2
        self.trend = 0.9 * self.trend + 0.1 * middle if self.trend < np.inf else middle
        self.stagnant = 0 if better or self.trend < self.least else self.stagnant + 1
        self.least = min(self.least, self.trend)
        return max(self.level, self.small) >= 10 or self.stagnant > self.patience


def pycma(start, population=None, seed=1):
    import cma

    options = {"CMA_active": False, "seed": seed, "verbose": -9}
    return cma.CMAEvolutionStrategy(
        start, 2.0, options | ({"popsize": population} if population else {})
    )


def matched(dim, population=None):
    """Our CMA-ES, with the constants that pycma has."""
    peer = pycma(np.zeros(dim), population)
    peer.adapt_sigma.initialize(peer)
    constants = {
        "c_sigma": peer.adapt_sigma.cs,
        "damping": peer.adapt_sigma.damps,
        "c_c": peer.sp.cc,
    }
    return es.cma(dim, population=peer.popsize, c_1=peer.sp.c1, c_mu=peer.sp.cmu, **constants)


def pycma_run(number, dim, instance):
    """Returns the evaluation that reached each target, or infinity."""
    import cocoex

    problem, random = (
        cocoex.BareProblem("bbob", number, dim, instance),
        np.random.default_rng(instance),
    )
    heights, budget = [], BUDGET * dim
    for doublings in itertools.count():
        population = (4 + int(3 * np.log(dim))) * 2**doublings
        search = pycma(random.uniform(-4, 4, dim), population, int(random.integers(1, 2**31)))
        rules, ended = Rules(dim, population), False
        while not ended:
            mean, x = search.mean.copy(), search.ask()
            values = [problem(each) for each in x]
            heights += [value - problem.best_value() for value in values]
            if len(heights) >= budget or min(heights[-len(x) :]) <= TARGETS[-1]:
                hits = np.array(heights[:budget])[:, None] <= np.array(TARGETS)
                return np.where(hits.any(0), hits.argmax(0) + 1, np.inf)
            search.tell(x, values)
            ended = rules.end(mean, np.array(x), values)


def pycma_study(runs, dims):
    began, cells = time.perf_counter(), list(itertools.product(range(1, 25), dims))
    work = [(*cell, instance) for cell in cells for instance in range(1, runs + 1)]
    with multiprocessing.get_context("spawn").Pool(cores()) as pool:
        times = np.reshape(pool.starmap(pycma_run, work, 5), (len(cells), runs, -1))
    print(f"pycma: {time.perf_counter() - began:.0f} s for {len(cells)} cells, on {cores()} cores")
    return dict(zip(cells, times, strict=True))


def agreement(theirs, runs):
    """Compares the areas under the distributions, and the times to a target that half reach."""
    study, budget, rows = timed_study({"cma": matched}, runs, 5), 5 * BUDGET, []
    for number in range(1, 25):
        both = study.runs["cma", f"f{number}", 5].times[:, -len(TARGETS) :], theirs[number, 5]
        areas = [area(times, budget) for times in both]
        error = np.sqrt(sum(each.var(ddof=1) / len(each) for each in areas))
        target = np.flatnonzero(np.isfinite(both[0]).mean(0) >= 0.5)[-1]
        a, b = (expected_of(0, times[:, target], budget).evaluations for times in both)
        score = (a.value - b.value) / np.hypot(a.stderr, b.stderr) if b else np.nan
        times = (f"{e.value:,.0f} ± {e.stderr:.0f}" if e else "none" for e in (a, b))
        gap = (areas[0].mean() - areas[1].mean()) / error
        rows.append((f"f{number}", f"{gap:.1f}", f"{TARGETS[target]:.1g}", *times, f"{score:.1f}"))
    table(["function", "gap of the areas, in errors", "target", "jbea", "pycma", "gap"], rows)


def itself(studies=100):
    twins, claims = {"one": es.cma, "other": es.cma}, 0
    for key in range(studies):
        options = {"dims": 2, "budget": 200, "restarts": "independent"}
        claims += bool(jbea.benchmark(twins, "bbob:1,8,15,21", key=key, **options).differences)
    print(f"CMA-ES is said to differ from itself in {claims} of {studies} studies")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["study", "pycma", "agreement", "itself"])
    parser.add_argument("--runs", type=int, default=15)
    arguments = parser.parse_args()
    describe_machine("cma")
    if arguments.part == "study":
        print(timed_study(ALGORITHMS, arguments.runs))
    elif arguments.part == "itself":
        itself()
    elif installed("cocoex", "cma") and arguments.part == "pycma":
        timed_study([es.cma], arguments.runs)
        pycma_study(arguments.runs, DIMS)
    elif installed("cocoex", "cma"):
        agreement(pycma_study(arguments.runs, [5]), 128)
