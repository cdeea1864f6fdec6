"""Throughput beside the peers, peak memory, and the time to a first answer.

python benchmarks/speed.py
"""

import os
import subprocess
import sys
import tempfile

import numpy as np
import workloads
from timing import describe_machine, installed, seconds, table, throughput

import jbea
from jbea import es

CHAINS = 4096


def compare(unit, entries, peers):
    """`entries` maps a name to a call and the steps that it takes in all."""
    measured = {name: throughput(*entry) for name, entry in entries.items()}
    best = max((measured[name][0] for name in peers if name in measured), default=float("nan"))
    table(
        ["", f"million {unit}/s", "times the fastest peer", "compile, s"],
        [(n, f"{r / 1e6:.3g}", f"{r / best:.3g}", f"{c:.1f}") for n, (r, c) in measured.items()],
    )


def strategies(steps=200):
    print(f"xNES on the sphere: n = 10, 10 offspring, {CHAINS} chains, {steps} steps, float32\n")
    total, peers = CHAINS * steps, ["evosax SimpleES", "evosax SNES"]
    entries = {
        "jbea.run": (workloads.jbea_strategy(es.xnes, CHAINS, steps), total),
        "jbea.run under jax.vmap": (
            workloads.jbea_strategy(es.xnes, CHAINS, steps, batching="vmap"),
            total,
        ),
    }
    if installed("evosax"):
        entries |= {p: (workloads.evosax(p.split()[1], CHAINS, steps), total) for p in peers}
    if installed("cma"):
        entries["pycma, one chain"] = workloads.pycma(steps), steps
    compare("generations", entries, peers)


def covariances(chains=1024, steps=200):
    print(f"CMA-ES on the sphere: n = 10, 10 offspring, {chains} runs, {steps} steps, float32\n")
    calls = {"jbea.run": workloads.jbea_strategy(es.cma, chains, steps)}
    calls["jbea.run, float64"] = workloads.jbea_strategy(es.cma, chains, steps, dtype="float64")
    calls["jbea.minimize, float64"] = workloads.jbea_minimize(chains, steps)
    if installed("evosax"):
        calls["evosax"] = workloads.evosax("CMA_ES", chains, steps)
    compare("generations", {name: (c, chains * steps) for name, c in calls.items()}, ["evosax"])


def larger_dimensions():
    print("On the sphere, in thousands of generations a second; pycma has one run\n")
    if not installed("evosax", "cma"):
        return
    rows = []
    for make, peer, dim, population, chains in [
        (es.xnes, "SimpleES", 100, 10, 1024),
        (es.cma, "CMA_ES", 40, 15, 128),
        (es.cma, "CMA_ES", 100, 17, 128),
    ]:
        calls = [
            (workloads.jbea_strategy(make, chains, 200, dim, population), chains * 200),
            (workloads.evosax(peer, chains, 100, dim, population), chains * 100),
            (workloads.pycma(200, dim, population, make is es.cma), 200),
        ]
        rates = [f"{throughput(*call, 3)[0] / 1e3:.3g}" for call in calls]
        rows.append((make.__name__, dim, population, chains, *rates))
    table(["", "n", "offspring", "chains", "jbea", "evosax", "pycma"], rows)


def linearity():
    rows, sizes = [], [(4096, 200), (10**6, 200), (4096, 2000)]
    for chains, steps in sizes:
        rate, _ = throughput(workloads.jbea_strategy(es.xnes, chains, steps), chains * steps, 3)
        rows.append((chains, steps, f"{1e9 / rate:.1f}"))
    table(["chains", "steps", "ns for a generation"], rows)


def sweeping(values=64, chains=256, steps=1000):
    """Both include the checks and the burn-in."""
    strategy, over = es.xnes(10), {"c_sigma": np.linspace(0.5, 2, values)}
    options = {"key": 0, "steps": steps, "progress": False}
    calls = {
        "sweep": lambda: jbea.sweep(strategy, over=over, chains=chains, **options).status,
        "convergence_rate": lambda: (
            jbea.convergence_rate(strategy, chains=values * chains, **options).status
        ),
    }
    times = {name: 1 / throughput(call, 1, 2)[0] for name, call in calls.items()}
    table([f"{values} x {chains} chains", "seconds"], [(n, f"{t:.2f}") for n, t in times.items()])


def samplers(steps=1000):
    print(f"Random-walk Metropolis on a normal: d = 10, {CHAINS} chains, {steps} steps, float32\n")
    calls = {
        "jbea.run": workloads.jbea_random_walk(CHAINS, steps),
        "jbea.run under jax.vmap": workloads.jbea_random_walk(CHAINS, steps, batching="vmap"),
    }
    if installed("blackjax"):
        calls["BlackJAX"] = workloads.blackjax_random_walk(CHAINS, steps)
    compare("steps", {name: (call, CHAINS * steps) for name, call in calls.items()}, ["BlackJAX"])


def gradient_samplers():
    print(f"On a normal: {CHAINS} chains, float32; HMC takes 10 leapfrog steps. Million steps/s\n")
    if not installed("blackjax"):
        return
    rows = []
    for name, work in (("mala", 20_000), ("hmc", 10_000), ("nuts", 2_000)):
        for dim in (10, 100):
            makers = [workloads.blackjax_sampler, workloads.adapted_sampler]
            makers += [workloads.jbea_sampler] * (name != "nuts")
            steps = work // dim
            peer, *rest = (
                throughput(m(name, CHAINS, steps, dim), CHAINS * steps, 3)[0] for m in makers
            )
            cells = [f"{rate / 1e6:.3g} ({rate / peer:.1f} times)" for rate in rest]
            rows.append((name, dim, f"{peer / 1e6:.3g}", *cells, *[""] * (2 - len(cells))))
    table(["", "d", "BlackJAX", "BlackJAX inside jbea", "jbea's own"], rows)


def peak_megabytes(chains, steps):
    script = (
        "import resource, sys, jbea; from jbea import es;"
        "kernel = es.normalized(es.xnes(10), es.sphere);"
        f"jbea.run(kernel, 1, key=0, chains={chains}, steps={steps});"
        "peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss;"
        "print(peak / (1e6 if sys.platform == 'darwin' else 1e6 / 1024))"
    )
    return float(subprocess.check_output([sys.executable, "-c", script]))


def footprint():
    sizes = [(CHAINS, 1000), (CHAINS, 10_000), (10**6, 20)]
    table(
        ["chains", "steps", "peak memory, MB"], [(*s, f"{peak_megabytes(*s):.0f}") for s in sizes]
    )
    lines = [
        ("import jax", ["-c", "import jax"]),
        ("import jbea", ["-c", "import jbea"]),
        ("jbea --help", ["-m", "jbea", "--help"]),
        ("jbea rate xnes", ["-m", "jbea", "rate", "xnes"]),
        ("the same again", ["-m", "jbea", "rate", "xnes"]),
        ("jbea gradient xnes", ["-m", "jbea", "gradient", "xnes"]),
    ]
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        times = [
            seconds(lambda a=arguments: subprocess.check_output([sys.executable, *a], env=env))
            for _, arguments in lines
        ]
    rows = [(name, f"{time:.2f}") for (name, _), time in zip(lines, times, strict=True)]
    table(["command", "seconds, from an empty cache"], rows)


if __name__ == "__main__":
    footprint()  # first: a child process starts out with its parent's peak memory
    describe_machine("evosax", "cma", "blackjax")
    strategies()
    samplers()
    gradient_samplers()
    covariances()
    larger_dimensions()
    linearity()
    sweeping()
