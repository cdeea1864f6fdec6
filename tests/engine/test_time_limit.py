"""Time limits, on a clock that counts the steps of an ensemble and the calls of a function."""

import inspect
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jbea
from jbea import InputError, bea, es, mcmc
from jbea.cli.main import execute
from jbea.engine import deadline, ensemble
from jbea.engine.starts import as_starts
from jbea.engine.window import Tally


@pytest.fixture
def clock(monkeypatch):
    """A step of an ensemble's first block takes a millisecond."""
    clock, add = SimpleNamespace(now=0.0, monotonic=lambda: clock.now), Tally.add

    def ticking(self, block, done, steps, *rest):
        clock.now += steps / 1000 if block == 0 else 0
        add(self, block, done, steps, *rest)

    monkeypatch.setattr(Tally, "add", ticking)
    for module in (deadline, ensemble):
        monkeypatch.setattr(module, "time", clock)
    return clock


WALK = mcmc.random_walk(bea.normal_target, 2.0)


def test_every_function_with_a_checkpoint_has_a_time_limit():
    functions = [x for x in map(jbea.__getattr__, jbea.__all__) if inspect.isfunction(x)]
    names = [inspect.signature(each).parameters for each in functions]
    assert sum("checkpoint" in each for each in names) == 19
    assert all(("checkpoint" in each) == ("time_limit" in each) for each in names)


def test_a_mean_gets_a_wider_interval_and_its_checkpoint_goes_on_to_the_same_end(clock, tmp_path):
    def measure(**options):
        return jbea.expectation(WALK, 0.0, "accepted", key=0, chains=256, precision=2e-4, **options)

    cut = measure(time_limit=20, checkpoint=tmp_path)
    assert cut.status == "ok" and "time limit of 20 s cut" in cut.message and clock.now <= 20
    assert "give steps" not in cut.message
    assert abs(cut.mean.value - 0.5) < 4 * cut.mean.stderr < 2e-3  # (2 / pi) atan(2 / scale)
    began, resumed = clock.now, measure(checkpoint=tmp_path)
    spent, whole = clock.now - began, measure()
    assert resumed.to_dict() == whole.to_dict() and whole.mean.stderr < cut.mean.stderr
    assert spent < clock.now - began - spent


def test_a_question_without_an_answer_in_time_has_none_in_its_fields(clock):
    cut = jbea.mixing(WALK, 0.0, key=0, time_limit=0.01)
    assert (cut.status, cut.mixing_time, cut.total_variation) == ("incomplete", None, None)
    assert not hasattr(cut, "rate") and "awaited" not in cut.to_dict()


def test_a_run_reports_its_steps_so_far_and_goes_on_from_its_checkpoint(clock, tmp_path):
    options = {"key": 0, "chains": 4096, "steps": 50_000}
    cut = jbea.run(WALK, 0.0, time_limit=10, checkpoint=tmp_path, **options)
    assert cut.status == "incomplete" and 10_000 <= cut.settings["steps"] < 30_000
    resumed = jbea.run(WALK, 0.0, checkpoint=tmp_path, **options)
    assert clock.now < 50.1
    assert (resumed.state.position == jbea.run(WALK, 0.0, **options).state.position).all()


def walk_that_takes(clock, seconds):
    """Returns a random walk whose density takes so long for each block."""

    def on_host(x):
        clock.now += seconds
        return -(x**2) / 2

    def log_density(x):
        like = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return jax.pure_callback(on_host, like, x, vmap_method="broadcast_all")

    return mcmc.random_walk(log_density, 2.0)


def test_a_slow_callback_ends_near_the_limit_and_goes_on_to_the_same_end(clock, tmp_path):
    walk, options = walk_that_takes(clock, 0.25), {"key": 0, "chains": 32, "steps": 400}
    cut = jbea.run(walk, 0.0, time_limit=20, checkpoint=tmp_path, **options)
    assert cut.status == "incomplete" and cut.settings["steps"] >= 40 and clock.now < 22
    resumed = jbea.run(walk, 0.0, checkpoint=tmp_path, **options)
    assert resumed.to_dict() == jbea.run(walk, 0.0, **options).to_dict()


def test_a_step_that_would_end_long_after_the_limit_is_not_begun(clock):
    chains = ensemble.Ensemble(walk_that_takes(clock, 30), as_starts(0.0, None, 32), key=0)
    chains.advance(1)
    clock.now = 0
    with deadline.limited(100), pytest.raises(deadline.Interrupted):
        for _ in range(10):
            chains.advance(1)
    assert chains.steps == 4 and clock.now < 100


def test_a_question_that_has_no_number_yet_says_so(clock):
    found = jbea.convergence_rate(es.xnes(3), key=0, time_limit=0.001)
    assert found.status == "incomplete" and "time limit of 0.001 s left no room" in repr(found)


def test_a_minimization_gives_its_best_point_and_a_study_its_cells(clock):
    def slow(x):
        clock.now += 1
        return float(np.asarray(x) @ x)

    found = jbea.minimize(slow, [3.0, 4.0], key=0, time_limit=100)
    assert found.status == "incomplete" and found.value < 25 and clock.now <= 101
    options = {"key": 0, "dims": [2, 3], "runs": 2, "budget": 10}
    study = jbea.benchmark([es.xnes], {"f": slow}, time_limit=60, **options)
    assert [cell.status for cell in study.cells] == ["ok", "incomplete"]


def test_a_fit_stops_at_the_flag(capsys):
    model = ["--model", "y = b1*(1 - exp(-b2*x))", "--time-limit", "1e-9"]
    assert execute(["fit", str(Path(__file__).parents[2] / "examples/uptake.csv"), *model]) == 1
    assert "status: incomplete" in capsys.readouterr().out


def test_a_limit_must_be_positive():
    with pytest.raises(InputError, match="time_limit"):
        jbea.run(WALK, 0.0, key=0, time_limit=0)
