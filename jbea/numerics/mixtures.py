"""Mixtures of normal distributions, in NumPy or JAX arrays. Points are rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jbea.numerics.arrays import array_module
from jbea.results import PyTree


class NormalMixture(NamedTuple):
    """Each field has an entry for each component, whose covariance is root @ root.T.

    >>> mixture = normal_mixture([np.zeros(1)], [np.eye(1)], [0.0])
    >>> round(float(mixture.log_terms(np.zeros((1, 1)))[0, 0]), 3)
    -0.919
    """

    means: PyTree
    roots: PyTree
    inverses: PyTree  # of the roots
    log_volumes: PyTree  # ln |det root|
    log_weights: PyTree

    def standardized(self, x: PyTree) -> PyTree:
        """Returns the points in each component's units, with the axes (component, point, ...)."""
        return (x[None] - self.means[:, None]) @ self.inverses.mT

    def log_terms(self, x: PyTree) -> PyTree:
        """Returns ln(weight * density), with the axes (component, point)."""
        constants = self.log_weights - self.log_volumes - x.shape[1] * math.log(2 * math.pi) / 2
        return constants[:, None] - (self.standardized(x) ** 2).sum(-1) / 2

    def log_responsibilities(self, x: PyTree) -> PyTree:
        """Returns ln of each component's share of the density at each point."""
        xp, terms = array_module(x, self.means), self.log_terms(x)
        terms = terms - terms.max(0, keepdims=True)
        return terms - xp.log(xp.exp(terms).sum(0, keepdims=True))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.logaddexp.reduce(self.log_terms(x), 0))

    def draw(self, size: int, random: np.random.Generator) -> np.ndarray:
        counts = random.multinomial(size, np.exp(self.log_weights))
        parts = zip(counts, self.means, self.roots, strict=True)
        return np.vstack([m + random.standard_normal((n, len(m))) @ r.T for n, m, r in parts])


def normal_mixture(
    means: Sequence[np.ndarray], roots: Sequence[np.ndarray], log_weights: PyTree
) -> NormalMixture:
    """The weights need not add up to 1."""
    stacked, logs = np.array(roots), np.array(log_weights, float)
    scales = np.abs(stacked).max(-1, keepdims=True)  # the coordinates may have very unlike units
    log_volumes = np.linalg.slogdet(stacked / scales)[1] + np.log(scales).sum((1, 2))
    inverses = np.linalg.inv(stacked / scales) / scales.mT
    logs -= np.logaddexp.reduce(logs)
    return NormalMixture(np.array(means), stacked, inverses, log_volumes, logs)


def moment_root(x: np.ndarray) -> np.ndarray:
    """Returns a root of the rows' covariance. It uses QR, which does not square the condition."""
    return np.asarray(np.linalg.qr((x - x.mean(0)) / len(x) ** 0.5, "r")).T
