"""A fit's descents and scans, which no ensemble takes, are kept in its checkpoint too."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import jbea
from jbea import bea
from jbea.engine import deadline
from jbea.inference.fitting import polish, scan

X = np.linspace(0, 5, 40)
Y = np.random.default_rng(0).normal(3 * np.exp(-0.7 * X), 0.1)
BOUNDS = {"a": (0, 10), "k": (0, 5)}


@pytest.fixture
def clock(monkeypatch):
    """A polish, or a scan of one parameter, takes a second."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    def slowed(work):
        def call(*arguments):
            found = work(*arguments)
            clock.now += 1
            return found

        return call

    monkeypatch.setattr(polish, "_climb", slowed(polish._climb))
    monkeypatch.setattr(scan, "_scan_axis", slowed(scan._scan_axis))
    monkeypatch.setattr(deadline, "time", clock)
    return clock


def test_calls_that_each_have_time_for_one_piece_end_with_the_whole_answer(clock, tmp_path):
    model = jbea.formula_model("y = a*exp(-k*x)", {"x": X, "y": Y}, BOUNDS)
    whole = jbea.fit(model, key=0)
    pieces, clock.now = int(clock.now), 0.0
    calls = [jbea.fit(model, key=0, time_limit=0.5, checkpoint=tmp_path) for _ in range(pieces + 1)]
    assert pieces >= 3 and [each.status for each in calls] == ["incomplete"] * pieces + ["ok"]
    assert calls[-1].to_dict() == whole.to_dict() and clock.now == pieces


def test_an_edit_that_shows_only_near_the_optimum_is_not_answered_from_the_checkpoint(tmp_path):
    def fitted(centre, **options):
        def curve(p, x):
            near = jnp.clip(1 - ((p["k"] - centre) / 1e-4) ** 2, 0) ** 2
            return p["a"] * jnp.exp(-p["k"] * x) + near

        return jbea.fit(bea.regression(curve, X, Y, BOUNDS), key=0, **options)

    before = fitted(-1.0, checkpoint=tmp_path)
    after = fitted(float(before.position["k"]), checkpoint=tmp_path)
    assert abs(after.position["k"] - before.position["k"]) > 5e-5
