"""What a command line asks of the library. The questions are stubs, so no analysis runs."""

from pathlib import Path

import jax
import numpy as np
import pytest

from jbea import bea, es

MINE = """
import jax.numpy as jnp
from support import GAMMA, Best
from jbea import bea, es, mcmc

print("loading")

def f(x, centre=2):
    return jnp.sum((x - centre) ** 2)  # größer

def noisy(x, key, scale=1):
    return scale * jnp.sum(x**2)

def step(state, key):
    return state / 2

def first(x):
    return x[0]

xnes = es.xnes(3)
best = Best(4)
hmc = mcmc.hmc(bea.normal_target, 0.1, 3)
"""


@pytest.fixture(autouse=True)
def mine(command):
    Path("mine.py").write_text(MINE, encoding="utf-8-sig", newline="\r\n")  # as Windows saves it


def test_a_users_strategy_on_a_users_function_whose_print_spoils_no_json(command, stub):
    asked = stub("convergence_rate", "rate")
    line = "rate mine.py:Best --function mine.py:f:centre=3 --dim 7 --set floor=0.5 --optimum 2"
    done = command(f"{line} --sigma 0.1 --chains 256 --seed 5 --json")
    assert (done.code, done.json["question"]) == (0, "rate") and "loading" in done.err
    assert (asked["strategy"].dim, asked["strategy"].floor) == (7, 0.5)
    assert asked["f"](np.ones(2)) == 8 and asked["f"].__name__ == "f"
    assert [asked[n] for n in ("dim", "optimum", "sigma", "chains", "key")] == [7, 2, 0.1, 256, 5]


def test_no_rate_is_exit_code_1_and_any_verdict_is_an_answer(command, stub):
    stub("convergence_rate", "rate-unstable")
    done = command("rate cross-entropy")
    assert done.code == 1 and "status: unstable" in done.out
    stub("ergodicity", "ergodicity-sampler")
    done = command("ergodicity random-walk")
    assert done.code == 0
    assert all(x in " ".join(done.out.split()) for x in ("verdict: geometric", "not proof"))


@pytest.mark.parametrize(
    ("line", "dim"),
    [
        ("xnes", 10),
        ("xnes --start 1,2", 2),
        ("xnes --optimum 1,2,3", 3),
        ("mine.py:xnes", 3),
        ("mine.py:best", 4),
    ],
)
def test_the_dimension_is_that_of_a_point_or_of_the_strategy_or_10(command, stub, line, dim):
    asked = stub("convergence_rate", "rate")
    command(f"rate {line} --json")
    assert asked["dim"] == asked["strategy"].dim == dim


def test_a_local_rate_searches_for_the_minimum_unless_it_is_given(command, stub):
    asked = stub("convergence_rate", "rate")
    command(line := "rate xnes --function rastrigin --start 2.1,-1 --local --json")
    assert asked["local"] and not asked.keys() & {"optimum", "reduce"}
    command(f"{line} --optimum 0 --no-reduce")
    assert (asked["optimum"], asked["reduce"], asked["start"]) == (0, False, [2.1, -1])


def test_a_function_takes_parameters_a_transform_and_noise(command, stub):
    asked, x = stub("runtime", "runtime"), np.array([0.0, 1.0], np.float32)
    command("runtime csa --function ellipsoid:condition=100,transform=cube --budget 50 --json")
    assert asked["f"](x) == pytest.approx(es.ellipsoid(100)(x) ** 3)
    assert asked["budget"] == 50 and "targets" not in asked
    command("runtime csa --function mine.py:noisy:scale=3 --noise-free sphere --targets 1,0.1")
    assert asked["f"](x, jax.random.key(0)) == 3
    assert (asked["noise_free"], asked["targets"]) == (es.sphere, [1, 0.1])


def test_a_chain_is_a_sampler_or_the_normalized_chain_of_a_strategy(command, stub):
    asked = stub("geometric_rate", "geometric_rate")
    command("geometric-rate emna --dim 2 --optimum 1 --json")
    assert (asked["kernel"].name, asked["start"].tolist()) == ("normalized", [2, 2])
    command("geometric-rate random-walk --target mine.py:f --dim 4 --json")
    assert (asked["kernel"].scale, asked["start"].tolist()) == (2.38 / 2, [0, 0, 0, 0])
    command("geometric-rate mine.py:step --start 1,2 --json")
    assert (asked["kernel"].step(4.0, None), asked["start"].tolist()) == (2, [1, 2])


def test_a_model_is_a_target_whose_prior_supplies_the_start(command, stub):
    asked = stub("mixing", "mixing")
    command("mixing single-chain --target mine.py:GAMMA --lag 7 --json")
    assert (asked["start"], asked["lag"], asked["threshold"]) == (None, 7, 0.01)
    command("mixing random-walk --target mine.py:GAMMA --start 2 --json")
    assert np.shape(asked["start"]) == () and asked["start"] == 2
    assert "the model has 1" in command("mixing mala --target mine.py:GAMMA --start 1,2").err


def test_a_gradient_is_of_a_rate_or_of_a_mean(command, stub):
    rate, mean = stub("rate_gradient", "gradient"), stub("expectation_gradient", "gradient")
    command("gradient xnes --wrt c-sigma --json")
    assert (rate["wrt"], rate["f"], mean) == ("c_sigma", es.sphere, {})
    command("gradient mala --observable ess-per-gradient --json")
    assert mean["observable"] == "ess_per_gradient"
    command("gradient mala --observable mine.py:first --json")
    assert mean["observable"]([5, 6]) == 5


def test_the_constants_of_a_users_instance_can_be_set(command, stub):
    asked = stub("tune", "tune")
    done = command("tune mine.py:hmc --set step-size=1/4 --set leapfrog_steps=5 --iterations 12")
    kernel = asked["algorithm"]
    assert (kernel.step_size, kernel.leapfrog_steps, asked["iterations"]) == (0.25, 5, 12)
    assert asked["observable"] == "squared_jump" and "scale" in done.out
    assert "unknown constant of mine.py:best" in command("tune mine.py:best --set top=2").err
    assert "known: step_size" in command("tune mine.py:hmc --set scale=1").err


def test_a_sweep_makes_its_algorithm_anew_for_each_size(command, stub):
    asked = stub("sweep", "sweep")
    command("sweep xnes --set c_m=0.5 --over population=4:16:3:log --over c-sigma=0.2:0.4:3 --json")
    assert asked["over"] == {"population": [4, 8, 16], "c_sigma": [0.2, 0.3, 0.4]}
    made = asked["algorithm"](population=8)
    assert (made.population, made.c_m) == (8, 0.5)
    command("sweep random-walk --over dim=1,4 --start 3 --json")
    assert (asked["start"], asked["algorithm"](dim=4).scale) == (3, 2.38 / 2)


def test_compared_algorithms_have_their_own_constants_and_those_of_all(command, stub):
    asked = stub("compare", "compare")
    command("compare csa:damping=2 mine.py:xnes:c_sigma=0.5 --dim 3 --set c_m=0.25 --targets 0.1")
    csa, xnes = asked["algorithms"].values()
    assert list(asked["algorithms"]) == ["csa:damping=2", "mine.py:xnes:c_sigma=0.5"]
    assert (csa.damping, csa.c_m, xnes.c_sigma, xnes.c_m) == (2, 0.25, 0.5, 0.25)
    assert (asked["targets"], asked["dim"]) == (0.1, 3)
    command("compare mala hmc --target laplace --json")
    assert [each.log_density(np.ones(2)) for each in asked["algorithms"].values()] == 2 * [
        bea.laplace_target(np.ones(2))
    ]
