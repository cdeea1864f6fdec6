"""Data growth against annealing on all rows: a logistic regression with 100,000 generated rows.

python benchmarks/growth.py
"""

import time

import jax
import numpy as np
from timing import describe_machine, table

import jbea
from jbea import bea

ROWS, DIM = 100_000, 5


def log_likelihood(beta, row):
    return jax.nn.log_sigmoid(row["sign"] * (row["x"] @ beta))


def logistic_model():
    random = np.random.default_rng(0)
    x = random.standard_normal((ROWS, DIM))
    sign = np.sign(x @ np.linspace(-1, 1, DIM) + random.logistic(size=ROWS))
    return bea.Model(bea.normal(np.zeros(DIM), 10), {"x": x, "sign": sign}, log_likelihood)


def measure(model, grow):
    start = time.perf_counter()
    result = jbea.sample(model, key=0, chains=4, population=256, grow=grow)
    return result, time.perf_counter() - start


if __name__ == "__main__":
    describe_machine()
    model = logistic_model()
    (grown, quick), (annealed, slow) = measure(model, True), measure(model, False)
    table(
        ["", "million row evaluations", "seconds, compilation included", "log evidence"],
        [
            (name, f"{result.evaluations / 1e6:,.0f}", f"{seconds:.1f}", result.log_evidence)
            for name, result, seconds in (("growth", grown, quick), ("annealing", annealed, slow))
        ],
    )
    gaps = (grown.parameters["x"].value - annealed.parameters["x"].value) / annealed.sd["x"]
    print(f"{annealed.evaluations / grown.evaluations:.1f} times fewer evaluations, ", end="")
    print(f"in {quick / slow:.2f} of the time. Means differ by at most {abs(gaps).max():.2f} sd,")
    print(f"and sds by at most {abs(grown.sd['x'] / annealed.sd['x'] - 1).max():.0%}.")
