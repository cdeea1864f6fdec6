"""Throughput of xNES against chains, dimension and population, on a CPU or a GPU.

python benchmarks/scaling.py

Each row runs in a process of its own, so that its peak memory is its own.
"""

import resource
import subprocess
import sys

import jax
import workloads
from timing import describe_machine, installed, throughput

from jbea import es

SIZES = [
    *((2**power, 10, 10) for power in (8, 12, 16, 20)),
    *((1024, dim, 10) for dim in (2, 100, 1000)),
    *((1024, 10, population) for population in (100, 1000)),
]
HEADER = [
    "chains",
    "n",
    "offspring",
    "steps",
    "million generations/s",
    "times vmap",
    "times evosax",
    "compile, s",
    "peak MB",
]


def peak_megabytes():
    if stats := jax.local_devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def row(chains, dim, population):
    draws, size = 5e7 if jax.default_backend() == "cpu" else 2e10, dim * population
    steps = int(min(max(draws / (chains * size), 16), 20_000))

    def rate(call):
        return throughput(call, chains * steps, 3 if steps > 16 else 1)

    own, compiling = rate(workloads.jbea_strategy(es.xnes, chains, steps, dim, population))
    peak, peer = peak_megabytes(), float("nan")
    plain, _ = rate(workloads.jbea_strategy(es.xnes, chains, steps, dim, population, "vmap"))
    if installed("evosax"):
        peer, _ = rate(workloads.evosax("SimpleES", chains, steps, dim, population))
    figures = (f"{x:.3g}" for x in (own / 1e6, own / plain, own / peer))
    cells = chains, dim, population, steps, *figures, f"{compiling:.1f}"
    print("| " + " | ".join(map(str, (*cells, round(peak)))) + " |", flush=True)


def child(*arguments):
    subprocess.run([sys.executable, __file__, *map(str, arguments)])


if __name__ == "__main__":
    if sys.argv[1:] == ["header"]:
        describe_machine("evosax")
        print(f"| {' | '.join(HEADER)} |\n|{' --- |' * len(HEADER)}")
    elif sys.argv[1:]:
        row(*map(int, sys.argv[1:]))
    else:  # this process starts no backend, or it would hold a GPU's memory
        for arguments in [("header",), *SIZES]:
            child(*arguments)
