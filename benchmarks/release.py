"""This checkout beside a release, in one run: times in turn, and whether any bit differs.

python benchmarks/release.py [--revision 0eb70ef] [--rounds 5]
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

FIRST_BENCHMARK = """
import time, jbea
from jbea import es
kernel = es.normalized(es.xnes(10), es.sphere)
def once():
    began = time.perf_counter()
    jbea.run(kernel, 1.0, key=0, chains=4096, steps=200, progress=False)
    return time.perf_counter() - began
print(min(once() for _ in range(16)))
"""
COMMANDS = [
    "rate xnes",
    "rate cma --dim 4 --function ellipsoid",
    "ergodicity csa --dim 3",
    "ergodicity random-walk --dim 2 --target laplace",
    "mixing random-walk --dim 3",
    "gradient xnes --dim 3",
    "sweep xnes --dim 3 --over c_sigma=0.1,1,30",
    "tune random-walk --dim 1 --iterations 8",
    f"fit {ROOT}/examples/uptake.csv --model y=a*(1-exp(-b*x)) --bounds a=10:1e3 --bounds b=1e-5:1",
    "minimize rosenbrock --start -1,1",
]


def python(tree, cache, *arguments):
    env = os.environ | {"PYTHONPATH": str(tree), "JAX_COMPILATION_CACHE_DIR": cache}
    return subprocess.check_output([sys.executable, *arguments], env=env, cwd=tree)


def times(tree):
    with tempfile.TemporaryDirectory() as cache:
        rates = [seconds(lambda: python(tree, cache, "-m", "jbea", "rate", "xnes")) for _ in "12"]
        return *rates, float(python(tree, cache, "-c", FIRST_BENCHMARK))


def answer(tree, command):
    with tempfile.TemporaryDirectory() as cache:
        return json.loads(python(tree, cache, "-m", "jbea", *command.split(), "--json"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--revision", default="0eb70ef")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-bits", action="store_true", help="only measure the times")
    arguments = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", arguments.revision, "jbea"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        rounds = [[times(tree) for tree in (release, ROOT)] for _ in range(arguments.rounds)]
        names = "jbea rate xnes", "again, with the cache", "xNES, 4,096 chains of 200 steps"
        rows = [
            (name, *(f"{statistics.median(r[side][i] for r in rounds):.3f}" for side in (0, 1)))
            for i, name in enumerate(names if rounds else ())
        ]
        table(["median seconds", arguments.revision, "this checkout"], rows)
        for command in () if arguments.no_bits else COMMANDS:
            same = answer(release, command) == answer(ROOT, command)
            print(f"{'identical' if same else 'DIFFERS'}: jbea {command}", flush=True)
