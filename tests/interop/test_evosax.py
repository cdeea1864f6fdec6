"""evosax's strategies as strategies of jbea."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from evosax_rates import made, own_slope
from support import agrees, refused

import jbea
from jbea import interop
from jbea.core.precision import own_switches
from jbea.interop.evosax_strategy import by_symmetric_root, in_triangular_form
from jbea.results import mean_of

evosax = pytest.importorskip("evosax.algorithms")


@pytest.mark.slow
def test_the_rate_is_the_slope_of_its_own_runs():
    name = "CMA_ES"
    found = jbea.convergence_rate(interop.from_evosax(made(name, 4)), key=0, chains=256, steps=256)
    truth = own_slope(name, 4, 256, 60, 160)
    agrees(found.rate, truth.value, cap=truth.value / 100, truth_stderr=truth.stderr)
    assert "std_max" in found.message and "floor" in found.message
    late = float(re.search(r"their slope is ([\d.]+)", found.message)[1])
    assert late == pytest.approx(own_slope(name, 4, 64, 500, 800).value, rel=0.05)


@pytest.mark.slow
def test_a_rate_that_the_floor_hides_from_its_own_runs_is_refused():
    """On this ellipsoid evosax's own runs have the slope 0.014, and the normalized chain 0.144."""
    strategy = interop.from_evosax(evosax.Sep_CMA_ES(8, jnp.zeros(4)))
    found = jbea.sweep(
        strategy, jbea.es.ellipsoid(10), key=0, over={"condition": [10, 1e8]}, chains=64, steps=256
    )
    assert [point.status for point in found.points] == ["ok", "not_invariant"]
    assert "floor" in (message := found.points[1].message)
    assert 0.012 < float(re.search(r"their slope is ([\d.]+)", message)[1]) < 0.016


@own_switches()
def test_each_run_has_its_own_draw_of_what_evosaxs_init_draws():
    strategy = interop.from_evosax(made("CR_FM_NES", 6))
    keys = jax.random.split(jax.random.key(0), 4096)
    directions = jax.jit(jax.vmap(lambda key: strategy.init(jnp.ones(6), 1.0, key).inner.v))(keys)
    agrees(mean_of(np.asarray(directions)[:, 0] ** 2), 1 / 6, cap=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["DifferentialEvolution", "MR15_GA"])
def test_a_population_has_the_slope_of_its_own_runs(name):
    found = jbea.convergence_rate(interop.from_evosax(made(name, 6)), key=0, chains=64, steps=256)
    truth = own_slope(name, 6, 64, 150, 600)
    agrees(found.rate, truth.value, cap=truth.value / 50, truth_stderr=truth.stderr)


def test_a_population_with_a_fixed_step_size_is_refused_for_that_field():
    found = jbea.convergence_rate(interop.from_evosax(made("SimpleGA", 2)), key=0)
    assert found.status == "not_invariant" and "`state.std`" in found.message


@pytest.mark.internals
@pytest.mark.parametrize(("name", "generations"), [("Sep_CMA_ES", 10), ("MA_ES", 1)])
@own_switches()  # as in any analysis
def test_it_takes_evosaxs_own_steps_though_it_is_normalized(name, generations):
    """After a generation MA_ES is turned, and then takes other steps of the same law."""
    algorithm = made(name, 3)
    strategy, params = interop.from_evosax(algorithm), algorithm.default_params

    @jax.jit
    def generation(ours, theirs, key):
        points, ours = strategy.ask(ours, key)
        ours = strategy.normalize(strategy.tell(ours, jnp.sum(points**2, 1)))
        asking, telling = jax.random.split(key)
        points, theirs = algorithm.ask(asking, theirs, params)
        return ours, algorithm.tell(telling, points, jnp.sum(points**2, 1), theirs, params)[0]

    ours = strategy.init(jnp.ones(3), 1.0)
    theirs = algorithm.init(jax.random.key(0), jnp.ones(3), params)
    for number in range(generations):
        ours, theirs = generation(ours, theirs, jax.random.key(number))
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-4)
    field = "M" if name == "MA_ES" else "D"
    lengths = [np.linalg.norm(s.std * getattr(s, field)) for s in (ours.inner, theirs)]
    assert ours.sigma * lengths[0] == pytest.approx(lengths[1], rel=1e-4)
    round_ = getattr(strategy.isotropic(ours).inner, field)
    np.testing.assert_array_equal(round_, np.eye(3) if name == "MA_ES" else np.ones(3))


def first_state(algorithm):
    return algorithm.init(jax.random.key(0), jnp.zeros(2), algorithm.default_params)


def test_a_triangular_factor_keeps_the_covariance_and_the_path():
    algorithm, factor, path = made("MA_ES", 2), np.array([[1.0, 2], [-3, 1]]), np.array([1.0, 2])
    turned = in_triangular_form(algorithm, first_state(algorithm).replace(M=factor, p_std=path))
    np.testing.assert_allclose(turned.M, np.linalg.cholesky(factor @ factor.T), atol=1e-6)
    np.testing.assert_allclose(turned.M @ turned.p_std, factor @ path, rtol=1e-5)


def test_candidates_do_not_depend_on_the_signs_and_order_of_eigenvectors():
    algorithm, draws = made("CMA_ES", 2), np.array([[1.0, 2.0], [-0.5, 0.3]])
    axes, lengths = np.array([[0.6, -0.8], [0.8, 0.6]]), np.array([1.0, 3.0])
    root, first = axes * lengths @ axes.T, first_state(algorithm)
    for b, d in [(axes, lengths), (-axes[:, ::-1], lengths[::-1])]:
        found = by_symmetric_root(algorithm, first.replace(B=b, D=d), draws * d @ b.T)
        np.testing.assert_allclose(found, draws @ root, rtol=1e-5)


@own_switches()
def test_a_floor_a_clamp_and_several_populations_are_named():
    cma, ma, several = (interop.from_evosax(made(n, 2)) for n in ("CMA_ES", "MA_ES", "SV_CMA_ES"))
    assert "std_max" in cma.clamps() and "floor" in cma.clamps() and cma.obstacles() == ""
    assert "std_max" in ma.clamps() and "floor" not in ma.clamps()
    assert "std_max" in cma.constants() and "std_max" not in cma.converging().constants()
    assert "repel each other" in several.obstacles()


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
        (lambda: interop.from_evosax(made("SNES")).init(jnp.ones(2), 1), "the solution has 10"),
        (lambda: interop.from_evosax(made("SNES"), {"std_init": 1}), "default_params"),
    ],
)
def test_bad_input_is_refused(call, message):
    with refused(message):
        call()
