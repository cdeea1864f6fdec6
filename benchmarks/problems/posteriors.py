"""Conjugate posteriors, and others on a line, where quadrature gives the truth."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy import stats as densities
from jax.scipy.special import gammaln
from scipy import special, stats

import jbea
from jbea import bea
from problems.trial import against, decades, of, offset, pick, rotation


def _sampled(model, key, problem, name, mean, log_evidence):
    """The checks are of the evidence, and of the last entry of one parameter."""
    found = jbea.sample(model, key=key)
    checks = against(found.parameters and found.parameters[name], mean)[-1:]
    return of(found, "sample", problem, checks + against(found.log_evidence, log_evidence))


def _design(random, rows, dim):
    """Correlated columns in different units."""
    mixed = rotation(random, dim) * decades(random, 1, 30) ** np.linspace(0, 1, dim)
    return random.standard_normal((rows, dim)) @ mixed.T * np.exp(random.normal(0, 2, dim))


def _known_errors(beta, row):
    return densities.norm.logpdf(row["y"], row["x"] @ beta, row["sd"])


def regression(random, key):
    rows, dim = pick(random, (5, 1), (30, 3), (40, 8), (600, 3))
    sd, width, shift = decades(random, 1e-4, 1e4), decades(random, 1, 1e4), offset(random, 1e5)
    x, centre, spread = _design(random, rows, dim), np.full(dim, shift * sd), width * sd
    noise = sd * (x @ random.standard_normal(dim) + random.standard_normal(rows))
    precision = x.T @ x / sd**2 + np.eye(dim) / spread**2
    gain = np.linalg.solve(precision, x.T @ noise / sd**2)
    evidence = stats.norm.logpdf(noise, x @ gain, sd).sum() - gain @ gain / (2 * spread**2)
    evidence -= np.linalg.slogdet(precision * spread**2)[1] / 2
    data = {"x": x, "y": x @ centre + noise, "sd": np.full(rows, sd)}
    model = bea.Model(bea.normal(centre, spread), data, _known_errors)
    problem = {"rows": rows, "dim": dim, "sd": sd, "width": width, "shift": shift}
    return _sampled(model, key, problem, "x", centre + gain, evidence)


def _unknown_errors(p, row):
    return densities.norm.logpdf(row["y"], row["x"] @ p["beta"], p["sigma"])


def unknown_variance(random, key):
    """Flat in the coefficients, and in ln sigma over a range that holds all the posterior."""
    rows, dim = pick(random, (20, 2), (46, 7))
    sd, width, x = decades(random, 1e-3, 1e3), decades(random, 3, 1e3), _design(random, rows, dim)
    units = sd / np.linalg.norm(x, axis=0) * rows**0.5
    y = x @ (units * random.standard_normal(dim)) + sd * random.standard_normal(rows)
    freedom, squares = rows - dim, np.linalg.lstsq(x, y)[1][0]
    mean = (squares / 2) ** 0.5 / special.poch((freedom - 1) / 2, 0.5)
    prior = {"beta": bea.flat(), "sigma": bea.log_uniform(sd / 100, sd * 1000)}
    initial = {"beta": bea.normal(0, 10 * width * units)}
    model = bea.Model(prior, {"x": x, "y": y}, _unknown_errors, initial=initial)
    return _sampled(model, key, {"rows": rows, "dim": dim, "width": width}, "sigma", mean, None)


def _poisson(rate, count):
    return count * jnp.log(rate) - rate - gammaln(count + 1)


def _binomial(p, row):
    return row[0] * jnp.log(p) + row[1] * jnp.log1p(-p)


def _multinomial(p, row):
    return row @ jnp.log(p)


def counts(random, key):
    kind, alpha = pick(random, "gamma", "beta", "dirichlet"), decades(random, 0.5, 10)
    if kind == "gamma":
        size = decades(random, 0.05, 1e5)
        seen, rate = random.poisson(size, 8).astype(float), 1 / (size * decades(random, 0.3, 100))
        shape = alpha + seen.sum()
        evidence = alpha * np.log(rate) - shape * np.log(rate + 8) + special.gammaln(shape)
        evidence -= special.gammaln(alpha) + special.gammaln(seen + 1).sum()
        model, mean = bea.Model(dist.Gamma(alpha, rate), seen, _poisson), shape / (rate + 8)
    else:
        size, alphas = decades(random, 3, 1e5), np.full(2 if kind == "beta" else 4, alpha)
        seen = random.multinomial(size, random.dirichlet(alphas)).astype(float)
        logs = [
            special.gammaln(a).sum() - special.gammaln(a.sum()) for a in (alphas + seen, alphas)
        ]
        evidence, mean = logs[0] - logs[1], (alphas + seen) / (alphas + seen).sum()
        model = bea.Model(dist.Dirichlet(alphas), seen[None], _multinomial)
        if kind == "beta":
            model, mean = bea.Model(dist.Beta(alpha, alpha), seen[None], _binomial), mean[0]
    return _sampled(model, key, {"kind": kind, "alpha": alpha, "size": size}, "x", mean, evidence)


def _student(centre, row):
    return densities.t.logpdf(row["y"], row["df"], centre, row["scale"])


def on_a_line(random, key):
    """Heavy-tailed errors about two clusters, so that the posterior may have two modes."""
    scale, shift, df = decades(random, 1e-6, 1e6), offset(random, 1e6), decades(random, 1, 10)
    gap, width = decades(random, 0.3, 30), decades(random, 30, 1e5)
    z = random.standard_normal(6) + gap / 2 * np.array([-1, 1] * 3)
    grid = np.linspace(-(end := min(width, 300)), end, 200_001)
    density = np.exp(stats.t.logpdf(z[:, None], df, grid).sum(0))
    mass = np.trapezoid(density, grid)
    mean = scale * (shift + np.trapezoid(density * grid, grid) / mass)
    data = {"y": scale * (shift + z), "df": np.full(6, df), "scale": np.full(6, scale)}
    prior = bea.uniform(scale * (shift - width), scale * (shift + width))
    evidence = np.log(mass / (2 * width)) - 6 * np.log(scale)
    problem = {"scale": scale, "shift": shift, "df": df, "gap": gap, "width": width}
    return _sampled(bea.Model(prior, data, _student), key, problem, "x", mean, evidence)
