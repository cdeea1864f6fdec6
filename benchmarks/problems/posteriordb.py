"""Eight posteriors of posteriordb as NumPyro models. `JBEA_REFERENCE_DATA` holds their data."""

import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints


def eight_schools(d):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    z = numpyro.sample("z", dist.Normal().expand([8]))
    theta = numpyro.deterministic("theta", mu + tau * z)
    numpyro.sample("y", dist.Normal(theta, d["sigma"]), obs=d["y"])


def kidiq(d):
    beta = numpyro.sample("beta", dist.ImproperUniform(constraints.real, (), (2,)))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5))
    numpyro.sample("y", dist.Normal(beta[0] + beta[1] * d["mom_iq"], sigma), obs=d["kid_score"])


def sblrc(d):
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([5]))
    sigma = numpyro.sample("sigma", dist.HalfNormal(10))
    numpyro.sample("y", dist.Normal(d["X"] @ beta, sigma), obs=d["y"])


def ark(d):
    y, order = d["y"], int(d["K"])
    lagged = np.column_stack([y[order - k : -k] for k in range(1, order + 1)])
    alpha = numpyro.sample("alpha", dist.Normal(0, 10))
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([order]))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5))
    numpyro.sample("y", dist.Normal(alpha + lagged @ beta, sigma), obs=y[order:])


def gauss_mix(d):
    mu = numpyro.sample("mu", dist.ImproperUniform(constraints.ordered_vector, (), (2,)))
    numpyro.factor("prior of mu", dist.Normal(0, 2).log_prob(mu).sum())
    sigma = numpyro.sample("sigma", dist.HalfNormal(2).expand([2]))
    theta = numpyro.sample("theta", dist.Beta(5, 5))
    first, second = (dist.Normal(mu[k], sigma[k]).log_prob(d["y"]) for k in (0, 1))
    numpyro.factor("y", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum())


def arma11(d):
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    phi, theta = (numpyro.sample(name, dist.Normal(0, 2)) for name in ("phi", "theta"))
    sigma, y = numpyro.sample("sigma", dist.HalfCauchy(2.5)), d["y"]

    def step(last, surprise):
        return (surprise - theta * last,) * 2

    errors = jax.lax.scan(step, 0.0, y - mu - phi * jnp.append(mu, y[:-1]))[1]
    numpyro.factor("y", dist.Normal(0, sigma).log_prob(errors).sum())


def hmm(d):
    rows = [numpyro.sample(name, dist.Dirichlet(jnp.ones(2))) for name in ("theta1", "theta2")]
    mu = numpyro.sample("mu", dist.ImproperUniform(constraints.positive_ordered_vector, (), (2,)))
    numpyro.factor("prior of mu", dist.Normal(jnp.array([3.0, 10.0])).log_prob(mu).sum())
    emitted, moves = dist.Normal(mu).log_prob(d["y"][:, None]), jnp.log(jnp.stack(rows))

    def step(before, seen):
        return jax.nn.logsumexp(before[:, None] + moves, 0) + seen, None

    numpyro.factor("y", jax.nn.logsumexp(jax.lax.scan(step, emitted[0], emitted[1:])[0]))


def gp_poisson(d):
    rho = numpyro.sample("rho", dist.Gamma(25, 4))
    alpha, x = numpyro.sample("alpha", dist.HalfNormal(2)), d["x"]
    z = numpyro.sample("z", dist.Normal().expand([len(x)]))
    covariance = alpha**2 * jnp.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))
    f = numpyro.deterministic("f", jnp.linalg.cholesky(covariance + 1e-10 * jnp.eye(len(x))) @ z)
    numpyro.sample("k", dist.Poisson(jnp.exp(f)), obs=d["k"])


MODELS = {
    "eight_schools": eight_schools,
    "kidiq": kidiq,
    "sblrc": sblrc,
    "arK": ark,
    "low_dim_gauss_mix": gauss_mix,
    "arma": arma11,
    "hmm_example": hmm,
    "gp_pois_regr": gp_poisson,
}


def _read(name, part):
    folder = Path(os.environ["JBEA_REFERENCE_DATA"]) / "posteriordb"
    (path,) = folder.glob(f"{name}-*.{part}.json")
    return json.loads(path.read_text())


def data_of(name):
    return {field: np.array(value) for field, value in _read(name, "data").items()}


def gaps(name, draws):
    """The largest error of a mean, in sd, and of an sd, as a share. Draws have two leading axes."""
    found = []
    for entry, summary in _read(name, "reference")["parameters"].items():
        base, _, index = entry.rstrip("]").partition("[")
        x = np.asarray(draws[base])[..., int(index) - 1] if index else np.asarray(draws[base])
        found.append([(x.mean() - summary["mean"]) / summary["sd"], x.std() / summary["sd"] - 1])
    return np.abs(found).max(0)
