"""The rate of a strategy whose state is no mean and sigma, and all else that takes a strategy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from populations import scipy_slope
from problems.populations import plain_logs, plain_slope
from problems.rates import exact_elitist
from strategies_of_users import Covariance, Differential, Natural, OneFifth
from support import Best, agrees

import jbea
from jbea import convergence_rate, es
from jbea.analysis.rate.stalls import of_the_others
from jbea.results import mean_of

FEW = {"key": 0, "chains": 256, "steps": 256}
DE, DE_STDERR = 0.09537, 0.00007  # of `es.differential_evolution(3)`, from plain float64 runs
slow = pytest.mark.slow


def test_differential_evolution_has_its_known_rate_which_scipy_shows():
    strategy = es.differential_evolution(3)
    found = convergence_rate(strategy, **FEW)
    agrees(found.rate, DE, truth_stderr=DE_STDERR, cap=DE / 200)
    assert (found.stalled.value, found.evaluations) == (0, 20)
    theirs = scipy_slope(strategy, 24, 50, 270)
    agrees(theirs, found.rate.value, truth_stderr=found.rate.stderr, cap=DE / 50)


@slow
@pytest.mark.full_budget
def test_the_error_of_a_swarm_includes_what_its_slope_has_still_to_fall():
    """Plain runs have 0.0902 at generation 200, and 0.08480 from generation 16,384 to 49,152."""
    found = convergence_rate(es.particle_swarm(3), key=0)
    agrees(found.rate, 0.0848, truth_stderr=4e-5, cap=0.0848 / 200)
    assert "falling behind" in found.message


@slow
@pytest.mark.parametrize(
    "strategy",
    [
        es.differential_evolution(4, base="best"),
        es.particle_swarm(6, topology="ring", population=10),
    ],
)
def test_the_other_variants_have_the_slope_of_plain_runs(strategy):
    truth = plain_slope(strategy, 48, 500, 1500, np.random.default_rng(0))
    found = convergence_rate(strategy, es.transformed(es.sphere, "log"), **FEW)
    agrees(found.rate, truth.value, truth_stderr=truth.stderr, cap=truth.value / 100)


def test_an_elitist_in_a_tuple_has_its_exact_rate_on_a_function_without_a_degree():
    found = convergence_rate(OneFifth(5), lambda x: 1 + jnp.sum((x - 2) ** 2), optimum=2.0, **FEW)
    agrees(found.rate, exact_elitist(5, 1 / 3, 1 / 5), cap=4e-4)


@slow
@pytest.mark.parametrize(
    ("own", "built_in"), [(Natural(10), es.xnes(10)), (Covariance(es.cma(4)), es.cma(4))]
)
def test_a_built_in_strategy_under_other_names_has_its_rate(own, built_in):
    found, known = (convergence_rate(each, es.ellipsoid(3), **FEW).rate for each in (own, built_in))
    agrees(found, known.value, truth_stderr=known.stderr, cap=known.value / 100)


class InABox(Differential):
    def first(self, start, size, key):
        return jax.random.uniform(key, (self.population, self.dim), minval=-5, maxval=5)


@slow
def test_an_init_that_ignores_its_start_changes_no_rate():
    agrees(convergence_rate(InABox(), **FEW).rate, DE, truth_stderr=DE_STDERR, cap=DE / 200)


class Weighted(OneFifth):
    """Compares by a difference over a sum, which depends on more than ranks but on no unit."""

    def tell(self, state, values):
        gain = jnp.nan_to_num((state[2] - values[0]) / (state[2] + values[0]), nan=1.0)
        told = super().tell(state, values)
        return told[0], told[1] * jnp.exp(jnp.maximum(gain, 0)), *told[2:]


@slow
def test_a_strategy_that_computes_with_values_has_a_rate_only_on_a_function_with_a_degree():
    strategy = Weighted(3)
    plain = jbea.run(
        es.chain(strategy, es.sphere), 1.0, key=1, burn_in=200, steps=1000, dtype="float64"
    )
    truth = plain.mean["log_eta"]
    agrees(
        convergence_rate(strategy, **FEW).rate, -truth.value, truth_stderr=truth.stderr, cap=1e-3
    )
    found = convergence_rate(strategy, lambda x: 1 + x @ x, **FEW)
    assert found.status == "not_invariant" and "not only their ranks" in found.message


class Fitness(OneFifth):
    """Keeps its parent's value with the sign changed."""

    def init(self, start, size):
        return start, size**2, -jnp.inf, start

    def tell(self, state, values):
        told = super().tell((*state[:2], -state[2], state[3]), values)
        return *told[:2], -told[2], told[3]


