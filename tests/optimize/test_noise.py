"""A noisy function's mean is minimized, and is given with its error."""

import itertools
import json
import signal

import jax
import numpy as np
import pytest
from support import agrees

import jbea
from jbea import es
from jbea.inference.minimizing.averaging import split_half_reliability
from jbea.inference.minimizing.noise import Draws, mean_at_a_point


def bowl(x):
    return float((x - 1) @ (x - 1))


def minimized(f, budget=6000, **options):
    return jbea.minimize(f, [3.0, 3.0], key=0, budget=budget, **options)


# Each has its draw, its mean, and the standard deviation at the minimum.
NOISY = {
    "small": (lambda x, r: bowl(x) + 1e-6 * r.normal(), bowl, 1e-6),
    "large": (lambda x, r: bowl(x) + 30 * r.normal(), bowl, 30),
    "a factor": (lambda x, r: (1 + bowl(x)) * r.uniform(0.7, 1.3), lambda x: 1 + bowl(x), 0.18),
    "seldom": (lambda x, r: bowl(x) + (r.random() < 0.1), lambda x: bowl(x) + 0.1, 0.3),
    "none at the start": (lambda x, r: bowl(x) + (x[0] < 2) * r.normal(), bowl, 1),
}


@pytest.mark.parametrize("case", NOISY)
def test_the_mean_is_minimized_within_the_budget(case):
    (draw, mean, sd), random, calls = NOISY[case], np.random.default_rng(0), []

    def f(x):
        calls.append(x)
        return draw(x, random)

    found = minimized(f, host=True)
    assert found.status == "ok" and found.evaluations == len(calls) <= found.settings["budget"]
    agrees(found.mean, mean(found.position), cap=sd / 10)
    assert found.value == found.mean.value and mean(found.position) - mean(np.ones(2)) < sd / 4
    assert "mean" in str(found) and json.loads(found.to_json())["mean"]["value"] == found.value


@pytest.mark.slow
def test_a_noisy_valley_is_followed_to_its_least_mean():
    random = np.random.default_rng(0)

    def cost(x):
        return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2) + random.random())

    found = jbea.minimize(cost, [-1.0, 1.0, 0.0], key=0, chains=1)
    assert found.status == "ok" and found.position == pytest.approx(np.ones(3), abs=0.25)
    agrees(found.mean, 0.5, cap=0.01)


def test_a_noisy_callback_is_noticed():
    random, shape = np.random.default_rng(0), jax.ShapeDtypeStruct((), np.float32)

    def f(x):
        return x @ x + jax.pure_callback(
            lambda _: np.float32(random.normal()), shape, x, vmap_method="sequential"
        )

    found = minimized(f, 300)
    assert not found.settings["host"] and found.evaluations <= 300
    agrees(found.mean, found.position @ found.position, cap=0.3)


def test_a_goal_is_one_for_the_mean():
    random = np.random.default_rng(0)
    found = minimized(lambda x: bowl(x) + random.normal(), goal=1.0)
    assert found.stop == "goal" and bowl(found.position) < 1
    assert "misses the goal" in minimized(lambda x: bowl(x) + random.normal(), goal=-1.0).message


def test_declared_noise_resumes_to_the_same_answer(tmp_path, monkeypatch):
    f, at, calls = es.noisy(es.sphere, 0.1, additive=True), Draws.at, []

    def interrupting(*args):
        calls.append(args)
        if len(calls) == 20:
            signal.raise_signal(signal.SIGINT)
        return at(*args)

    monkeypatch.setattr(Draws, "at", interrupting)
    assert minimized(f, checkpoint=tmp_path).status == "incomplete"
    resumed = minimized(f, checkpoint=tmp_path)
    assert resumed.status == "ok" and resumed.to_dict() == minimized(f).to_dict()
    agrees(resumed.mean, resumed.position @ resumed.position, cap=0.01)


def test_a_function_without_noise_pays_few_evaluations_for_the_test():
    found = jbea.minimize(bowl, [3.0, 3.0], key=0, chains=2)
    assert found.mean is None and found.evaluations < 1.05 * sum(
        r["evaluations"] for r in found.runs
    )


@pytest.mark.parametrize(
    ("draws", "stop"),
    [
        (lambda random: random.lognormal(size=4096), ""),
        (lambda random: 1.0 * (random.random(4096) < 0.01), ""),
        (lambda random: random.standard_cauchy(4096), "heavy_tailed"),
        (lambda random: random.normal(np.linspace(0, 1, 4096)), "drifting"),
        (lambda random: np.append(random.random(99), np.nan), "sometimes_not_finite"),
    ],
)
def test_a_mean_is_given_only_if_it_has_a_standard_error(draws, stop):
    mean, found = mean_at_a_point(draws(np.random.default_rng(0)))
    assert found == stop and (mean is None) == bool(stop)


def test_reliability_is_the_share_of_the_variance_that_is_no_noise():
    random = np.random.default_rng(0)
    values = random.normal(size=(10_000, 1)) + random.normal(0, 2**0.5, (10_000, 4))
    assert split_half_reliability(values) == pytest.approx(6 / np.pi * np.arcsin(0.25), abs=0.032)


def test_noise_too_rare_for_the_repeats_is_found_by_its_spike():
    calls = itertools.count(1)

    def with_failures(x):
        return float((x[0] - 1) ** 2 + 200 * (next(calls) == 203))

    found = jbea.minimize(with_failures, [0.0], key=0, bounds=(0, 5))
    assert "is noisy" in found.message
