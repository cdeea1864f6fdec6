"""`sample` on a hierarchical model of 100 parameters and 919 rows, beside NumPyro's NUTS.

python benchmarks/hierarchy.py [--seeds 3]

Each run is a fresh process without a cache, timed from the call, in float64. NUTS runs 4 chains on
all cores, each with 1,000 steps of warm-up and enough draws for the worst Monte Carlo error that
`sample` reached. The truth is a NUTS run of 4 x 25,000 draws. Errors are in posterior sd.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np
from problems import hierarchies
from timing import describe_machine, table

FORMS = "centred", "non_centred"


def columns(named, axes):
    parts = [np.asarray(named[name]) for name in sorted(named)]
    return np.concatenate([x.reshape(*x.shape[:axes], -1) for x in parts], -1)


def nuts(model, data, seed, draws):
    import jax
    import numpyro
    from numpyro.diagnostics import effective_sample_size

    numpyro.enable_x64()
    numpyro.set_host_device_count(4)
    began, kernel = time.perf_counter(), numpyro.infer.NUTS(model)
    run = numpyro.infer.MCMC(
        kernel, num_warmup=1000, num_samples=draws, num_chains=4, progress_bar=False
    )
    run.run(jax.random.key(seed), *data)
    x = columns(run.get_samples(group_by_chain=True), 2)
    seconds, sd = time.perf_counter() - began, x.std((0, 1))
    return seconds, x.mean((0, 1)), sd / effective_sample_size(x) ** 0.5, sd


def ours(model, data, seed, draws):
    import jbea

    began = time.perf_counter()
    found = jbea.sample(jbea.interop.from_numpyro(model, *data), key=seed)
    seconds, named = time.perf_counter() - began, found.parameters.items()
    means, errors = {n: e.value for n, e in named}, {n: e.stderr for n, e in named}
    return seconds, *(columns(each, 0) for each in (means, errors, found.sd))


def apart(*arguments):
    env = {name: x for name, x in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    command = [sys.executable, __file__, "--one", *map(str, arguments)]
    return list(map(np.array, json.loads(subprocess.check_output(command, env=env))))


def rows(form, seeds):
    _, truth, doubt, sd = apart("nuts", form, 99, 25_000)
    runs = {"ours": [apart("ours", form, seed, 0) for seed in range(seeds)]}
    precision = statistics.median((run[2] / sd).max() for run in runs["ours"])
    draws = round(25_000 * ((doubt / sd).max() / precision) ** 2)
    runs["nuts"] = [apart("nuts", form, seed, draws) for seed in range(seeds)]
    for name, each in runs.items():
        seconds, means, errors, _ = map(np.array, zip(*each, strict=True))
        scores = (means - truth) / np.hypot(errors, doubt)
        yield (
            form,
            "jbea" if name == "ours" else f"NUTS, 4 x {draws:,}",
            f"{np.median(seconds):.1f}",
            f"{np.median((errors / sd).max(1)):.3f}",
            f"{np.abs((means - truth) / sd).max():.3f}",
            f"{np.mean(np.abs(scores) < 1.96):.1%}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        sampler, form, seed, draws = arguments.one
        found = globals()[sampler](
            vars(hierarchies)[form], hierarchies.groups(0), int(seed), int(draws)
        )
        print(json.dumps([np.asarray(x).tolist() for x in found]))
    else:
        describe_machine("numpyro")
        header = ["form", "sampler", "seconds", "worst stated error", "worst gap", "covered"]
        table(header, [row for form in FORMS for row in rows(form, arguments.seeds)])
