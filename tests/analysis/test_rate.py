import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Best, agrees, compiling_nothing, refused

from jbea import convergence_rate, es

XNES = 0.133048, 2.9e-5
ONE_PLUS_ONE = {2: 0.046184, 10: 0.015866}  # by quadrature, to six decimals
REFERENCES = {
    "xnes": (es.xnes(10), *XNES),
    "xnes, slow": (es.xnes(10, c_sigma=0.1), 0.016829, 3e-6),
    "csa": (es.csa(10), 0.073249, 1.4e-5),
    "csa, no cumulation": (es.csa(10, c_sigma=1), 0.067928, 3.1e-5),
    "self-adaptive": (es.self_adaptive(10), 0.091725, 3.8e-5),
    "(1+1), 2": (es.one_plus_one(2), ONE_PLUS_ONE[2], 0),
    "(1+1), 10": (es.one_plus_one(10), ONE_PLUS_ONE[10], 0),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, "float32") for name in REFERENCES), ("xnes", "float64")]
)
def test_reference_rates(name, dtype):
    strategy, truth, stderr = REFERENCES[name]
    result = convergence_rate(strategy, es.sphere, key=0, dtype=dtype, chains=1024)
    assert (result.status, result.settings["dtype"]) == ("ok", dtype)
    agrees(result.rate, truth, truth_stderr=stderr, cap=0.002 * truth)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["xnes", "(1+1), 10"])
def test_still_right_after_100_000_generations_in_float32(name):
    strategy, truth, stderr = REFERENCES[name]
    result = convergence_rate(strategy, key=1, dtype="float32", chains=128, steps=100_000)
    agrees(result.rate, truth, truth_stderr=stderr, cap=0.002 * truth)


@pytest.mark.slow
@pytest.mark.parametrize("sigma", [1, 1e-6, 1e6])
def test_the_interval_covers_the_exact_rate(sigma):
    rates = [
        convergence_rate(es.one_plus_one(2), key=key, chains=32, steps=100, sigma=sigma).rate
        for key in range(200)
    ]
    covered = sum(low <= ONE_PLUS_ONE[2] <= high for low, high in (r.interval for r in rates))
    assert 180 <= covered <= 198
    assert max(rate.stderr for rate in rates) < 0.004


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (es.sphere, {"sigma": 1e-6}),
        (lambda x: jnp.tanh(jnp.sum((x - 1000) ** 2) / 1000), {"optimum": 1000}),
        (lambda x: 1e6 + x @ x, {}),
    ],
    ids=["far start", "moved and saturating", "offset"],
)
def test_the_same_rate_on_the_sphere_in_disguise(f, options):
    result = convergence_rate(es.xnes(10), f, key=0, chains=256, **options)
    agrees(result.rate, XNES[0], truth_stderr=XNES[1], cap=2e-4)


def test_float32_gives_no_number_where_rounding_decides_the_ranks():
    result = convergence_rate(es.xnes(10), key=0, sigma=1e-10, dtype="float32", chains=256)
    assert (result.status, result.rate) == ("imprecise", None)


def test_a_target_precision_is_reached():
    rate = convergence_rate(es.xnes(10), key=0, precision=3e-4, chains=300).rate
    assert 1e-4 < rate.stderr / rate.value <= 3e-4


def test_a_stable_chain_may_diverge():
    result = convergence_rate(es.xnes(10), es.linear, key=0, chains=256, steps=4000)
    agrees(result.rate, -0.034749, cap=2e-4)
    assert "diverges" in result.message


def test_a_users_strategy_has_the_rate_of_the_built_in_that_it_copies():
    own = convergence_rate(Best(1), key=0, start=3, chains=1024, steps=500).rate
    built_in = convergence_rate(es.xnes(1, population=6, parents=1), key=1, chains=1024).rate
    agrees(own, built_in.value, truth_stderr=built_in.stderr, cap=1e-3)


@pytest.mark.parametrize(
    ("strategy", "f", "status", "cause"),
    [
        (es.emna(10), es.sphere, "unstable", "shrinks on a linear function"),
        (es.xnes(4), lambda x: jnp.sum(jnp.sqrt(jnp.abs(x))), "unstable", "runs away"),
        (es.csa(10, population=2, c_sigma=1), es.sphere, "unstable", "boundary"),
        (es.xnes(10), es.ellipsoid(1e6), "unconverged", "max_burn_in"),
        (Best(3, floor=1e-20), es.sphere, "not_invariant", "not scale-invariant"),
    ],
)
def test_no_rate_and_the_cause(strategy, f, status, cause):
    result = convergence_rate(strategy, f, key=0, max_burn_in=2048)
    assert (result.status, result.rate) == (status, None)
    assert cause in result.message


def test_the_counterexample_is_one():
    result = convergence_rate(es.xnes(10), es.rosenbrock, key=0, optimum=1)
    assert (result.status, result.rate) == ("not_scaling_invariant", None)
    x, y, scale = (np.array(result.counterexample[name]) for name in ("x", "y", "scale"))
    assert es.rosenbrock(1 + x) < es.rosenbrock(1 + y)
    assert es.rosenbrock(1 + scale * x) > es.rosenbrock(1 + scale * y)


def test_a_second_call_does_not_compile():
    convergence_rate(es.xnes(10), key=0, chains=256, steps=10)
    with compiling_nothing(), jax.no_tracing():
        convergence_rate(es.xnes(10, c_sigma=0.7), key=1, chains=300, steps=20, sigma=2, start=3)


def vector(x):
    return x**2


def with_math(x):
    return math.sqrt(x @ x)


def branching(x):
    return x[0] if x[0] > 0 else -x[0]


def undefined(x):
    return jnp.log(-x @ x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"f": vector}, r"`vector` must return one number, got shape \(3,\)"),
        ({"f": with_math}, "`with_math` cannot be traced"),
        ({"f": branching}, "`branching` cannot be traced"),
        ({"f": undefined}, "`undefined` is NaN at the start"),
        ({"f": lambda x: x @ jnp.ones(4)}, "raised TypeError"),
        ({"f": 3}, "must be a function"),
        ({"start": [1, 2]}, "start has 2 numbers"),
        ({"optimum": [1, 2]}, "optimum has 2 numbers"),
        ({"dim": 4}, "strategy has dim 3"),
        ({"sigma": 0}, "sigma must lie in"),
        ({"chains": 1}, "at least 2"),
        ({"chains": 10**11}, "GiB of memory"),
        ({"steps": 10, "precision": 0.1}, "either steps or precision"),
    ],
)
def test_bad_input_is_refused_in_one_line(options, message):
    with refused(message):
        convergence_rate(es.xnes(3), key=0, **options)


def test_differentiating_it_raises():
    with refused("cannot be traced.*jbea.differentiable_rate"):
        jax.grad(lambda c: convergence_rate(es.xnes(3, c_sigma=c), key=0).rate.value)(1.0)
