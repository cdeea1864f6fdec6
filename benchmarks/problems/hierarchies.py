"""Hierarchical models of generated data: groups with an intercept each, and common slopes."""

import numpy as np
import numpyro
import numpyro.distributions as dist


def groups(seed, size=96, rows=919, tau=0.35):
    """Of very unequal sizes, as counties are."""
    random = np.random.default_rng(seed)
    group = random.choice(size, rows, p=random.dirichlet(np.full(size, 0.7)))
    x, effects = random.uniform(size=rows) < 0.2, random.normal(1.5, tau, size)
    y = effects[group] - 0.7 * x + random.normal(0, 0.75, rows)
    return group, x.astype(float), y, size


def _hierarchy(effects, group, x, y):
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    tau = numpyro.sample("tau", dist.HalfCauchy(2.5))
    slope = numpyro.sample("slope", dist.Normal(0, 10))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5))
    numpyro.sample("y", dist.Normal(effects(mu, tau)[group] + slope * x, sigma), obs=y)


def centred(group, x, y, size):
    _hierarchy(lambda m, t: numpyro.sample("a", dist.Normal(m, t).expand([size])), group, x, y)


def non_centred(group, x, y, size):
    _hierarchy(lambda m, t: m + t * numpyro.sample("z", dist.Normal().expand([size])), group, x, y)
