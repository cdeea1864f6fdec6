"""Runs every analysis as on a TPU and its host, and prints what was compiled for each.

Two CPU devices play the parts. Both get the programs that an accelerator would, so the host's are
what a GPU would get in float64. The hook is inside JAX, so that no operation escapes it.
"""

import inspect
import json
import re
import sys
from functools import partial

import jax
import numpy as np
from jax._src import compiler
from support import GAMMA

import jbea
from jbea import bea, es, mcmc
from jbea.core import devices
from jbea.engine import backend

WALK, X = bea.random_walk(bea.normal_target, 1.5), np.ones(2)
MALA, CMA = mcmc.mala(bea.normal_target, 0.7, preconditioner=np.eye(2)), es.cma(2)
FEW, T = {"key": 0, "chains": 64, "steps": 32}, np.linspace(0, 3, 12)
LINE = jbea.formula_model("y = a*t", {"t": T, "y": T + np.sin(7 * T)}, {"a": (0, 9)})


def fitted():
    result = jbea.fit(LINE, key=0, population=32, profile=True)
    return result.predict(T), result.predict(T, band="prediction")


def sampled(**options):
    result = jbea.sample(LINE, key=0, chains=4, **options)
    return result.predict(T), result.expectation(lambda p: p["a"] ** 2)


CALLS = {
    "run": partial(jbea.run, bea.canonical(GAMMA, population=16), key=0, chains=2, steps=2),
    "convergence_rate": partial(jbea.convergence_rate, CMA, es.ellipsoid(rotated=True), **FEW),
    "local rate": partial(jbea.convergence_rate, CMA, es.rosenbrock, local=True, **FEW),
    "runtime": partial(jbea.runtime, CMA, key=0, chains=16, budget=200),
    "expectation": partial(jbea.expectation, MALA, X, **FEW),
    "rate_gradient": partial(jbea.rate_gradient, es.xnes(2), wrt="c_sigma", **FEW),
    "expectation_gradient": partial(
        jbea.expectation_gradient, WALK, X, "accepted", wrt="scale", **FEW
    ),
    "sweep": partial(jbea.sweep, WALK, X, "accepted", over={"scale": [1, 2]}, **FEW),
    "tune": partial(jbea.tune, WALK, X, "squared_jump", iterations=2, **FEW),
    "compare": partial(jbea.compare, [WALK, MALA], X, "accepted", **FEW),
    "differentiable_rate": lambda: jax.grad(
        lambda c: jbea.differentiable_rate(es.xnes(2, c_sigma=c), key=0, chains=64)
    )(1.0),
    "ergodicity of a strategy": partial(
        jbea.ergodicity, es.normalized(es.xnes(2), es.sphere), key=0
    ),
    "ergodicity of a sampler": partial(jbea.ergodicity, WALK, 1.0, key=0),
    "mixing": partial(jbea.mixing, MALA, X, key=0, chains=400, dtype="float32"),
    "diagnostics": partial(jbea.diagnostics, WALK, 1.0, key=0),
    "independence_rate": partial(jbea.independence_rate, bea.single_chain(GAMMA), key=0),
    "fit": fitted,
    "sample": partial(sampled, population=256),
    "sample by gradients": partial(sampled, moves="gradients"),
    "minimize": partial(jbea.minimize, es.sphere, X, key=0, budget=200),
    "minimize on the host": partial(jbea.minimize, es.sphere, X, key=0, budget=200, host=True),
}

if __name__ == "__main__":
    CARD, HOST = jax.local_devices()
    devices.local = lambda platform=None: (HOST if platform else CARD,)
    devices.platform_of = lambda device: "tpu" if device == CARD else "gpu"
    backend.Accelerator.scale, backend.Accelerator.fixed_chunks = 1, (1,)
    backend.Accelerator.chunk_length = lambda *_: 16

    seen, compile_ = [], compiler.compile_or_get_cached

    def recording(*arguments, **options):
        given = inspect.signature(compile_).bind(*arguments, **options).arguments
        text, where = (
            str(given["computation"]),
            "card" if CARD in list(given["executable_devices"]) else "host",
        )
        products = [
            line for line in text.splitlines() if re.search(r"stablehlo\.(dot|conv\w+n)", line)
        ]
        found = {"float64": bool(re.search(r"[<x]f64>", text)), "callback": "callback" in text}
        found |= {"products": len(products), "coarse": sum("HIGHEST" not in p for p in products)}
        seen.append({"call": name, "on": where, **found})
        return compile_(*arguments, **options)

    compiler.compile_or_get_cached = recording
    for name in list(CALLS)[int(sys.argv[1]) :: int(sys.argv[2])]:
        CALLS[name]()
    print(json.dumps(seen))
