"""The throughput of this checkout beside that of another, such as a release, timed in turns.

python benchmarks/beside.py FOLDER

`git worktree add FOLDER COMMIT` makes such a folder.
"""

import os
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
import workloads

from jbea import es

CHAINS, TURNS = 4096, 9
WORK = {
    "xNES": (lambda steps: workloads.jbea_strategy(es.xnes, CHAINS, steps), 400),
    "random walk": (lambda steps: workloads.jbea_random_walk(CHAINS, steps), 2000),
    "xNES, n = 100": (lambda steps: workloads.jbea_strategy(es.xnes, CHAINS, steps, 100), 50),
    "CMA-ES": (lambda steps: workloads.jbea_strategy(es.cma, CHAINS, steps), 100),
}


def serve():
    """Prints each workload's millions of steps in a second, for each line that it reads."""
    calls = [(make(steps), CHAINS * steps / 1e6) for make, steps in WORK.values()]
    for _ in sys.stdin:
        print(*(millions / timeit.timeit(call, number=1) for call, millions in calls), flush=True)


def server(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"PYTHONPATH": str(Path(folder).resolve())}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=env, **pipes)


def turn(process):
    print(file=process.stdin, flush=True)
    return [float(word) for word in process.stdout.readline().split()]


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        sys.exit(serve())
    if len(sys.argv) != 2 or not (Path(sys.argv[1]) / "jbea").is_dir():
        sys.exit(__doc__)
    from timing import describe_machine, table  # which needs this checkout's jbea

    describe_machine()
    with server(Path(__file__).parents[1]) as own, server(sys.argv[1]) as other:
        rates = np.median([[turn(own), turn(other)] for _ in range(TURNS + 1)][1:], 0)
    rows = [
        (n, f"{a:.3g}", f"{b:.3g}", f"{a / b:.2f}") for n, a, b in zip(WORK, *rates, strict=True)
    ]
    table(["million steps/s, the median of the turns", "here", "there", "ratio"], rows)
