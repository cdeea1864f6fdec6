"""`sample` beside NumPyro's NUTS, on random mixtures of normals whose widths differ.

python benchmarks/mixtures.py [--problems 100] [--first 0] [--samplers jbea nuts]

An answer is right if every weight is within 0.03 and, for jbea, the log evidence within 0.1. NUTS
runs 4 chains of 1,000 + 1,000 steps, and counts as having answered if no R-hat exceeds 1.01.
"""

import argparse
import time

import jax
import numpy as np
from problems.mixtures import PRIOR_SD, log_likelihood, random_mixture
from scipy import special
from timing import describe_machine, table

import jbea


def ours(mixture, seed):
    found = jbea.sample(mixture.model(), key=seed)
    if found.status != "ok" or found.log_evidence is None:
        return None
    return found.draws, found.log_evidence.value - special.logsumexp(mixture.log_masses())


def nuts(mixture, seed):
    import numpyro

    def model():
        prior = numpyro.distributions.Normal(0, PRIOR_SD).expand(mixture.centres.shape[1:])
        numpyro.factor("likelihood", log_likelihood(numpyro.sample("x", prior), mixture))

    options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
    with jax.enable_x64():
        run = numpyro.infer.MCMC(
            numpyro.infer.NUTS(model), num_warmup=1000, num_samples=1000, **options
        )
        run.run(jax.random.key(seed))
        x = np.asarray(run.get_samples(group_by_chain=True)["x"])
    return (x, 0.0) if numpyro.diagnostics.split_gelman_rubin(x).max() < 1.01 else None


def row(name, seeds):
    gaps, began = [], time.perf_counter()
    for seed in seeds:
        mixture = random_mixture(seed)
        if answer := {"jbea": ours, "nuts": nuts}[name](mixture, seed):
            weights = mixture.memberships(answer[0]).mean((0, 1))
            gaps.append(
                [abs(weights - special.softmax(mixture.log_masses())).max(), abs(answer[1])]
            )
        print(name, seed, answer and gaps[-1], flush=True)
        jax.clear_caches()
    gaps = np.reshape(gaps, (-1, 2))
    right, worst = (gaps < [0.03, 0.1]).all(1).sum(), gaps.max(0, initial=0)
    seconds = (time.perf_counter() - began) / len(seeds)
    return name, right, len(seeds) - len(gaps), len(gaps) - right, *worst.round(3), f"{seconds:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--samplers", nargs="+", default=["jbea", "nuts"])
    given = parser.parse_args()
    describe_machine("numpyro")
    seeds = range(given.first, given.first + given.problems)
    header = ["sampler", "right", "refused", "false", "worst weight", "worst evidence", "seconds"]
    table(header, [row(name, seeds) for name in given.samplers])
