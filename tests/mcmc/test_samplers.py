"""Each sampler has its law, alone and on each side of its coupling."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import digamma, polygamma
from scipy.stats import ks_2samp
from support import agrees, refused

import jbea
from jbea import bea, mcmc

SHAPE = 3.0
COVARIANCE = np.array([[0.5, 0.3, 0.1], [0.3, 1.2, -0.2], [0.1, -0.2, 0.9]])


def skewed(p):
    """exp(a) is a gamma variable, and b is normal about (a, -a)."""
    return (
        SHAPE * p["a"] - jnp.exp(p["a"]) - jnp.sum((p["b"] - p["a"] * jnp.array([1, -1])) ** 2) / 2
    )


def draw_b(p, key):
    return {"b": p["a"] * jnp.array([1, -1]) + jax.random.normal(key, (2,))}


def exact(size):
    random = np.random.default_rng(0)
    a = np.log(random.gamma(SHAPE, size=size))
    return {"a": a, "b": a[:, None] * [1, -1] + random.standard_normal((size, 2))}


MALA = mcmc.mala(skewed, 0.4, preconditioner=COVARIANCE)
HMC = mcmc.hmc(skewed, 0.7, 3, preconditioner=COVARIANCE)
WALK = mcmc.random_walk(skewed, 0.8)
EXACT = {
    "barker": mcmc.barker(skewed, 1.2, preconditioner={"a": 0.3, "b": [1.0, 2.0]}),
    "cycle": mcmc.cycle(MALA, HMC),
    "mixture": mcmc.mixture([HMC, WALK], [3, 1]),
    "gibbs": mcmc.gibbs(draw_b, MALA),  # in which only MALA moves a
}


@pytest.mark.parametrize("name", EXACT)
def test_a_skewed_correlated_target_is_invariant(name):
    def moments(state):
        a, b = state.position["a"] - digamma(SHAPE), state.position["b"]
        return [a, a**2, a**3, a * b[1], (b[0] + b[1]) ** 2]

    options = {"key": 0, "steps": 100, "observe": moments, "batching": "vmap"}
    found = jbea.run(EXACT[name], starts=exact(2**14), **options)
    variance = polygamma(1, SHAPE)
    for mean, truth in zip(
        found.mean, [0, variance, polygamma(2, SHAPE), -variance, 2], strict=True
    ):
        agrees(mean, truth, cap=0.01)
    assert found.health["frozen"] < 10


COUPLED = {
    "mala": MALA,
    "barker": EXACT["barker"],
    "mixture": mcmc.mixture([mcmc.ula(skewed, 0.2), WALK], [3, 1]),
    "hmc that meets": HMC.meeting_form()[0],
}


@pytest.mark.parametrize("name", COUPLED)
def test_each_side_of_a_coupling_has_the_kernels_law(name):
    kernel, keys = COUPLED[name], jax.random.split(jax.random.key(0), (3, 20_000))

    @jax.jit
    def steps(gap, keys):
        def state_at(shift):
            position = {"a": 0.3 + shift, "b": jnp.array([1.5, -0.5]) + shift}
            return kernel.init(position, jax.random.key(1))

        both = jax.vmap(state_at)(jnp.stack([0, gap]))
        pair = [jax.tree.map(lambda x, side=side: x[side], both) for side in (0, 1)]
        coupled = jax.vmap(lambda key: kernel.coupling().step(*pair, key))(keys[0])
        plain = jax.vmap(jax.vmap(kernel.step, (None, 0)))(both, keys[1:])
        return [
            jnp.concatenate([s.position["a"][..., None], s.position["b"]], -1)
            for s in (*coupled, plain)
        ]

    for gap in (0.05, 0.7):
        with jax.debug_key_reuse(False):  # a coupling shares its draws
            first, second, plain = jax.device_get(steps(gap, keys))
        assert gap > 0.1 or (first == second).all(1).mean() > 0.05
        for coupled, alone in zip((first, second), plain, strict=True):
            for axis in ([1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]):
                assert ks_2samp(coupled @ axis, alone @ axis).pvalue > 1e-4


def test_ula_has_its_known_bias():
    found = jbea.expectation(mcmc.ula(bea.normal_target, 0.5), 0.0, lambda x: x**2, key=0)
    agrees(found.mean, 1 / (1 - 0.5 / 2), cap=0.003)


@pytest.mark.parametrize(
    ("make", "gradients"),
    [
        (lambda f: mcmc.mala(f, 0.1), 1),
        (lambda f: mcmc.barker(f, 0.1), 1),
        (lambda f: mcmc.hmc(f, 0.1, 4), 4),
        (lambda f: mcmc.cycle(mcmc.mala(f, 0.1), mcmc.hmc(f, 0.1, 4)), 5),
        (lambda f: mcmc.cycle(mcmc.mala(f, 0.1), jbea.kernel(lambda x, key: -x)), 2),
    ],
)
def test_the_gradients_that_are_counted_are_those_evaluated(make, gradients):
    calls = []

    def counting(x):
        jax.debug.callback(lambda: calls.append(1))
        return -jnp.sum(x**2)

    kernel = make(counting)
    state = kernel.init(jnp.ones(2), jax.random.key(0))
    jax.effects_barrier()
    calls.clear()
    info = kernel.advance(state, jax.random.key(1))[1]
    jax.effects_barrier()
    assert len(calls) == info.health["gradients"] == gradients


def test_a_combination_keeps_what_a_kernel_remembers():
    def init(x, key):
        return {"position": x, "double": 2 * x, "direction": 1.0}

    def step(s, key):
        x = s["double"] / 2 + s["direction"]
        return {"position": x, "double": 2 * x, "direction": 10 * s["direction"]}

    kernel = mcmc.cycle(jbea.kernel(step, init), jbea.kernel(lambda x, key: -x))
    assert jbea.run(kernel, 0.0, key=0, chains=2, steps=3).state.position[0] == -91


def test_a_mixture_follows_its_weights_and_its_parts_can_be_swept():
    walks = [mcmc.random_walk(bea.normal_target, scale) for scale in (1.0, 2.0)]
    found = jbea.sweep(mcmc.mixture(walks, [1, 3]), 0.0, "accepted", key=0, over={"1.scale": [4]})
    truth = np.array([0.25, 0.75]) @ np.arctan(2 / np.array([1, 4])) * 2 / np.pi
    agrees(found.points[0].mean, truth, cap=0.002)


def test_the_weights_of_a_mixture_are_a_constant_and_its_target_is_that_of_its_parts():
    kernel = EXACT["mixture"]
    changed = kernel.with_constants([kernel.constants()["weights"].path], [np.array([1.0, 9.0])])
    assert changed.weights.tolist() == [1, 9] and changed.kernels == kernel.kernels
    assert kernel.log_density({"a": 0.0, "b": np.zeros(2)}) == -1
    assert kernel.homogeneous and kernel.draw_start is None


@pytest.mark.parametrize(
    ("kernel", "stride"),
    [
        (mcmc.mala(skewed, 2.0), [2]),
        (mcmc.barker(skewed, 3.0, preconditioner=[1, 4]), [3, 6]),
        (mcmc.hmc(skewed, 3.0, 2, preconditioner=[[1, 1], [1, 4]]), [3, 6]),
    ],
)
def test_the_size_of_a_step_is_in_the_units_of_the_preconditioner(kernel, stride):
    assert kernel.stride().tolist() == stride


def test_divergences_are_counted_and_said():
    found = jbea.run(mcmc.hmc(bea.normal_target, 3.0, 8), 1.0, key=0, chains=64, steps=10)
    assert found.health["divergent"] > 600 and found.status == "stuck"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mcmc.mala(skewed, -1), "step_size must lie in"),
        (lambda: mcmc.hmc(skewed, 0.1, 2.5), "leapfrog_steps must be a whole number"),
        (lambda: mcmc.mala(skewed, 1, preconditioner=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: mcmc.mala(skewed, 1, preconditioner=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: mcmc.mala(bea.normal_target, 1, preconditioner=np.eye(3)), "has 3 rows"),
        (lambda: mcmc.mala(lambda x: -jnp.linalg.norm(x), 1), "gradient .* not finite"),
        (lambda: mcmc.mixture([MALA, HMC], [1]), "weights must be 2 numbers"),
        (lambda: mcmc.mixture(MALA), "kernels must be a list, got MALA"),
        (lambda: mcmc.cycle(), "at least one"),
        (
            lambda: mcmc.cycle(jbea.kernel(max, lambda x, key: x[0])),
            "but the position of `max` has",
        ),
        (lambda: mcmc.gibbs(lambda key, x: x), "in this order"),
        (lambda: mcmc.gibbs(lambda x, key: x[0]), "must keep the state's shape"),
    ],
)
def test_bad_input_is_named(make, message):
    with refused(message):
        jbea.run(make(), np.zeros(2), key=0)
