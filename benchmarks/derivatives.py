"""Every strategy's derivatives, beside large differences of independent long runs.

python benchmarks/derivatives.py
"""

import dataclasses

import numpy as np
from timing import describe_machine, table

import jbea
from jbea import es

STRATEGIES = [es.xnes(5), es.csa(5), es.self_adaptive(5), es.one_plus_one(5), es.cma(5)]
STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}


def difference(strategy, f, name):
    value, means, errors = getattr(strategy, name), [], []
    for key, offset in enumerate(STENCIL, 1):
        changed = dataclasses.replace(strategy, **{name: value * (1 + 0.12 * offset)})
        rate = jbea.convergence_rate(changed, f, key=key, chains=1024, steps=2000).rate
        means.append(rate.value)
        errors.append(rate.stderr)
    weights = np.array(list(STENCIL.values())) / (0.12 * value)
    return weights @ means, np.linalg.norm(weights * errors)


if __name__ == "__main__":
    describe_machine()
    rows = []
    for strategy in STRATEGIES:
        for label, f in (("sphere", es.sphere), ("ellipsoid", es.ellipsoid(10))):
            for name, found in jbea.rate_gradient(strategy, f, key=0).gradient.items():
                value, stderr = difference(strategy, f, name)
                apart = (found.value - value) / np.hypot(found.stderr, stderr)
                figures = f"{found.value:.4f} +- {found.stderr:.4f}", f"{value:.4f} +- {stderr:.4f}"
                rows.append((strategy.name, label, name, *figures, f"{apart:+.1f}"))
    table(["strategy", "function", "constant", "gradient", "difference", "errors apart"], rows)
