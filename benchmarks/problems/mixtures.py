"""Posteriors that are mixtures of normals, whose weights and evidence have closed forms."""

from typing import NamedTuple

import jax
import numpy as np
from jax.scipy.stats import norm
from scipy import special, stats

from jbea import bea

PRIOR_SD = 5.0


class Mixture(NamedTuple):
    """The likelihood. Each array has a row for each component."""

    weights: np.ndarray
    centres: np.ndarray
    widths: np.ndarray

    def model(self):
        prior = bea.normal(np.zeros(self.centres.shape[1]), PRIOR_SD)
        return bea.Model(prior, Mixture(*(x[None] for x in self)), log_likelihood)

    def log_masses(self):
        sd = np.hypot(PRIOR_SD, self.widths)
        return np.log(self.weights) + stats.norm.logpdf(self.centres, 0, sd).sum(1)

    def memberships(self, x):
        """Each component's share at each draw. Its posterior mean is the component's weight."""
        terms = stats.norm.logpdf(x[..., None, :], self.centres, self.widths).sum(-1)
        return special.softmax(np.log(self.weights) + terms, -1)


def log_likelihood(x, mixture):
    terms = norm.logpdf(x[None], mixture.centres, mixture.widths).sum(1)
    return jax.nn.logsumexp(terms, b=mixture.weights)


def random_mixture(seed):
    """2 to 4 components in 2 to 30 dimensions, each with at least 5% of the posterior's mass."""
    random = np.random.default_rng(seed)
    size, dim = random.integers(2, 5), random.integers(2, 31)
    centres = random.uniform(0.5, 3) * random.standard_normal((size, dim))
    widths = 3 ** -random.uniform(size=(size, 1)) + 0 * centres
    shares = 0.05 + (1 - 0.05 * size) * random.dirichlet(np.ones(size))
    unweighted = Mixture(np.ones(size), centres, widths)
    return unweighted._replace(weights=special.softmax(np.log(shares) - unweighted.log_masses()))
