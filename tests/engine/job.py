"""Work for the tests that need other processes: `job.py TASK OUTPUT [ARGUMENT ...]`."""

import functools
import os
import pickle
import resource
import sys
import time
from pathlib import Path

import jax
import numpy as np
from jaxlib import _jax

import jbea
from jbea import bea, es
from jbea.engine import backend
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.store import Folder


def join(port, process):
    # Gloo would listen on whatever address the machine's name stands for.
    gloo = _jax.make_gloo_tcp_collectives
    _jax.make_gloo_tcp_collectives = functools.partial(gloo, hostname="127.0.0.1")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        2,
        int(process),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=10,
    )


def everything(*cluster):
    if cluster:
        join(*cluster)
    kernel, walk = es.normalized(es.xnes(3), es.sphere), bea.random_walk(bea.normal_target, 2.0)
    folder = Path(sys.argv[2]).parent / "saves" if cluster else None
    run = jbea.run(kernel, 1.0, key=0, chains=701, steps=300, thin=100, checkpoint=folder)
    over = {"scale": [0.01, 1, 3]}  # they settle at different times, inside shared blocks
    sweep = jbea.sweep(
        walk, 0.0, "accepted", key=0, over=over, chains=100, steps=64, max_burn_in=512
    )
    return {
        "devices": jax.device_count(),
        "first": run.first_chain,
        "state": run.state.position,
        "trace": run.trace["log_eta"],
        "statistics": [*run.mean["log_eta"].interval, run.variance["log_norm"], run.health["ties"]],
        "sweep": sweep.columns()["mean"],
    }


def dying(port, process):
    join(port, process)
    kernel = jbea.kernel(lambda x, key: x / 2 + jax.random.normal(key))
    jbea.run(kernel, 0.0, key=0, steps=10)
    if process == "1":
        os._exit(9)
    jbea.run(kernel, 0.0, key=0, steps=2**30)


def long_run(folder=None, largest_file=None):
    journal.LEAST_PAUSE, journal.PAUSE_FACTOR, backend.CPU.leg_work, backend._WAVE = 0, 0, 1, 512
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(largest_file),) * 2)
    kernel = es.normalized(es.csa(3), es.sphere)
    options = {"chains": 1500, "burn_in": 3000, "steps": 12_000, "thin": 1000}
    run = jbea.run(kernel, 1.0, key=0, **options, checkpoint=folder)
    arrays = jax.tree.leaves((run.state, run.trace, run.chain_means))
    return run.to_json(), [np.asarray(array).tobytes() for array in arrays]


def holding(folder):
    with Folder(folder).held():
        Path(folder, "held").touch()
        time.sleep(300)


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(pickle.dumps(globals()[sys.argv[1]](*sys.argv[3:])))
