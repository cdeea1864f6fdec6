"""This checkout beside a release, in turn in one run.

python benchmarks/release.py [--revision 0eb70ef] [--rounds 3] [commands] [speed] [large] [nist]

`nist` needs JBEA_REFERENCE_DATA. A warm time is that of a second run with the cache of the first.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import describe_machine, seconds, table

ROOT = Path(__file__).parents[1]
FLOOR = "import jax; jax.jit(lambda x: x + 1)(1.0)"
RUN = """
import time, numpy as np, jbea
from jbea import bea, es
def once():
    began = time.perf_counter()
    jbea.run({}, np.ones(10), key=0, chains={}, steps={}, progress=False)
    return time.perf_counter() - began
print(min(once() for _ in range(6)))
"""
WORKLOADS = {
    "xNES": ("es.normalized(es.xnes(10), es.sphere)", 4096, 200),
    "random walk": ("bea.random_walk(bea.normal_target, 0.75)", 4096, 1000),
    "100 offspring": ("es.normalized(es.xnes(10, population=100), es.sphere)", 512, 200),
    "1,000 offspring": ("es.normalized(es.xnes(10, population=1000), es.sphere)", 256, 16),
    "CMA-ES": ("es.normalized(es.cma(10), es.sphere)", 1024, 200),
}


def python(tree, cache, *arguments):
    env = os.environ | {"PYTHONPATH": str(tree), "JAX_COMPILATION_CACHE_DIR": cache}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.check_output([sys.executable, *arguments], env=env, cwd=tree)


def cold_and_warm(tree, arguments, runs=2):
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(lambda: python(tree, cache, "-m", "jbea", *arguments)) for _ in range(runs)]


def medians(rounds):
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def compared(name, then, now, floor=None):
    return (
        name,
        f"{then:.3g}",
        f"{now:.3g}",
        f"{now / then:.2f}",
        f"{now / floor:.1f}" if floor else "",
    )


def commands(trees, rounds):
    for line in ("rate xnes", "ergodicity xnes", "mixing random-walk"):
        floor, *times = medians(
            [
                seconds(lambda: python(ROOT, "", "-c", FLOOR)),
                *(time for tree in trees for time in cold_and_warm(tree, line.split())),
            ]
            for _ in range(rounds)
        )
        yield compared(f"`{line}`, cold", times[0], times[2], floor)
        yield compared("warm", times[1], times[3], floor)


def speed(trees, rounds):
    for name, workload in WORKLOADS.items():
        times = (
            [float(python(t, "", "-c", RUN.format(*workload))) for t in trees]
            for _ in range(rounds)
        )
        yield compared(f"{name}: {workload[1]:,} chains, {workload[2]:,} steps", *medians(times))


def large(trees, rounds):
    line = "mixing random-walk --dim 100"
    yield compared(f"`{line}`, cold", *(cold_and_warm(tree, line.split(), 1)[0] for tree in trees))


def nist(trees, rounds):
    folder, times = Path(os.environ["JBEA_REFERENCE_DATA"]).resolve() / "nist", []
    for name, entry in json.loads((folder / "problems.json").read_text()).items():
        box = ("--bounds={}={}:{}".format(n, *p["bounds"]) for n, p in entry["parameters"].items())
        arguments = ["fit", str(folder / f"{name}.csv"), "--model", entry["model"], *box]
        times.append([time for tree in trees for time in cold_and_warm(tree, arguments)])
    times = medians(times)
    yield compared("`fit` on NIST's 27, cold", times[0], times[2])
    yield compared("warm", times[1], times[3])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, speed, large, nist)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["commands", "speed"])
    parser.add_argument("--revision", default="0eb70ef")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", options.revision, "jbea"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        subprocess.run(
            [sys.executable, "-m", "compileall", "-q", release, ROOT / "jbea"], check=True
        )
        rows = [
            row for name in options.parts for row in parts[name]((release, ROOT), options.rounds)
        ]
    table(["median seconds", options.revision, "this checkout", "share", "times the floor"], rows)
