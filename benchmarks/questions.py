"""The time to a first answer: everyday questions, each in a fresh process with an empty cache.

python benchmarks/questions.py [TEXT ...] [--runs 3]

A floor is the time to import JAX and to compile one addition, in the same run. jbea's source is
first compiled to bytecode, as an installation does, and as JAX's is.
"""

import compileall
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

import jbea
from jbea import bea, es, interop, mcmc

FLOOR = "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"


def own_strategy():
    return runpy.run_path(str(Path(__file__).parents[1] / "examples/mine.py"))["Best"](5)


def own_rate():
    return jbea.convergence_rate(own_strategy(), key=0)


def own_verdict():
    return jbea.ergodicity(es.normalized(own_strategy(), es.sphere), key=0)


def evosax_rate():
    from evosax.algorithms import SNES

    return jbea.convergence_rate(interop.from_evosax(SNES(10, jnp.zeros(10))), key=0)


def cma_40():
    return jbea.convergence_rate(es.cma(40), key=0, precision=0.01)


def yardstick_1000():
    return jbea.convergence_rate(es.yardstick(1000), key=0, precision=0.003)


def gibbs_mixing():
    """Ten Poisson rates under a gamma prior, on generated counts."""
    random = np.random.default_rng(0)
    exposures = random.uniform(1, 100, 10)
    counts = random.poisson(exposures * random.gamma(1.8, 0.4, 10))

    def rates(state, key):
        return {"rate": jax.random.gamma(key, 1.8 + counts) / (state["beta"] + exposures)}

    def beta(state, key):
        return {"beta": jax.random.gamma(key, 18.0) / (1 + state["rate"].sum())}

    return jbea.mixing(mcmc.gibbs(rates, beta), {"rate": jnp.ones(10), "beta": 1.0}, key=0)


def two_modes():
    def log_density(x):
        return jnp.logaddexp(-(x**2) / 2, -((x - 40) ** 2) / 2)

    return jbea.mixing(mcmc.random_walk(log_density, 1.0), 0.0, key=0)


def nuts_mixing():
    import blackjax

    kernel = interop.from_blackjax(blackjax.nuts, bea.normal_target, step_size=0.5)
    return jbea.mixing(kernel, jnp.ones(5), key=0)


def tune_walk():
    walk = mcmc.random_walk(bea.normal_target, 0.2)
    return jbea.tune(walk, jnp.zeros(20), "squared_jump", key=0, wrt="scale")


def fit_million_rows():
    x = np.linspace(0, 5, 10**6)
    y = np.random.default_rng(0).normal(3 * np.exp(-0.7 * x), 0.1)
    bounds = {"a": (0, 10), "k": (0, 5)}
    return jbea.fit(jbea.formula_model("y = a*exp(-k*x)", {"x": x, "y": y}, bounds), key=0)


def fit_30_columns():
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.normal(size=300) for i in range(30)}
    formula = "y = " + " + ".join(f"b{i}*x{i}" for i in range(30))
    table = columns | {"y": random.normal(sum(columns.values()))}
    return jbea.fit(jbea.formula_model(formula, table), key=0)


QUESTIONS = [own_rate, own_verdict, evosax_rate, cma_40, yardstick_1000, gibbs_mixing, two_modes]
QUESTIONS += [nuts_mixing, tune_walk, fit_million_rows, fit_30_columns]


def by_hand():
    """A peer for `own_rate`: the mean of ln eta in one plain JAX program, with no checks."""
    strategy = own_strategy()

    def step(state, key):
        candidates, state = strategy.ask(state, key)
        state = strategy.tell(state, jax.vmap(es.sphere)(candidates))
        return state._replace(mean=state.mean / state.sigma, sigma=1.0, draws=None), state.sigma

    def chain(key):
        first = strategy.init(jnp.ones(5), 1.0)._replace(draws=None)
        return jnp.log(jax.lax.scan(step, first, jax.random.split(key, 384))[1][64:]).mean()

    rates = -np.asarray(jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), 4096)))
    return SimpleNamespace(status=f"{rates.mean():.4f}")


def report(name):
    """Prints the status, and how many programs JAX compiled: in all, and large ones."""
    durations = []

    def note(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            durations.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(note)
    print(globals()[name]().status, len(durations), sum(each > 0.25 for each in durations))


def timed(code):
    """Returns the seconds with an empty cache, and what was printed."""
    with tempfile.TemporaryDirectory() as cache:
        began, env = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": cache}
        command = [sys.executable, "-c", code]
        printed = subprocess.check_output(command, env=env, cwd=Path(__file__).parent, text=True)
        return time.perf_counter() - began, printed.split()


if __name__ == "__main__":
    from timing import chosen_cases, table

    wanted, runs = chosen_cases(__doc__, "runs", 3)
    compileall.compile_dir(Path(jbea.__file__).parent, quiet=1)
    names = list(filter(wanted, (each.__name__ for each in [*QUESTIONS, by_hand])))
    floors, found = [], {name: [] for name in names}
    for name in names * runs:  # in turns, so that a slow minute of the machine falls on all
        floors.append(timed(FLOOR)[0])
        found[name].append(timed(f"import questions; questions.report({name!r})"))
    floor, rows = statistics.median(floors), []
    for name, each in found.items():
        seconds = statistics.median(seconds for seconds, _ in each)
        rows.append((name, f"{seconds:.1f}", f"{seconds / floor:.1f}", *each[-1][1]))
    table(["question", "seconds", f"floors of {floor:.2f} s", "status", "programs", "large"], rows)
