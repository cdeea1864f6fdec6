"""Throughput beside the peers, peak memory, and the time to a first answer.

python benchmarks/speed.py
"""

import subprocess
import sys

import workloads
from timing import describe_machine, installed, seconds, table, throughput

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
        "jbea.run": (workloads.jbea_xnes(CHAINS, steps), total),
        "jbea.run under jax.vmap": (workloads.jbea_xnes(CHAINS, steps, batching="vmap"), total),
    }
    if installed("evosax"):
        entries |= {p: (workloads.evosax(p.split()[1], CHAINS, steps), total) for p in peers}
    if installed("cma"):
        entries["pycma, one chain"] = workloads.pycma(steps), steps
    compare("generations", entries, peers)


def samplers(steps=1000):
    print(f"Random-walk Metropolis on a normal: d = 10, {CHAINS} chains, {steps} steps, float32\n")
    calls = {
        "jbea.run": workloads.jbea_random_walk(CHAINS, steps),
        "jbea.run under jax.vmap": workloads.jbea_random_walk(CHAINS, steps, batching="vmap"),
    }
    if installed("blackjax"):
        calls["BlackJAX"] = workloads.blackjax_random_walk(CHAINS, steps)
    compare("steps", {name: (call, CHAINS * steps) for name, call in calls.items()}, ["BlackJAX"])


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
    rows = []
    for line in ("--help", "rate xnes"):
        command = [sys.executable, "-m", "jbea", *line.split()]
        rows.append(
            (f"jbea {line}", f"{seconds(lambda c=command: subprocess.check_output(c)):.1f}")
        )
    table(["command", "seconds, compilation included"], rows)


if __name__ == "__main__":
    footprint()  # first: a child process starts out with its parent's peak memory
    describe_machine("evosax", "cma", "blackjax")
    strategies()
    samplers()
