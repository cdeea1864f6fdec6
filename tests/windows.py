"""Chains in NumPy that stand in for an ensemble, so that the driver is tested in milliseconds."""

from types import SimpleNamespace

import numpy as np

from jbea.engine.window import Window
from jbea.numerics.moments import Moments


def window_of(paths, dtype="float64", **health):
    """`paths` has an array with the axes (chain, step) for each observed name."""
    moments = {
        name: Moments(x.shape[1], x.mean(1), x.var(1) * x.shape[1], x[:, -1])
        for name, x in paths.items()
    }
    first = next(iter(paths.values()))
    counts = dict.fromkeys(("undone", "ties"), np.zeros(len(first), int)) | health
    return Window(moments, np.sum(np.diff(first) != 0, 1), counts, dtype)


class Chains:
    """`step(x, t, random)` moves all chains at once."""

    plan = SimpleNamespace(hidden={})

    def __init__(self, step, start):
        self.step, self.x, self.chains, self.steps = step, np.array(start, float), len(start), 0
        self.random = np.random.default_rng(0)

    def affordable(self, steps):
        return steps

    def advance(self, steps, *, label, active):
        path = np.empty((self.chains, steps))
        for t in range(steps):
            moved = self.step(self.x, self.steps + t, self.random)
            path[:, t] = self.x = np.where(active, moved, self.x)
        self.steps += steps
        return window_of({"value": path, "position": path})
