"""The reduction on the sphere: against the direct simulation, and its time in high dimension.

python benchmarks/large_n.py [--dim 10000] [TEXT ...]

The cases are named `agreement` and `time`, each followed by a strategy.
"""

import time

import numpy as np
from timing import chosen_cases

import jbea
from jbea import es

SERVED = {
    "one_plus_one": es.one_plus_one,
    "yardstick": es.yardstick,
    **{
        make.__name__ + " mirrored" * mirrored: lambda n, make=make, mirrored=mirrored: make(
            n, population=10, mirrored=mirrored
        )
        for make in (es.xnes, es.csa, es.self_adaptive, es.two_point, es.median_success)
        for mirrored in (False, True)
    },
}

if __name__ == "__main__":
    wanted, dim = chosen_cases(__doc__, "dim", 10_000)
    for name, make in SERVED.items():
        for n in (20, 200) if wanted(f"agreement {name}") else ():
            options = {"chains": 256, "precision": 0.005}
            a, b = (jbea.convergence_rate(make(n), key=r, reduce=r == 1, **options) for r in (0, 1))
            gap = f"{a.status}, {b.status}"
            if a.rate and b.rate:
                errors = (b.rate.value - a.rate.value) / np.hypot(a.rate.stderr, b.rate.stderr)
                gap = f"{errors:.1f} standard errors apart, at n CR = {n * a.rate.value:.4f}"
            print(f"{name}, n = {n}: {gap}", flush=True)
    for name in ("one_plus_one", "xnes", "csa"):
        if wanted(f"time {name}"):
            began = time.perf_counter()
            found = jbea.convergence_rate(SERVED[name](dim), key=0)
            rate = found.rate and f"{dim * found.rate.value:.4f} +- {dim * found.rate.stderr:.4f}"
            seconds = time.perf_counter() - began
            print(
                f"{name}, n = {dim:,}: {found.status}, n CR = {rate}, {seconds:.0f} s", flush=True
            )