@slow
def test_values_may_be_kept_as_a_fitness():
    found = convergence_rate(Fitness(5), lambda x: x @ x + (x @ x) ** 2, **FEW)
    agrees(found.rate, exact_elitist(5, 1 / 3, 1 / 5), cap=4e-4)


class Compass:
    """Tries both sides of each axis, and halves its step if none is better."""

    dim = 3

    def init(self, start, size):
        return {"x": start, "step": size}

    def ask(self, state, key):
        moves = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        return state["x"][None] + state["step"] * moves, state

    def tell(self, state, values):
        best = jnp.argmin(values)
        step = jnp.where(best == 0, state["step"] / 2, state["step"])
        return {"x": self.ask(state, None)[0][best], "step": step}


@slow
def test_a_search_on_a_grid_is_refused_for_reaching_the_optimum_exactly():
    """Each halving uses up one of the 53 bits of its start, so that it comes to exactly 0."""
    found = convergence_rate(Compass(), **FEW)
    assert found.status == "stuck" and "at the optimum exactly" in found.message


class NelderMead:
    """Without the shrinking step. It asks for its simplex and for all four trial points at once."""

    dim = 3

    def init(self, start, size):
        return start[None] + size * np.eye(4, 3, -1), jnp.zeros((), bool)

    def ask(self, state, key):
        centre = state[0][:-1].mean(0)
        trials = centre[None] + np.array([[1], [2], [0.5], [-0.5]]) * (centre - state[0][-1])[None]
        return jnp.concatenate([state[0], trials]), state

    def tell(self, state, values):
        reflected, expanded = values[4:6]
        cases = [~state[1], (reflected < values[0]) & (expanded < reflected)]
        cases += [reflected < values[2], reflected < values[3]]
        kept = jnp.append(np.arange(3), jnp.select(cases, [3, 5, 4, 6], 7))
        return self.ask(state, None)[0][kept[jnp.argsort(values[kept])]], jnp.ones((), bool)


@slow
def test_a_search_without_draws_has_the_rate_of_almost_every_start():
    starts, sizes = np.random.default_rng(0).normal(size=(256, 3)), {"burn_in": 200, "steps": 1000}
    plain = jbea.run(
        es.chain(NelderMead(), es.sphere), starts=starts, key=0, dtype="float64", **sizes
    )
    truth, found = plain.mean["log_eta"], convergence_rate(NelderMead(), **FEW)
    agrees(found.rate, -truth.value, truth_stderr=truth.stderr, cap=0.004)
    assert "no random numbers" in found.message


class LateFloor(Natural):
    def ask(self, state, key):
        least = jnp.where(state["age"] > 100, -80.0, -jnp.inf)
        return super().ask(state | {"log_step": jnp.maximum(state["log_step"], least)}, key)


@slow
def test_a_scale_that_acts_late_is_found():
    found = convergence_rate(LateFloor(3), **FEW)
    assert found.status == "not_invariant" and "`log_step`" in found.message


@pytest.mark.parametrize(
    ("dim", "size", "weight"), [(2, 6, 0.9), pytest.param(3, 8, 0.7, marks=slow)]
)
def test_runs_that_stall_are_counted_and_not_averaged(dim, size, weight):
    strategy = es.differential_evolution(dim, population=size, weight=weight)
    found = convergence_rate(strategy, **FEW)
    assert (found.status, found.rate) == ("unstable", None) and "have stalled" in found.message
    last = found.course["generation"][-1]
    earlier, later = plain_logs(strategy, 512, (last - 128, last), np.random.default_rng(0))
    truth = mean_of(earlier - later < 1e-3)
    agrees(found.stalled, truth.value, truth_stderr=truth.stderr, cap=0.04)


@slow
def test_rare_stalls_leave_the_rate_of_the_other_runs():
    strategy = es.differential_evolution(2, population=10)
    found = convergence_rate(strategy, **FEW | {"chains": 4096})
    first, middle, last = plain_logs(strategy, 1024, (100, 600, 1000), np.random.default_rng(0))
    truth = mean_of((first - middle)[middle - last > 40] / 500)
    agrees(found.rate, truth.value, truth_stderr=truth.stderr, cap=truth.value / 200)
    assert 0 < found.stalled.value < 0.05 and "that of the others" in found.message


