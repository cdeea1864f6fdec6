"""Data growth against annealing on all rows: a logistic regression with 100,000 generated rows.

python benchmarks/growth.py
"""

import time

import jax
import numpy as np
from timing import describe_machine, table

import jbea
from jbea import bea

ROWS, DIM, SEEDS = 100_000, 5, 4
OPTIONS = {"chains": 4, "population": 256, "moves": "differences"}


def log_likelihood(beta, row):
    return jax.nn.log_sigmoid(row["sign"] * (row["x"] @ beta))


def logistic_model():
    random = np.random.default_rng(0)
    x = random.standard_normal((ROWS, DIM))
    sign = np.sign(x @ np.linspace(-1, 1, DIM) + random.logistic(size=ROWS))
    return bea.Model(bea.normal(np.zeros(DIM), 10), {"x": x, "sign": sign}, log_likelihood)


def measure(model, grow):
    """The results and the seconds of each seed, and what compilation adds to the first."""
    results, seconds = [], []
    for seed in (0, *range(SEEDS)):
        start = time.perf_counter()
        results.append(jbea.sample(model, key=seed, grow=grow, **OPTIONS))
        seconds.append(time.perf_counter() - start)
    return results[1:], seconds[1:], seconds[0] - seconds[1]


def row(name, results, seconds, compiling):
    millions = [result.evaluations / 1e6 for result in results]
    evaluations = f"{np.mean(millions):,.0f} ({min(millions):,.0f} to {max(millions):,.0f})"
    return name, evaluations, f"{np.mean(seconds):.1f}", f"{compiling:.1f}", results[0].log_evidence


if __name__ == "__main__":
    describe_machine()
    model = logistic_model()
    growth, annealing = measure(model, True), measure(model, False)
    table(
        ["", "million row evaluations", "seconds", "compilation", "log evidence, first seed"],
        [row("growth", *growth), row("annealing", *annealing)],
    )
    pairs = list(zip(growth[0], annealing[0], strict=True))
    means = max(
        abs((a.parameters["x"].value - b.parameters["x"].value) / b.sd["x"]).max() for a, b in pairs
    )
    sds = max(abs(a.sd["x"] / b.sd["x"] - 1).max() for a, b in pairs)
    print(f"Means differ by at most {means:.2f} sd, and sds by at most {sds:.0%}.")
