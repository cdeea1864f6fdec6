"""What the engine's own programs cost on an H100, counted by its compiler on a machine with none.

JAX_PLATFORMS=cpu python benchmarks/gpu_counts.py [--chains 4096]

It needs `jax[cuda12]` (6 GB: keep it in an environment of its own). It counts kernel launches and
bytes written in a step, and collectives, for 1 and 8 cards. It runs nothing, so it times nothing.
"""

import argparse
import collections
import math
import re
from unittest import mock

import jax
import numpy as np
import workloads
from jax.experimental import topologies
from timing import installed, table

from jbea import bea, es, mcmc
from jbea.core.precision import working_in
from jbea.engine.backend import Accelerator
from jbea.engine.batching import program
from jbea.engine.batching.plan import planned
from jbea.engine.starts import as_starts

H100 = (
    "gpu_device_info { core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98 "
    "memory_bandwidth: 3352320000000 device_memory_size: 84942979072 l2_cache_size: 52428800 "
    "threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048 "
    "registers_per_block_limit: 65536 registers_per_core_limit: 65536 "
    "shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 "
    "shared_memory_per_core: 233472 block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 "
    "block_dim_limit_z: 65535 cuda_compute_capability { major: 9 } } "
    'platform_name: "CUDA" dnn_version_info { major: 9 } runtime_version { major: 12 minor: 8 }'
)
UNTUNED = {"xla_gpu_autotune_level": 0}  # tuning needs a card
STEPS = 256
LAUNCH = re.compile(r" = (.*?) (fusion|copy|sort|custom-call|while|conditional)\((.*)")
KERNELS = {
    "xNES": es.normalized(es.xnes(10), es.sphere),
    "CMA-ES": es.normalized(es.cma(10), es.sphere),
    "random walk": bea.random_walk(bea.normal_target, 0.75),
    "MALA": mcmc.mala(bea.normal_target, 0.6),
}


def cards(count):
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology=f"1x1x{count}"
    ).devices


def sharding_on(card):
    return jax.NamedSharding(jax.sharding.Mesh([card], ("chains",)), jax.P())


def size(shapes):
    found = re.findall(r"(pred|[a-z]+(\d+))\[([\d,]*)\]", shapes)
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, axes.split(","))))
        for _, bits, axes in found
    )


def totals(text, name):
    """Launches and bytes of a computation. A loop counts as often as it turns, or else once."""
    body, found = (
        re.search(rf"\n(?:ENTRY )?{re.escape(name)} .*?\n}}", text, re.S)[0],
        collections.Counter(),
    )
    for shapes, kind, rest in LAUNCH.findall(body):
        if kind == "while":
            turns = re.search(r'known_trip_count":{"n":"(\d+)', rest)
            inner = totals(text, re.search(r"body=(%[\w.-]+)", rest)[1])
            found.update({what: n * int(turns[1] if turns else 1) for what, n in inner.items()})
        else:
            found.update(launches=1, bytes=size(shapes))
    return found


def cells(lowered, chains, options):
    text = lowered.compile(UNTUNED | options).as_text()
    found = totals(text, re.search(r"\nENTRY (\S+)", text)[1])
    collectives = len(re.findall(r" (all-\w+|collective-\w+|reduce-scatter)(-start)?\(", text))
    return (
        f"{found['launches'] / STEPS:.1f}",
        f"{found['bytes'] / STEPS / chains:,.0f}",
        collectives,
    )


def ours(kernel, count, chains):
    backend = Accelerator(tuple(cards(count)))
    plan = planned(kernel, as_starts(np.ones(10), None, chains), None, "float32", backend)[0]
    with working_in("float32"):
        batching = backend.batching(chains)
        with mock.patch.object(program, "sharding_on", sharding_on):  # nothing can be put there
            staged = program.Program(plan, chains, batching, backend).staged_chunk
        jitted, shapes = staged(batching, 0, STEPS)
        return cells(jitted.lower(*shapes), chains, backend.options("fast"))


def theirs(call):
    jitted, keys = call.func, call.args[0]
    where = sharding_on(cards(1)[0])
    return cells(
        jitted.lower(jax.ShapeDtypeStruct(keys.shape, keys.dtype, sharding=where)), len(keys), {}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=4096, help="on each card")
    chains = parser.parse_args().chains
    rows = [(name, n, *ours(kernel, n, chains)) for name, kernel in KERNELS.items() for n in (1, 8)]
    if installed("evosax", "blackjax"):
        peers = {f"evosax {n}": workloads.evosax(n, chains, STEPS) for n in ("SimpleES", "CMA_ES")}
        peers["BlackJAX random walk"] = workloads.blackjax_random_walk(chains, STEPS)
        rows += [(name, 1, *theirs(call)) for name, call in peers.items()]
    table(["", "cards", "launches a step", "bytes a chain and step", "collectives"], rows)
