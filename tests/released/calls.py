"""The calls whose checkpoints are stored, and the built-ins whose members are listed.

Only public names appear, so any release can run them.
"""

from functools import partial

import jax
import numpy as np
from support import GAMMA, Best

import jbea
from jbea import bea, es

WALK = bea.random_walk(bea.normal_target, 2.0)
ELITIST = es.one_plus_one(2)
AR1 = jbea.kernel(lambda x, key: 0.9 * x + 0.19**0.5 * jax.random.normal(key, x.shape))
FEW = {"key": 0, "chains": 64, "steps": 32, "dtype": "float64"}
X = np.linspace(0, 3, 12)


def line(p, x):
    return p["a"] + p["b"] * x


LINE = bea.regression(line, X, 1 + 2 * X + np.sin(7 * X) / 4, {"a": (-5, 5), "b": (0.1, 50)})

# Each takes `checkpoint`. The number says at which chance to save its stored one was cut.
RESUMABLE = {
    "run": (3, partial(jbea.run, WALK, 0.0, **FEW | {"steps": 600}, burn_in=20, thin=200)),
    "convergence_rate": (7, partial(jbea.convergence_rate, ELITIST, **FEW)),
    "expectation": (3, partial(jbea.expectation, WALK, 0.0, "accepted", **FEW)),
    "rate_gradient": (6, partial(jbea.rate_gradient, ELITIST, wrt="kappa", **FEW)),
    "expectation_gradient": (
        3,
        partial(jbea.expectation_gradient, WALK, 0.0, "accepted", wrt="scale", **FEW),
    ),
    "sweep": (4, partial(jbea.sweep, WALK, 0.0, "accepted", over={"scale": [0.3, 2]}, **FEW)),
    "tune": (5, partial(jbea.tune, WALK, 0.0, "accepted", iterations=2, **FEW)),
    "ergodicity": (3, partial(jbea.ergodicity, AR1, [0.0, 0.0], key=0)),
    "mixing": (5, partial(jbea.mixing, WALK, 4.0, key=0, chains=400)),
    "fit": (3, partial(jbea.fit, LINE, key=0, chains=2, population=32)),
    "sample": (2, partial(jbea.sample, GAMMA, key=0, chains=4, population=64, power=100)),
}


STRATEGIES = ["xnes", "csa", "cma", "self_adaptive", "emna", "cross_entropy", "yardstick"]
KERNELS = {name: (es.normalized(getattr(es, name)(3), es.sphere), 1.0) for name in STRATEGIES} | {
    "chain": (es.chain(Best(2), es.sphere, sigma=0.5), 1.0),
    "one_plus_one": (es.normalized(ELITIST, es.sphere, [1, 2]), 3.0),
    "random_walk": (bea.random_walk(bea.laplace_target, proposal="ball"), np.ones(2)),
    "single_chain": (bea.single_chain(GAMMA), 1.0),
    "annealed": (bea.annealed(GAMMA, proposal="normal"), 1.0),
    "incremental": (bea.incremental(GAMMA, [1, 4]), 1.0),
    "canonical": (bea.canonical(GAMMA, population=4, variation="mutation"), np.float64(1)),
}
