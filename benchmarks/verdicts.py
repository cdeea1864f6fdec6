"""The verdicts of `jbea.ergodicity` on cases whose answer is known, over several seeds.

python benchmarks/verdicts.py [--seeds 10] [TEXT ...]

The first seed of a case includes its compilation.
"""

import time
from collections import Counter

import jax.numpy as jnp
import numpy as np
from problems import known
from timing import chosen_cases, installed

import jbea
from jbea import bea, es

GEOMETRIC, NOT, OPEN = {"geometric"}, {"not_geometric"}, {"inconclusive"}


@jbea.pytree
class Floored:
    """xNES with a least step size."""

    inner: object
    dim: int = jbea.static()

    def init(self, mean, sigma):
        return self.inner.init(mean, sigma)

    def ask(self, state, key):
        return self.inner.ask(state, key)

    def tell(self, state, values):
        state = self.inner.tell(state, values)
        return state._replace(sigma=jnp.maximum(state.sigma, 1e-8))


def ridges(x):
    return -(x[0] ** 2) - x[1] ** 2 - (x[0] * x[1]) ** 2


def cases():
    def strategy(name, made, f, expected):
        return name, es.normalized(made, f), None, expected

    def walk(name, target, dim, expected):
        kernel = bea.random_walk(target, 2.38 / dim**0.5)
        return f"random walk, {name}, dim {dim}", kernel, np.zeros(dim), expected

    functions = {"sphere": es.sphere} | {f"ellipsoid {c}": es.ellipsoid(c) for c in (10, 100)}
    stable = {
        "xnes": es.xnes(10),
        "csa": es.csa(10),
        "csa c_sigma=1": es.csa(10, c_sigma=1),
        "self-adaptive": es.self_adaptive(10),
        "one-plus-one": es.one_plus_one(10),
    }
    for name, made in stable.items():
        for where, f in functions.items():
            yield strategy(f"{name}, {where}", made, f, GEOMETRIC)
    yield strategy("xnes, ellipsoid 1e6", es.xnes(10), es.ellipsoid(1e6), GEOMETRIC | OPEN)
    yield strategy("emna", es.emna(10), es.sphere, NOT)
    yield strategy("cross-entropy", es.cross_entropy(10), es.sphere, NOT)
    yield strategy("xnes, sum sqrt abs(x), dim 4", es.xnes(4), es.p_norm(0.5), NOT)
    for made in (es.xnes, es.self_adaptive, lambda *a, **k: es.csa(*a, **k, c_sigma=1)):
        two = made(10, population=2)
        yield strategy(f"{two.name}, 2 offspring", two, es.sphere, NOT | OPEN)
    yield strategy("least step size", Floored(es.xnes(10), 10), es.sphere, OPEN)
    for dim in (1, 10):
        yield walk("normal", bea.normal_target, dim, GEOMETRIC)
        yield walk("laplace", bea.laplace_target, dim, GEOMETRIC)
    yield walk("cauchy", bea.cauchy_target, 1, NOT)
    yield walk("student-t", bea.student_t_target(), 1, NOT)
    yield walk("ridges", ridges, 2, NOT)
    model = bea.Model(bea.normal(), [1.0], lambda mean, y: -((y - mean) ** 2) / 2)
    yield "single chain", bea.single_chain(model), None, GEOMETRIC
    for library in ["jbea"] + ["blackjax"] * installed("blackjax"):
        for name, kernel, start, geometric in known.cases(library):
            yield name, kernel, start, GEOMETRIC if geometric else NOT


if __name__ == "__main__":
    wanted, seeds = chosen_cases(__doc__, "seeds", 10)
    print("| case | verdicts | as expected | longest s |\n| --- | --- | --- | --- |")
    for name, kernel, start, expected in cases():
        if wanted(name):
            verdicts, longest = Counter(), 0.0
            for seed in range(seeds):
                began = time.perf_counter()
                verdicts[jbea.ergodicity(kernel, start, key=seed).verdict] += 1
                longest = max(longest, time.perf_counter() - began)
            right = sum(verdicts[verdict] for verdict in expected)
            cells = name, ", ".join(verdicts), f"{right} of {seeds}", f"{longest:.1f}"
            print(f"| {' | '.join(cells)} |", flush=True)
