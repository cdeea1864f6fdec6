"""All that is worth doing first on a GPU or a TPU, in under ten minutes. It prints Markdown.

python benchmarks/accelerator.py [--profile FOLDER] [--minutes 9]

The peers and Orbax are optional. A part that fails is reported, and the others go on; the exit
code is then 1. Rows that the time does not allow are left out, by name. To rehearse it, set
XLA_FLAGS=--xla_force_host_platform_device_count=2 and pass --rehearse, which takes an accelerator's
path on the CPU, with small sizes.
"""

import argparse
import collections
import gzip
import json
import math
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import workloads
from timing import describe_machine, installed, seconds, table, throughput

import jbea
from jbea import bea, es
from jbea.engine import backend
from jbea.engine.checkpoint import journal

WALK, XNES = bea.random_walk(bea.normal_target, 2.0), es.normalized(es.xnes(10), es.sphere)
STEPS = 256


def references(sizes):
    """By quadrature, in closed form, and by an invariance that coarse products would spoil."""

    def cma(f):
        return jbea.convergence_rate(es.cma(4), f, key=0, dtype="float32", chains=sizes[0]).rate

    def cases():
        for dtype in ("float32", "float64"):
            rate = jbea.convergence_rate(es.one_plus_one(2), key=0, dtype=dtype).rate
            yield f"(1+1)-ES, n = 2, {dtype}", rate, 0.046184, 1e-6
        yield (
            "acceptance of a random walk",
            jbea.expectation(WALK, 0.0, "accepted", key=0).mean,
            0.5,
            0,
        )
        flat, round_ = cma(es.ellipsoid(1e6, rotated=True)), cma(es.sphere)
        yield "CMA-ES, ellipsoid against sphere", flat, round_.value, round_.stderr

    rows = [(n, e, f"{x:.6g}", (e.value - x) / math.hypot(e.stderr, s)) for n, e, x, s in cases()]
    table(
        ["", "measured", "reference", "gap, in standard errors"],
        [(*r[:3], f"{r[3]:.1f}") for r in rows],
    )
    assert all(abs(row[3]) < 4 for row in rows), "a reference value is missed"


def resume(sizes):
    if not installed("orbax"):
        return
    options, pause = (
        {"key": 0, "chains": sizes[0], "steps": 2 * STEPS, "burn_in": STEPS},
        journal.pause,
    )
    pauses = iter(range(10**9))

    def cutting(*state):
        if next(pauses) == 1:
            signal.raise_signal(signal.SIGINT)
        return pause(*state)

    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.object(journal, "pause", cutting):
            assert jbea.run(XNES, 1.0, **options, checkpoint=folder).status == "incomplete"
        resumed = jbea.run(XNES, 1.0, **options, checkpoint=folder)
    same = np.all(resumed.state.position == jbea.run(XNES, 1.0, **options).state.position, 1)
    print(f"After an interruption, {same.mean():.1%} of the chains end bit for bit the same.\n")
    assert same.all(), "a resumed run differs"


def speeds(sizes):
    evosax, blackjax = installed("evosax"), installed("blackjax")
    cases = {
        "xNES": (
            lambda n: workloads.jbea_strategy(es.xnes, n, STEPS),
            evosax and (lambda n: workloads.evosax("SimpleES", n, STEPS)),
        ),
        "random walk": (
            lambda n: workloads.jbea_random_walk(n, STEPS),
            blackjax and (lambda n: workloads.blackjax_random_walk(n, STEPS)),
        ),
        "CMA-ES": (
            lambda n: workloads.jbea_strategy(es.cma, n, STEPS),
            evosax and (lambda n: workloads.evosax("CMA_ES", n, STEPS)),
        ),
    }

    def row(name, chains):
        own, peer = cases[name]
        rate, compiling = throughput(own(chains), chains * STEPS, 2)
        ratio = rate / throughput(peer(chains), chains * STEPS, 1)[0] if peer else math.nan
        return name, f"{chains:,}", f"{rate / 1e6:.4g}", f"{ratio:.2g}", f"{compiling:.1f}"

    wanted = [(name, n) for name in cases for n in (sizes[:-1] if name == "CMA-ES" else sizes)]
    rows = [row(name, n) for name, n in wanted if in_time(f"{name} with {n:,} chains")]
    table(["n = 10", "chains", "million steps/s", "times the peer", "compile, s"], rows)


def precisions(sizes):
    rows, calls = [], []
    for precision in (1e-3, 1e-4) if sizes[0] > 1000 else (1e-3,):
        if in_time(f"the precision {precision:g}"):
            took = seconds(
                lambda p=precision: calls.append(
                    jbea.convergence_rate(es.xnes(10), key=0, precision=p)
                )
            )
            settings = calls[-1].settings
            rows.append(
                (
                    precision,
                    calls[-1].rate,
                    f"{settings['chains']:,}",
                    f"{settings['steps']:,}",
                    f"{took:.1f}",
                )
            )
    table(["precision", "rate of xNES", "chains", "steps", "seconds, with compilation"], rows)


def profile(sizes):
    call = workloads.jbea_strategy(es.xnes, sizes[-1], STEPS)
    call()
    with tempfile.TemporaryDirectory() as scratch:
        with jax.profiler.trace(folder := arguments.profile or scratch, create_perfetto_trace=True):
            whole = seconds(call)
        trace = max(Path(folder).rglob("perfetto_trace.json.gz"), key=lambda p: p.stat().st_mtime)
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    spent = collections.Counter()
    for event in (e for e in events if "hlo_op" in e.get("args", ())):
        spent[event["name"].partition(".")[0]] += event.get("dur", 0) / 1e6
    assert spent, "the profile holds no operation"
    rows = [(name, f"{took:.3g}") for name, took in spent.most_common(8)]
    table([f"xNES, {sizes[-1]:,} chains: {whole:.3g} s in all", "seconds, over all devices"], rows)


def in_time(what):
    if late := time.monotonic() - began > 60 * arguments.minutes:
        print(f"(no time for {what})")
    return not late


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", metavar="FOLDER", help="keep the trace there, for Perfetto")
    parser.add_argument("--minutes", type=float, default=9, help="after which nothing more begins")
    parser.add_argument("--rehearse", action="store_true")
    arguments, began, failed = parser.parse_args(), time.monotonic(), []
    if arguments.rehearse:
        backend.CPU, backend.Accelerator.scale = backend.Accelerator, 1
    small = jax.default_backend() == "cpu"
    describe_machine("evosax", "blackjax")
    for part in (references, resume, precisions, profile, speeds):
        try:
            if in_time(part.__name__):
                part((256, 1024) if small else (4096, 65_536, 2**20))
        except Exception:
            traceback.print_exc()
            failed.append(part.__name__)
    print(f"{jax.device_count()} devices, {time.monotonic() - began:.0f} s; failed: {failed}")
    sys.exit(bool(failed))
