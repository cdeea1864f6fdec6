"""NIST's 27 nonlinear regressions from their boxes alone, beside SciPy and pycma.

JBEA_REFERENCE_DATA=FOLDER python benchmarks/nist.py [--solvers jbea] [--seeds 3] [NAME ...]

A run is solved if RSS <= certified RSS * (1 + 1e-6) + 1e-20. jbea's times include compilation
on the first seed of each problem.
"""

import argparse
import json
import os
import statistics
import time
import warnings
from pathlib import Path

import jax
import numpy as np
from scipy import optimize
from timing import describe_machine, installed, table

import jbea
from jbea.core.precision import working_in


class Problem:
    def __init__(self, path, entry):
        self.unbounded = jbea.formula_model(entry["model"], path)
        self.certified = sorted(p["stderr"] for p in entry["parameters"].values())
        bounds = {name: p["bounds"] for name, p in sorted(entry["parameters"].items())}
        self.model = jbea.formula_model(entry["model"], path, bounds)
        self.names, self.box = list(bounds), np.array(list(bounds.values()))
        self.limit = entry["residual_sum_of_squares"] * (1 + 1e-6) + 1e-20

        def residuals(x):
            parameters = dict(zip(self.names, x, strict=True))
            return self.model.data["y"] - self.model.response.curve.function(
                parameters, self.model.data["x"]
            )

        self.compiled = jax.jit(residuals)

    def residuals(self, x):
        return np.clip(np.nan_to_num(self.compiled(x), nan=1e100), -1e100, 1e100)

    def rss(self, x):
        return float(np.sum(self.residuals(x) ** 2))

    def stderr_gap(self, result):
        """The largest relative distance from the certified ones, in any order of the terms."""
        return np.abs(np.sort(np.diag(result.covariance) ** 0.5) / self.certified - 1).max()


def evolution(problem, seed):
    """The default tolerance, 0.01, stops far short of what counts as solved."""
    return optimize.differential_evolution(problem.rss, problem.box, seed=seed, tol=1e-8).fun


def least_squares(problem, seed):
    start = np.random.default_rng(seed).uniform(*problem.box.T)
    return 2 * optimize.least_squares(problem.residuals, start, bounds=problem.box.T).cost


def pycma(problem, seed):
    import cma

    low, high = problem.box.T
    start = np.random.default_rng(seed).uniform(size=len(low))
    options = {"bounds": [0, 1], "maxfevals": 30_000, "seed": seed + 1, "verbose": -9}
    return cma.fmin2(lambda u: problem.rss(low + u * (high - low)), start, 0.3, options)[1].best.f


SOLVERS = {
    "jbea": lambda problem, seed: jbea.fit(problem.model, key=seed),
    "jbea-no-polish": lambda problem, seed: jbea.fit(problem.model, key=seed, polish=False),
    "jbea-no-bounds": lambda problem, seed: jbea.fit(problem.unbounded, key=seed),
    "differential_evolution": evolution,
    "least_squares": least_squares,
    "pycma": pycma,
}


def measure(solver, problems, seeds):
    solved, times, wrong, fine, gaps = 0, [], 0, 0, [0.0]
    for name, problem in problems.items():
        for seed in range(seeds):
            start = time.perf_counter()
            result = SOLVERS[solver](problem, seed)
            times.append(time.perf_counter() - start)
            good = getattr(result, "residual_sum_of_squares", result) <= problem.limit
            status = getattr(result, "status", None)
            solved, fine, wrong = (
                solved + good,
                fine + (status == "ok"),
                wrong + (status == "ok" and not good),
            )
            if status == "ok" and good:
                gaps.append(problem.stderr_gap(result))
            if status and (status != "ok" or not good or gaps[-1] > 0.1):
                print(f"{solver}, {name}, seed {seed}: solved {good}, {status}. {result.message}")
    own = [fine, wrong, f"{max(gaps):.1%}"] if status else [""] * 3
    return (
        solver,
        f"{solved} of {len(times)}",
        f"{statistics.median(times):.2f}",
        f"{max(times):.1f}",
        *own,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--solvers", default=",".join(SOLVERS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if "JBEA_REFERENCE_DATA" not in os.environ:
        parser.error("set JBEA_REFERENCE_DATA to a folder that holds nist/problems.json")
    folder = Path(os.environ["JBEA_REFERENCE_DATA"]) / "nist"
    entries = json.loads((folder / "problems.json").read_text())
    describe_machine("scipy", "cma")
    solvers = [name for name in arguments.solvers.split(",") if name != "pycma" or installed("cma")]
    warnings.simplefilter("ignore", RuntimeWarning)  # the peers overflow far from the optimum
    with working_in("float64"):
        problems = {n: Problem(folder / f"{n}.csv", entries[n]) for n in arguments.names or entries}
        rows = [measure(solver, problems, arguments.seeds) for solver in solvers]
    header = ["solver", "solved", "median s", "longest s", "ok", "ok but unsolved", "worst stderr"]
    table(header, rows)
