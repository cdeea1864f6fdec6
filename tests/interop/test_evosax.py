import jax.numpy as jnp
import pytest
from evosax_rates import made, own_slope
from support import agrees, refused

import jbea
from jbea import interop

evosax = pytest.importorskip("evosax.algorithms")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CMA_ES", "Sep_CMA_ES", "MA_ES"])
def test_the_rate_is_the_slope_of_its_own_runs(name):
    found = jbea.convergence_rate(interop.from_evosax(made(name, 4)), key=0, chains=256, steps=256)
    truth = own_slope(name, 4, 256, 60, 160)
    agrees(found.rate, truth.value, cap=truth.value / 100, truth_stderr=truth.stderr)
    assert "std_max" in found.message and ("floor" in found.message) == ("CMA" in name)


def test_a_schedule_and_adam_are_named_and_leave_a_runtime():
    strategy = interop.from_evosax(made("Open_ES", 2))
    found = jbea.convergence_rate(strategy, key=0)
    assert found.status == "not_invariant" and "schedule" in found.message
    (target,) = jbea.runtime(strategy, key=0, targets=0.5, budget=1000, chains=8).targets
    assert target.success.value == 1


def test_its_parameters_are_constants():
    strategy = interop.from_evosax(made("Sep_CMA_ES", 2))
    constants = strategy.constants()
    assert constants["c_std"].own and not constants["chi_n"].own
    assert strategy.with_constants([constants["d_std"].path], [3.0]).params.d_std == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jbea.convergence_rate(made("SNES"), key=0), "from_evosax"),
        (lambda: interop.from_evosax(evosax.SNES), "takes an instance"),
        (lambda: interop.from_evosax(evosax.SimpleGA(8, jnp.zeros(2))), "not distribution-based"),
        (lambda: interop.from_evosax(made("SNES"), {"std_init": 1}), "default_params"),
    ],
)
def test_bad_input_is_refused(call, message):
    with refused(message):
        call()
