"""Each command at each limit of the manual, and just past it, with 4 GB of memory. On Linux.

python benchmarks/limits.py [--cap job|ulimit] [--seconds 30] [TEXT ...]

`job` announces the cap as Slurm does, and kills a command whose resident memory passes it.
`ulimit` caps the address space. A command must answer, refuse in one line, or be still at work.
"""

import argparse
import contextlib
import json
import os
import resource
import string
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

CAP = 4 * 10**9
MOST = 2**31 - 1
FIT = "--model y=a*x --bounds a=0:9"
STUDIES = ["rate xnes", "gradient xnes", "tune xnes", "sweep xnes --over c_m=1,2"]
SAMPLERS = ["ergodicity random-walk", "mixing random-walk", "sweep random-walk --over scale=1,2"]
STRATEGIES = [*STUDIES, "ergodicity xnes"]
MINIMIZE = "minimize sphere --start 1"
LIMITS = [  # commands, a flag, its limit, and a size under it that comes near the cap
    ([*STUDIES, *SAMPLERS[1:], f"fit small.csv {FIT}", MINIMIZE], "--chains {}", MOST, 3 * 10**6),
    ([*STUDIES, *SAMPLERS[1:]], "--steps {}", MOST, None),
    ([*STRATEGIES, *SAMPLERS, MINIMIZE], "--dim {}", 10**6, 20_000),
    ([*STRATEGIES, MINIMIZE], "--set population={}", 10**6, None),
    ([f"fit small.csv {FIT}"], "--population {}", 10**6, None),
    ([line.replace("xnes", "cma") for line in STRATEGIES] + [MINIMIZE], "--dim {}", 10**4, 1000),
    (["sweep xnes"], "--over c_m=1:2:{}", 100_000, 10_000),
    (
        ["gradient xnes", "tune xnes"],
        "--wrt weights --set population=600 --set parents={}",
        256,
        None,
    ),
    (["fit"], "{}.csv " + FIT, 500 * 10**6, 50 * 10**6),
    (["report", "reproduce"], "{}.json", 200 * 10**6, None),
    (["fit small.csv --bounds a=0:9"], "--model characters{}", 4000, None),
    (["fit small.csv --bounds a=0:9"], "--model terms{}", 100, None),
]


def prepared(word, folder):
    """Writes the file or the formula that a word stands for."""
    path = folder / word
    if word.startswith(("characters", "terms")):
        size = int(word.lstrip(string.ascii_letters))
        return "y=a*x".ljust(size) if word[0] == "c" else "y=a" + "+x" * (size - 2)
    if path.suffix == ".csv" and not path.exists():
        size = int(path.stem) if path.stem.isdigit() else 1000
        rows = "".join(f"{n}.25,{2 * n + n % 3}.5\n" for n in range(10, 26))
        path.write_text(("x,y\n" + rows * (size // len(rows) - 1)).ljust(size, "\n"))
    if path.suffix == ".json" and not path.exists():
        saved = json.loads(
            (Path(__file__).parents[1] / "tests/saved/format-1/run.json").read_text()
        )
        saved["settings"]["start"] = [0.123456789012345] * (int(path.stem) // 20)
        path.write_text(json.dumps(saved).ljust(int(path.stem)))
    return word


def outcome(words, folder, cap, patience):
    """What became of a command, and its peak of resident memory."""
    env = os.environ | ({"SLURM_MEM_PER_NODE": str(CAP // 2**20)} if cap == "job" else {})
    with tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, "-m", "jbea", *words]
        child = psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=errors)
        if cap == "ulimit":
            child.rlimit(resource.RLIMIT_AS, (CAP, CAP))
        end, peak = time.monotonic() + patience, 0
        while child.poll() is None and time.monotonic() < end and peak <= CAP:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
        if (code := child.poll()) is None:
            child.kill()
            child.wait()
        errors.seek(0)
        said = errors.read().strip()
    if code is None:
        return ("KILLED" if peak > CAP else "still at work"), peak, said
    if code in (0, 1) and "Traceback" not in said:
        return "answered", peak, said
    return ("refused" if code == 2 and "\n" not in said else "CRASHED"), peak, said


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", help="run only the commands that hold one of these")
    parser.add_argument("--cap", choices=["job", "ulimit"], default="job")
    parser.add_argument("--seconds", type=float, default=30)
    given, counts = parser.parse_args(), Counter()
    lines = [
        f"{command} {flag.format(size)}"
        for commands, flag, most, near in LIMITS
        for command in commands
        for size in filter(None, (near, most, most + 1))
    ]
    with tempfile.TemporaryDirectory() as folder:
        for line in (x for x in lines if any(text in x for text in given.texts or [""])):
            words = [prepared(word, Path(folder)) for word in line.split()]
            end, peak, said = outcome(words, folder, given.cap, given.seconds)
            counts[end] += 1
            print(f"{end:13} {peak / 1e9:.1f} GB  jbea {line}  {said[-150:]!r}", flush=True)
    print(dict(counts))
    sys.exit(counts["KILLED"] + counts["CRASHED"] > 0)


if __name__ == "__main__":
    main()
