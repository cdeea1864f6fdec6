"""What do tuned constants gain over the defaults, on the sphere and where they were not tuned?

python studies/tuning.py
"""

import numpy as np

import jbea
from jbea import es

CASES = [
    (es.xnes(10), "c_sigma,c_m"),
    (es.xnes(10), "c_sigma,c_m,weights"),
    (es.csa(10), "c_sigma,damping"),
    (es.csa(10), "c_sigma,damping,c_m,weights"),
]
OTHER = es.ellipsoid(100)


def gains():
    for strategy, wrt in CASES:
        tuned = jbea.tune(strategy, es.sphere, key=0, wrt=wrt)
        before, after = (
            jbea.convergence_rate(s, OTHER, key=1) for s in (strategy, tuned.algorithm)
        )
        other = f"{after.rate.value / before.rate.value - 1:+.1%}" if after.rate else after.status
        constants = {name: np.round(x, 3).tolist() for name, x in tuned.constants.items()}
        old, new = tuned.initial.value, tuned.rate.value
        print(f"{strategy.name} {constants}")
        print(f"  sphere: {old:.4f} to {new:.4f} ({new / old - 1:+.1%})")
        print(f"  ellipsoid of condition 100: {other}", flush=True)


def against_a_sweep():
    """From poor constants, beside the best point of a fine grid."""
    for poor, over in [
        (es.xnes(10, c_sigma=0.1, c_m=0.2), {"c_sigma": (1, 3), "c_m": (0.7, 2)}),
        (es.csa(10, c_sigma=0.05, damping=5), {"c_sigma": (0.15, 1), "damping": (0.15, 1.5)}),
    ]:
        tuned = jbea.tune(poor, key=0, wrt=list(over))
        grid = {name: np.geomspace(*ends, 16) for name, ends in over.items()}
        best = max(
            (p for p in jbea.sweep(poor, key=1, over=grid).points if p.rate),
            key=lambda p: p.rate.value,
        )
        print(f"{poor.name}: tuned {tuned.rate.value:.4f} at {tuned.constants}")
        print(f"  swept {best.rate.value:.4f} at {best.constants}", flush=True)


if __name__ == "__main__":
    gains()
    against_a_sweep()
