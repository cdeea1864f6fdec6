"""The (1+1)-ES on the sphere, exactly: ln|Z| on a grid, where a child's squared length is
noncentral chi-square."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Exact(NamedTuple):
    rate: float
    mean_norm: float
    clt_variance: float


def one_plus_one(dim, kappa=1 / 3, p=0.2, cells=24, top=6):
    width = kappa / cells
    logs = np.arange(-7, top, width)
    size, radius, rows = len(logs), np.exp(logs)[:, None], np.arange(len(logs))
    edges = np.exp(logs + kappa + width / 2)[None]
    shrunk = np.minimum(np.exp(8) / radius, 1)  # farther out the sphere is as good as flat
    edges, radius = shrunk * edges, shrunk * radius
    below = stats.ncx2.cdf(radius**2, dim, radius**2).repeat(size, 1)
    inside = edges < radius
    below[inside] = stats.ncx2.cdf(edges[inside] ** 2, dim, radius[inside.nonzero()[0], 0] ** 2)
    won, success, lost = np.diff(below, prepend=0), below[:, -1], np.zeros((size, size))
    whole, part = divmod(cells * p / (1 - p), 1)
    for shift, share in ((int(whole), 1 - part), (int(whole) + 1, part)):
        np.add.at(lost, (rows, np.minimum(rows + shift, size - 1)), share * (1 - success))
    system = np.eye(size) - won - lost + 1
    law = np.linalg.solve(system.T, np.ones(size))
    mean, jump = law @ success, kappa / (1 - p)
    potential = np.linalg.solve(system, success - mean)  # solves Poisson's equation
    change = potential - potential[:, None] - mean
    variance = law @ (won * (1 + change) ** 2 + lost * change**2).sum(1)
    return Exact(jump * (p - mean), law @ np.exp(logs), jump**2 * variance)
