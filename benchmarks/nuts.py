"""`sample` beside NumPyro's NUTS, on eight posteriors of posteriordb and on a hierarchy.

JBEA_REFERENCE_DATA=... python benchmarks/nuts.py [--seeds 5] [NAME ...]

Each run is a fresh process without a cache, timed from the call, in float64. NUTS runs 4 chains on
all cores, each with 1,000 steps of warm-up. A first run of it tells how many draws reach the worst
Monte Carlo error that `sample` reached. Errors and gaps are in posterior sd. The truth is
posteriordb's reference, or for the hierarchy a NUTS run of 4 x 25,000 draws.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np
from problems import hierarchies, posteriordb
from timing import describe_machine, table

FORMS = "centred", "non_centred"
STUCK = 1.05  # an R-hat. Such a run of NUTS says nothing of the draws that a good one needs


def columns(named, axes):
    parts = [np.asarray(named[name]) for name in sorted(named)]
    return np.concatenate([x.reshape(*x.shape[:axes], -1) for x in parts], -1)


def problem(name):
    if name in FORMS:
        return vars(hierarchies)[name], hierarchies.groups(0)
    return posteriordb.MODELS[name], [posteriordb.data_of(name)]


def summary(name, seconds, draws, errors, good):
    x = columns(draws, 2)
    found = {"seconds": seconds, "mean": x.mean((0, 1)), "sd": x.std((0, 1)), "good": good}
    found["error"] = (errors / found["sd"]).max()
    return found | ({} if name in FORMS else {"gaps": posteriordb.gaps(name, draws)})


def nuts(name, seed, draws):
    import jax
    import numpyro
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

    numpyro.enable_x64()
    numpyro.set_host_device_count(4)
    (model, data), began = problem(name), time.perf_counter()
    run = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model),
        num_warmup=1000,
        num_samples=draws,
        num_chains=4,
        progress_bar=False,
    )
    run.run(jax.random.key(seed), *data)
    found = jax.device_get(run.get_samples(group_by_chain=True))
    seconds, x = time.perf_counter() - began, columns(found, 2)
    errors = x.std((0, 1)) / effective_sample_size(x) ** 0.5
    return summary(name, seconds, found, errors, split_gelman_rubin(x).max() < STUCK)


def ours(name, seed, draws):
    from jbea import sample
    from jbea.interop import from_numpyro

    (model, data), began = problem(name), time.perf_counter()
    found = sample(from_numpyro(model, *data), key=seed)
    seconds = time.perf_counter() - began
    errors = columns({name: mean.stderr for name, mean in found.parameters.items()}, 0)
    return summary(name, seconds, found.draws, errors, found.status == "ok")


def apart(*arguments):
    env = {name: x for name, x in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    command = [sys.executable, __file__, "--one", *map(str, arguments)]
    found = json.loads(subprocess.check_output(command, env=env))
    return {name: np.array(x) for name, x in found.items()}


def median(runs, field):
    return np.median([run[field] for run in runs if run["good"]] or np.nan)


def rows(name, seeds, nuts_seeds):
    runs, draws = {"jbea": [apart("ours", name, seed, 0) for seed in range(seeds)]}, 25_000
    draws = draws if name in FORMS else 2000
    first = next(run for seed in range(90, 99) if (run := apart("nuts", name, seed, draws))["good"])
    draws = round(draws * (first["error"] / median(runs["jbea"], "error")) ** 2)
    runs[f"NUTS, 4 x {draws:,}"] = [apart("nuts", name, seed, draws) for seed in range(nuts_seeds)]
    for sampler, each in runs.items():
        for run in each if name in FORMS else ():
            gaps = (run["mean"] - first["mean"]) / first["sd"], run["sd"] / first["sd"] - 1
            run["gaps"] = np.abs(gaps).max(1)
        mean_gap, sd_gap = np.max([run["gaps"] for run in each], 0)
        good = f"{sum(run['good'] for run in each)} of {len(each)}"
        figures = f"{median(each, 'seconds'):.1f}", f"{median(each, 'error'):.4f}"
        yield name, sampler, good, *figures, f"{mean_gap:.3f}", f"{sd_gap:.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*posteriordb.MODELS, *FORMS])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--nuts-seeds", type=int, default=3)
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        sampler, name, seed, draws = given.one
        found = globals()[sampler](name, int(seed), int(draws))
        print(json.dumps({field: np.asarray(x).tolist() for field, x in found.items()}))
    else:
        describe_machine("numpyro")
        header = ["posterior", "sampler", "good", "seconds", "worst error", "means", "sds"]
        table(header, [row for n in given.names for row in rows(n, given.seeds, given.nuts_seeds)])
