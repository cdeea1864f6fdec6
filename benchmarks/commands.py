"""Whole commands, each in a fresh process: `python benchmarks/commands.py [--rounds 3] [TEXT ...]`.

A cold time is that of a run with an empty compilation cache, and a warm one that of the next run.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import chosen_cases, seconds, table

FLOOR = "import jax; jax.jit(lambda x: x + 1)(1.0)"
LINES = [
    "rate xnes",
    "ergodicity xnes",
    "mixing random-walk",
    "fit examples/uptake.csv --model 'y = b1*(1 - exp(-b2*x))' --bounds b2=0:1",
]


def timed(cache, *arguments):
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    words, root = [sys.executable, *arguments], Path(__file__).parents[1]
    return seconds(lambda: subprocess.check_output(words, env=environment, cwd=root))


def floor_cold_and_warm(line):
    with tempfile.TemporaryDirectory() as cache:
        command = "-m", "jbea", *shlex.split(line)
        return timed(cache, "-c", FLOOR), timed(cache, *command), timed(cache, *command)


if __name__ == "__main__":
    wanted, rounds = chosen_cases(__doc__, "rounds", 3)
    rows = []
    for line in filter(wanted, LINES):
        times = zip(*(floor_cold_and_warm(line) for _ in range(rounds)), strict=True)
        name = " ".join(line.split()[:2])
        rows.append([f"`{name}`", *(f"{statistics.median(each):.2f}" for each in times)])
    table(["median seconds", "floor", "cold", "warm"], rows)
