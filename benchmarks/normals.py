"""The float32 normals of the built-in kernels: moments, tails and independence in 10^9 draws.

python benchmarks/normals.py

The draws are those of chains and steps, with the keys that the engine gives them. It fails if any
figure is over 4 standard errors from its exact value.
"""

import sys

import jax
import numpy as np
from scipy import stats
from timing import table

from jbea.core.draws import normal

CHAINS, STEPS, SIZE = 10_000, 1000, 100
POWERS, TAILS = range(1, 9), (1, 2, 3, 4, 4.5, 5, 5.5)


@jax.jit
def draws(step):
    def of_chain(chain):
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(0), chain), step)
        return normal(key, (SIZE,), np.float32)

    return jax.vmap(of_chain)(np.arange(CHAINS))


def terms(x, before):
    """Yields the name of each statistic, its terms, and their exact mean and variance."""
    power = np.ones_like(x)
    for k in POWERS:
        power, mean = power * x, stats.norm.moment(k)
        yield f"E x^{k}", power, mean, stats.norm.moment(2 * k) - mean**2
    for tail in TAILS:
        chance = stats.norm.sf(tail)
        yield f"P(x > {tail})", x > tail, chance, chance * (1 - chance)
        yield f"P(x < -{tail})", x < -tail, chance, chance * (1 - chance)
    neighbours = {
        "chains": (x[1:], x[:-1]),
        "steps": (x, before),
        "draws": (x[:, 1:], x[:, :-1]),
        "draws of one pair": (x[:, : SIZE // 2], x[:, SIZE // 2 :]),
    }
    for name, (a, b) in neighbours.items():
        yield f"correlation of neighbouring {name}", a * b, 0, 1
        yield f"the same for the squares of {name}", (a * a - 1) * (b * b - 1) / 2, 0, 1


if __name__ == "__main__":
    sums, exact, before = {}, {}, np.asarray(draws(0), float)
    for step in range(1, STEPS + 1):
        x = np.asarray(draws(step), float)
        for name, values, *exact[name] in terms(x, before):
            sums[name] = sums.get(name, 0) + np.array([values.sum(), values.size])
        before = x
    rows = []
    for name, (total, count) in sums.items():
        mean, variance = exact[name]
        rows.append((name, total / count, mean, (total / count - mean) / (variance / count) ** 0.5))
    cells = [(name, f"{found:.6g}", f"{mean:.6g}", f"{gap:.1f}") for name, found, mean, gap in rows]
    table(["", "found", "exact", "gap in standard errors"], cells)
    sys.exit(int(max(abs(row[-1]) for row in rows) > 4))
