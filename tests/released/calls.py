"""One small call of each public function. Only public names appear, so any release can run them.

The calls are short, or in float64, so that another processor's rounding does not part the chains.
"""

from functools import partial

import jax
import jax.numpy as jnp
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


def skewed(x):
    """In two dimensions and with no symmetry, so that no search ends in a tie."""
    return -jnp.sum(x**2) / 2 + 0.3 * x[0] * x[1] - jnp.logaddexp(x[0], 0)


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


def stepped(kernel, start):
    """The fields of a state after three steps, by their paths."""

    def three(key):
        state = kernel.init(start, key)
        first = jax.tree.map(jnp.asarray, kernel.step(state, key))
        keys = jax.random.split(key, 2)
        return jax.lax.scan(lambda state, key: (kernel.step(state, key), None), first, keys)[0]

    with jax.enable_x64():
        quick = {"xla_backend_optimization_level": 0}
        state = jax.jit(three, compiler_options=quick)(jax.random.key(0))
    return {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(state)}


def values():
    x = jnp.array([0.3, -1.2, 2.0])
    functions = {
        "sphere": es.sphere,
        "linear": es.linear,
        "rosenbrock": es.rosenbrock,
        "rastrigin": es.rastrigin,
        "ellipsoid": es.ellipsoid(30, rotated=True),
        "p_norm": es.p_norm(3),
        "star": es.star(),
        "transformed": es.transformed(es.sphere, "log"),
        "noisy": es.noisy(es.sphere, 0.2),
        "ranks": es.ranks,
        "normal_target": bea.normal_target,
        "laplace_target": bea.laplace_target,
        "cauchy_target": bea.cauchy_target,
        "student_t_target": bea.student_t_target(),
        "uniform": bea.uniform([-3] * 3, 3).log_prob,
        "normal": bea.normal(1, 2).log_prob,
        "flat": bea.flat().log_prob,
        "log_uniform": lambda x: bea.log_uniform(0.1, 9).sample(jax.random.key(0)),
        "geometric": bea.geometric(2, 0.9),
        "logarithmic": bea.logarithmic(2),
        "Model": lambda x: GAMMA.posterior(2)(x[0]),
        "regression": lambda x: LINE.posterior()({"a": x[0], "b": x[2]}),
    }
    return jax.jit(lambda x: {name: f(x) for name, f in functions.items()})(x)


def slope_of_the_acceptance():
    def accepted(scale):
        walk = bea.random_walk(bea.normal_target, scale)
        return jbea.differentiable_expectation(walk, 0.0, "accepted", key=0, chains=256, steps=64)

    with jax.enable_x64():
        return jax.value_and_grad(accepted)(2.0)


def short_rate():
    with jax.enable_x64():
        return jbea.differentiable_rate(ELITIST, key=0, chains=256, steps=32)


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

NUMBERS = (
    {name: call for name, (_, call) in RESUMABLE.items()}
    | {f"steps of {name}": partial(stepped, *given) for name, given in KERNELS.items()}
    | {
        "values": values,
        "run in float32": partial(
            jbea.run, es.normalized(es.xnes(10), es.sphere), 1.0, key=0, chains=8, steps=5
        ),
        "ergodicity of a strategy": partial(
            jbea.ergodicity, es.normalized(es.emna(10), es.sphere), key=0
        ),
        "ergodicity of a walk": partial(
            jbea.ergodicity, bea.random_walk(skewed), [0.0, 0.0], key=0
        ),
        "decay": partial(jbea.decay, AR1, [0.0, 0.0], key=0, chains=2048),
        "diagnostics": partial(jbea.diagnostics, AR1, [0.0, 0.0], key=0),
        "drift": partial(jbea.drift, AR1, [0.0, 0.0], key=0),
        "minorization": partial(jbea.minorization, AR1, [0.0, 0.0], key=0),
        "differentiable_expectation": slope_of_the_acceptance,
        "differentiable_rate": short_rate,
        "independence_rate": partial(jbea.independence_rate, bea.single_chain(GAMMA), key=0),
        "invariance": partial(jbea.invariance, Best(3, floor=1e-20), key=0),
        "irreducibility": partial(jbea.irreducibility, WALK),
        "minimize": partial(jbea.minimize, es.sphere, [1.0, 2.0], key=0, budget=100, host=True),
        "nested_rhat": partial(jbea.nested_rhat, np.sin(np.arange(24)).reshape(2, 3, 4)),
        "scaling_invariance": partial(jbea.scaling_invariance, es.rastrigin, 4, key=0),
        "spectrum": partial(jbea.spectrum, WALK, 4.0),
        "stationary_distribution": partial(  # on a slope, differences in rounding die out
            jbea.stationary_distribution, es.normalized(ELITIST, es.linear), key=0
        ),
        "step_size_growth": partial(jbea.step_size_growth, ELITIST, key=0, chains=64),
        "tails": partial(jbea.tails, bea.random_walk(skewed), [0.0, 0.0], key=0),
    }
)


def numbers_of(found):
    """What a call gave, as plain data. The versions and the wording may change."""
    if isinstance(found, jbea.Result):
        found = found.to_dict()
    if isinstance(found, dict):
        left_out = ("versions", "message", "note")
        return {name: numbers_of(x) for name, x in found.items() if name not in left_out}
    if isinstance(found, list | tuple):
        return [numbers_of(entry) for entry in found]
    return np.asarray(found).tolist() if isinstance(found, jax.Array | np.generic) else found
