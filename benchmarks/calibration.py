"""How often each kind of 95% interval covers a known truth.

python benchmarks/calibration.py [--runs 200] [TEXT ...]

Over 200 runs, a share of 95% is measured to within 3 points.
"""

import sys
from collections import defaultdict
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats
from timing import chosen_cases

import jbea
from jbea import bea, es

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from quadrature import one_plus_one

PLUS, EXACT = es.one_plus_one(2), one_plus_one(2, cells=96)
SLOPE = (one_plus_one(2, 0.34333).rate - one_plus_one(2, 0.32333).rate) / 0.02
WALK = bea.random_walk(bea.normal_target, 2.0)
AR = jbea.kernel(lambda x, key: 0.9 * x + jax.random.normal(key, x.shape))
SMALL = {"chains": 64, "steps": 256}
Y = np.array([0.3, 1.9, 1.1, 0.8])


def refresh(x, key):
    first, second = jax.random.split(key)
    return jnp.where(jax.random.bernoulli(first, 0.25), jax.random.normal(second), x)


REFRESH = jbea.kernel(refresh, coupled_step=lambda x, y, key: (refresh(x, key), refresh(y, key)))
NORMAL = bea.Model(bea.normal(), Y, lambda mean, y: jax.scipy.stats.norm.logpdf(y, mean))
EVIDENCE = stats.multivariate_normal(cov=np.eye(4) + 1).logpdf(Y)


def squared_jump(scale):
    return 2 / np.pi * scale**2 * (np.arctan(2 / scale) - 2 * scale / (4 + scale**2))


def bowl(x):
    return 1 + jnp.sum(x**2)


def saturation(p, x):
    return p["top"] * (1 - jnp.exp(-p["speed"] * x))


def rate(key):
    yield "rate", jbea.convergence_rate(PLUS, key=key, **SMALL).rate, EXACT.rate


def rate_gradient(key):
    found = jbea.rate_gradient(PLUS, key=key, wrt="kappa", **SMALL).gradient
    yield "gradient", found and found["kappa"], SLOPE


def step_size_growth(key):
    found = jbea.step_size_growth(PLUS, key=key, chains=256)
    root = optimize.brentq(lambda a: np.exp(-a / 3) + np.exp(a / 12) - 2, 1, 20)
    yield "log_eta", found.log_eta, 1 / 8
    yield "largest_exponent", found.largest_exponent, root


def stationary_distribution(key):
    found = jbea.stationary_distribution(es.normalized(PLUS, es.sphere), key=key)
    yield "mean_norm", found.mean_norm, EXACT.mean_norm
    yield "clt_variance", found.clt_variance, EXACT.clt_variance


def run(key):
    yield "mean", jbea.run(WALK, 0.0, key=key, burn_in=100, **SMALL).mean["accepted"], 0.5


def expectation(key):
    yield "mean", jbea.expectation(WALK, 10.0, "accepted", key=key, **SMALL).mean, 0.5


def expectation_gradient(key):
    found = jbea.expectation_gradient(WALK, 0.0, "accepted", key=key, wrt="scale", **SMALL).gradient
    yield "gradient", found and found["scale"], -1 / (2 * np.pi)


def sweep(key):
    found = jbea.sweep(WALK, 0.0, "squared_jump", key=key, over={"scale": [1, 5]}, **SMALL)
    yield "mean", found.points[1].mean, squared_jump(5)


def tune(key):
    poor = bea.random_walk(bea.normal_target, 1.0)
    found = jbea.tune(poor, 0.0, "squared_jump", key=key, iterations=4, **SMALL)
    reached = squared_jump(found.constants["scale"])
    yield "mean", found.mean, reached
    yield "gain", found.gain, reached - squared_jump(1)


def mixing(key):
    yield (
        "total_variation",
        jbea.mixing(REFRESH, 3.0, key=key, chains=2048).total_variation[5],
        0.75**5,
    )


def drift(key):
    found = jbea.drift(AR, np.zeros(4), key=key, lyapunov=bowl, radii=[15])
    yield "ratios", found.ratios[0], (5 + 0.81 * 15**2) / (1 + 15**2)


def independence_rate(key):
    top = stats.norm.logpdf(Y, Y.mean()).sum()
    found = jbea.independence_rate(bea.single_chain(NORMAL), key=key)
    yield "rate", found.rate, 1 - np.exp(EVIDENCE - top)


def sample(key):
    found = jbea.sample(NORMAL, key=key)
    yield "parameters", found.parameters and found.parameters["x"], Y.sum() / 5
    yield "log_evidence", found.log_evidence, EVIDENCE


def fit(key):
    x = np.linspace(0.5, 8, 12)
    y = 10 * (1 - np.exp(-x / 2)) + np.random.default_rng(key).normal(0, 0.3, 12)
    model = bea.regression(saturation, x, y, {"top": (1, 100), "speed": (0.01, 10)})
    yield "parameters", jbea.fit(model, key=key).parameters["speed"], 0.5


CASES = [
    *(rate, rate_gradient, step_size_growth, stationary_distribution, run, expectation),
    *(expectation_gradient, sweep, tune, mixing, drift, independence_rate),
    *(sample, fit),
]

if __name__ == "__main__":
    wanted, runs = chosen_cases(__doc__, "runs", 200)
    print("| function | interval | runs with one | covered |\n| --- | --- | --- | --- |")
    for case in (c for c in CASES if wanted(c.__name__)):
        covered = defaultdict(list)
        for key in range(runs):
            for name, found, truth in case(key):
                covered[name] += [found.interval[0] <= truth <= found.interval[1]] if found else []
        for name, hits in covered.items():
            share = f"{np.mean(hits):.1%}" if hits else "none"
            print(f"| `{case.__name__}` | `{name}` | {len(hits)} | {share} |", flush=True)
