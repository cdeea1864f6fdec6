"""Samplers on the line as matrices, in NumPy alone: their exact rates and distances."""

import numpy as np
from scipy.special import expit
from scipy.stats import norm


def walk(scale):
    return lambda x, y, slope: norm.pdf(y - x, scale=scale)


def langevin(h):
    return lambda x, y, slope: norm.pdf(y - x - h * slope, scale=(2 * h) ** 0.5)


def barker(h):
    return lambda x, y, slope: 2 * norm.pdf(y - x, scale=h) * expit((y - x) * slope)


class Grid:
    """A Metropolis chain with the density `proposal(x, y, slope at x)`; or one with no test."""

    def __init__(self, log_density, proposal, reach, cells=1201, *, tested=True):
        self.x = x = np.linspace(-reach, reach, cells)
        logs = log_density(x)
        slope = (log_density(x + 1e-5) - log_density(x - 1e-5)) / 2e-5
        moves = proposal(x[:, None], x, slope[:, None]) * (x[1] - x[0])
        if tested:
            moves = np.minimum(moves, moves.T * np.exp(np.minimum(logs - logs[:, None], 700)))
        self.matrix = moves + np.diag(1 - moves.sum(1))
        self.law = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
        for _ in range(0 if tested else 1000):
            self.law = self.law @ self.matrix

    def rate(self):
        """Of a tested chain, which is reversible."""
        return np.sort(np.abs(np.linalg.eigvalsh(np.sqrt(np.abs(self.matrix * self.matrix.T)))))[-2]

    def distances(self, start, steps):
        """The total variation and the Wasserstein distance at each step."""
        now, found = np.eye(len(self.x))[np.argmin(np.abs(self.x - start))], []
        for _ in range(steps):
            gap = now - self.law
            found.append((np.abs(gap).sum() / 2, np.abs(gap.cumsum()).sum() * np.ptp(self.x[:2])))
            now = now @ self.matrix
        return np.array(found).T


def normal(x):
    return -(x**2) / 2


def logistic(x):
    return -2 * np.logaddexp(x / 2, -x / 2)
