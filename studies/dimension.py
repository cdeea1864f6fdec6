"""How does n CR depend on the dimension n, and what is its limit?

python studies/dimension.py [LARGEST]     (by default 1000, which takes some minutes)
"""

import sys

import numpy as np

import jbea
from jbea import es

CASES = {
    "yardstick": es.yardstick,
    "(1+1)": es.one_plus_one,
    "xNES, 10 offspring": lambda dim: es.xnes(dim, population=10),
    "CSA, 10 offspring": lambda dim: es.csa(dim, population=10),
}


def study(make, largest=1000):
    """The dimensions, n CR, and its standard errors."""
    dims = [n for n in (10, 20, 40, 80, 160, 400, 1000) if n <= largest]
    table = jbea.sweep(make, es.sphere, key=0, over={"dim": dims}, chains=128).columns()
    n = np.array(dims)
    return n, n * table["rate"], n * table["stderr"]


def limit(n, value, stderr):
    """Fits a + b / n + c / n^2. The error of a includes its shift when the first n is dropped."""

    def fit(first):
        coefficients, covariance = np.polyfit(
            1 / n[first:], value[first:], 2, w=1 / stderr[first:], cov="unscaled"
        )
        return coefficients[-1], covariance[-1, -1] ** 0.5

    (rough, _), (a, error) = fit(0), fit(1)
    return a, 1.96 * np.hypot(error, a - rough)


if __name__ == "__main__":
    for name, make in CASES.items():
        table = study(make, *map(int, sys.argv[1:]))
        print(
            name,
            *(f"  n = {n:<5} n CR = {x:.4f} +- {e:.4f}" for n, x, e in zip(*table, strict=True)),
            sep="\n",
        )
        print("  limit {:.4f}, 95% within {:.4f}\n".format(*limit(*table)), flush=True)
