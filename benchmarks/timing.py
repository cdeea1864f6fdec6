"""Timing and reporting that the benchmarks share."""

import argparse
import importlib.metadata
import importlib.util
import platform
import time
from pathlib import Path

import jax

from jbea.engine.backend import cores


def seconds(call):
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def throughput(call, items, repeats=5):
    """Items per second in the best of `repeats` calls, and the first call's extra seconds."""
    first = seconds(call)
    best = min(seconds(call) for _ in range(repeats))
    return items / best, max(first - best, 0)


def installed(*peers):
    missing = [peer for peer in peers if importlib.util.find_spec(peer) is None]
    for peer in missing:
        print(f"({peer} is not installed, and is skipped)")
    return not missing


def describe_machine(*peers):
    device = jax.devices()[0]
    name = device.device_kind
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo")
        lines = info.read_text().splitlines() if info.exists() else []
        models = [line.split(": ")[1] for line in lines if line.startswith("model name")]
        name = f"{models[0] if models else platform.processor()}, {cores()} cores"
    names = ["jax", *(peer for peer in peers if importlib.util.find_spec(peer))]
    versions = ", ".join(f"{n} {importlib.metadata.version(n)}" for n in names)
    print(f"{name}; Python {platform.python_version()}, {versions}\n")


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def chosen_cases(description, repeats, default):
    """From the command line: whether a case is wanted, by its name, and how often to run it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("texts", nargs="*", help="run only the cases whose name holds one of these")
    parser.add_argument(f"--{repeats}", type=int, default=default, dest="repeats")
    arguments = parser.parse_args()
    describe_machine()
    return lambda name: any(text in name for text in arguments.texts or [""]), arguments.repeats
