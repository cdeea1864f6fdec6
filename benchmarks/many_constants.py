"""Gradients and tuning in many constants: their cost, their accuracy, and pycma's search.

python benchmarks/many_constants.py [--key 0] [TEXT ...]

For times with compilation, and for the memory, run one case in each process.
"""

import resource
import time

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from problems.constants import NetworkWalk, acceptance, random_network, slow_rule
from timing import chosen_cases, installed, seconds

import jbea
from jbea import es

GAINS = 0.12, 0.124  # rates of CSA in dimension 10 to reach. Its default has 0.073, its best 0.1245


def cost():
    """Of a gradient in the 97 weights of a rule, beside its rate, with the same `precision`."""
    rule = jbea.tune(slow_rule(), key=0, iterations=8).algorithm
    for key, label in enumerate(("with compilation", "without")):
        sizes = {"key": key, "precision": 0.0025}
        value = seconds(lambda sizes=sizes: jbea.convergence_rate(rule, **sizes).rate.value)
        slopes = seconds(lambda sizes=sizes: jbea.rate_gradient(rule, **sizes).rate.value)
        print(f"{label}: the rate {value:.1f} s, the gradient {slopes:.1f} s")


def closed_form(hidden):
    weights = random_network(hidden, np.random.default_rng(0))
    began = time.perf_counter()
    found = jbea.expectation_gradient(NetworkWalk(weights), 0.0, "accepted", key=0).gradient
    truth = ravel_pytree(jax.grad(lambda w: acceptance(NetworkWalk(w).log_scale()))(weights))[0]
    value, stderr = (
        ravel_pytree({name: getattr(found[f"weights.{name}"], part) for name in weights})[0]
        for part in ("value", "stderr")
    )
    cosine = value @ truth / np.linalg.norm(value) / np.linalg.norm(truth)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    cover, taken = np.mean(abs(value - truth) < 1.96 * stderr), time.perf_counter() - began
    print(
        f"{truth.size:,} weights: cosine {cosine:.3f}, {cover:.1%} cover, "
        f"{taken:.0f} s, {memory:.2f} GB"
    )


def rule():
    began = time.perf_counter()
    found = jbea.tune(slow_rule(), es.sphere, key=0)
    print(
        f"{found.status}: from {found.initial} to {found.rate}, {time.perf_counter() - began:.0f} s"
    )


def by_tune(key):
    began = time.perf_counter()
    found = jbea.tune(es.csa(10), es.sphere, key=key, wrt="c_sigma,damping")
    print(f"tune: {found.rate.value:.4f} in {time.perf_counter() - began:.1f} s")


def by_pycma(key):
    """In tune's coordinates, on rates to 1%. It stops as soon as a value reaches each gain."""
    import cma

    began, given, best = time.perf_counter(), es.csa(10), 0.0
    start = [np.log(given.c_sigma / (1 - given.c_sigma)), np.log(given.damping)]
    search = cma.CMAEvolutionStrategy(start, 0.5, {"seed": key + 1, "verbose": -9})
    for gain in GAINS:
        while best < gain:
            points, rates = search.ask(), []
            for logit, log in points:
                strategy = es.csa(10, c_sigma=1 / (1 + np.exp(-logit)), damping=np.exp(log))
                found = jbea.convergence_rate(strategy, key=key + len(rates), precision=0.01)
                rates.append(found.rate.value if found.rate else 0.0)
            search.tell(points, [-rate for rate in rates])
            best = max(rates)
        print(
            f"pycma: {best:.4f} in {time.perf_counter() - began:.1f} s, {search.countevals} rates"
        )


if __name__ == "__main__":
    wanted, key = chosen_cases(__doc__, "key", 0)
    cases = {
        "rule": rule,
        "cost": cost,
        "100": lambda: closed_form(25),
        "many": lambda: closed_form(2500),
    }
    cases |= {"tune": lambda: by_tune(key)} | (
        {"pycma": lambda: by_pycma(key)} if installed("cma") else {}
    )
    for name in filter(wanted, cases):
        cases[name]()