def test_runs_that_are_left_out_leave_the_mean_and_the_error_of_the_others():
    samples, left_out = np.random.default_rng(0).normal(size=1000), np.arange(1000) < 300
    found, truth = mean_of(of_the_others(samples - 9 * left_out, left_out)), mean_of(samples[300:])
    assert (found.value, found.stderr) == pytest.approx((truth.value, truth.stderr), rel=1e-3)


class Cloning(Best):
    def ask(self, state, key):
        candidates, state = super().ask(state, key)
        twice = jnp.arange(-1, len(candidates)).clip(0)
        return candidates[twice], state._replace(draws=state.draws[twice])


class OwnSigma(Best):
    def init(self, mean, sigma):
        return super().init(mean, jnp.full((), 0.25))


@pytest.mark.parametrize("kind", [Cloning, OwnSigma])
def test_equal_candidates_and_a_first_sigma_of_its_own_change_no_rate(kind):
    found, known = (convergence_rate(each(3), **FEW).rate for each in (kind, Best))
    agrees(found, known.value, truth_stderr=known.stderr, cap=1e-3)


class Swarm(NamedTuple):
    mean: jax.Array
    sigma: jax.Array
    rest: tuple


class NamedSwarm:
    """The built-in swarm, with its best point as `mean`, which it reads."""

    dim, swarm = 2, es.particle_swarm(2, population=10)

    def init(self, mean, sigma, key):
        return Swarm(mean, sigma, self.swarm.init(mean, sigma, key))

    def ask(self, state, key):
        rest, leading = state.rest, state.rest.values == state.rest.values.min()
        bests = jnp.where((leading & rest.evaluated)[:, None], state.mean[None], rest.bests)
        candidates, rest = self.swarm.ask(rest._replace(bests=bests), key)
        return candidates, state._replace(rest=rest)

    def tell(self, state, values):
        rest = self.swarm.tell(state.rest, values)
        return Swarm(rest.bests[jnp.argmin(rest.values)], jnp.std(rest.points), rest)


def test_on_a_slope_all_points_of_a_state_move_together():
    plain = jbea.run(
        es.chain(NamedSwarm.swarm, es.linear), 0.0, key=1, burn_in=100, steps=300, dtype="float64"
    )
    truth, found = plain.mean["log_eta"], jbea.step_size_growth(NamedSwarm(), key=0, chains=128)
    agrees(found.log_eta, truth.value, truth_stderr=truth.stderr, cap=1e-3)


@slow
def test_a_sweep_and_a_gradient_agree_and_a_point_that_stalls_has_no_rate():
    strategy, sizes = es.differential_evolution(3), {"key": 0, "chains": 64, "steps": 256}
    swept = jbea.sweep(strategy, es.sphere, over={"weight": [0.3, 0.85, 0.95]}, **sizes)
    stalling, lower, upper = swept.points
    assert stalling.status == "unstable" and "have stalled" in stalling.message
    slope, stderr = (upper.rate.value - lower.rate.value) / 0.1, 15 * upper.rate.stderr
    found = jbea.rate_gradient(strategy, wrt="weight", **sizes).gradient["weight"]
    agrees(found, slope, truth_stderr=stderr, cap=0.01)


@slow
def test_a_local_rate_is_that_on_the_quadratic():
    def f(x):
        return jnp.sum(jnp.cosh(x - 1))

    found = convergence_rate(es.differential_evolution(3), f, start=np.zeros(3), local=True, **FEW)
    agrees(found.rate, DE, truth_stderr=DE_STDERR, cap=DE / 200)


@slow
def test_a_strategy_under_other_names_is_geometric_and_one_that_stalls_is_not():
    kernels = (
        es.normalized(s, es.sphere)
        for s in (Natural(3), es.differential_evolution(2, population=6))
    )
    assert [jbea.ergodicity(k, key=0).verdict for k in kernels] == ["geometric", "not_geometric"]


def test_a_running_time_counts_the_first_population():
    strategy = es.differential_evolution(2, population=8)
    (target,) = jbea.runtime(strategy, start=0.0, key=0, targets=2.0, chains=1024).targets
    agrees(
        target.quantiles["0.5"], 1, cap=0.5
    )  # the first point is within it with chance 1 - 1 / e
    agrees(target.successful, 1 / (1 - np.exp(-1)), cap=0.05)


@slow
@pytest.mark.parametrize(
    "strategy", [es.differential_evolution, es.particle_swarm, Natural, OneFifth]
)
def test_they_minimize(strategy):
    found = jbea.minimize(
        lambda x: es.sphere(x - 3), np.zeros(2), key=0, strategy=strategy, bounds=(-9, 9)
    )
    assert found.status == "ok" and np.allclose(found.position, 3, atol=1e-6)
