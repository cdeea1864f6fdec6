"""Proposals, the Metropolis test and the built-in targets, against SciPy and closed forms."""

import jax
import numpy as np
import pytest
from scipy import stats
from support import agrees, refused

from jbea import bea
from jbea.mcmc import proposals
from jbea.mcmc.metropolis import decide, metropolis_state
from jbea.results import mean_of

LAWS = {  # with the standard deviation 2
    "normal": stats.norm(scale=2),
    "student_t": stats.t(9, scale=2 * (7 / 9) ** 0.5),
    "ball": stats.uniform(-(12**0.5), 2 * 12**0.5),
}


@pytest.mark.parametrize("shape", LAWS)
def test_scale_is_a_standard_deviation(shape):
    proposal = bea.random_walk(bea.normal_target, proposal=shape, df=9).proposal
    propose = jax.vmap(lambda key: proposal.propose(np.zeros(3), key, np.array([1.0, 2, 3])))
    steps, _, thresholds = jax.jit(propose)(jax.random.split(jax.random.key(0), 20_000))
    agrees(mean_of(((np.asarray(steps) / [1, 2, 3]) ** 2).mean(1)), 1, cap=0.01)
    assert stats.kstest(thresholds, "expon").pvalue > 1e-3


@pytest.mark.parametrize("shape", LAWS)
def test_the_density_of_a_step_is_scipys(shape):
    kernel = bea.random_walk(bea.normal_target, 2.0, proposal=shape, df=9)
    ends = np.array([1.0, -2.0, 6.0])
    found = jax.jit(jax.vmap(lambda y: kernel.log_proposal(1.0, y)))(ends)
    np.testing.assert_allclose(found, LAWS[shape].logpdf(ends - 1), rtol=1e-5)
    assert (
        kernel.proposal_facts().hypothesis.kind == "local" and not kernel.proposal_facts().claimed
    )


def test_the_density_of_a_move_is_the_entry_of_its_matrix_or_that_of_the_prior():
    moves = proposals.matrix([[0.25, 0.75], [1, 0]], 2)
    assert moves.log_q(0, 1, 1.0) == pytest.approx(np.log(0.75))
    draws = proposals.as_proposal("prior", 5.0, bea.normal())
    assert draws.log_q(9.0, 1.0, 1.0) == pytest.approx(stats.norm.logpdf(1))


@pytest.mark.parametrize(
    ("value", "other", "accepted", "counted"),
    [
        (-0.9, 0.0, True, False),
        (-1.1, 0.0, False, False),
        (-1.1, 0.2, True, False),
        (np.nan, 0.0, False, True),
        (np.inf, 0.0, False, True),
        (np.nan, -np.inf, False, False),  # which the prior rules out anyway
    ],
)
def test_a_point_passes_if_its_log_ratio_reaches_the_threshold(value, other, accepted, counted):
    new = jax.jit(decide)(metropolis_state(0.0, 0.0), 3.0, value, 2.0, other, 2.0)
    assert (new.accepted, new.health["nan"]) == (accepted, counted)
    assert (new.position, new.squared_jump) == ((3, 9) if accepted else (0, 0))


@pytest.mark.parametrize(
    ("target", "law"),
    [
        (bea.normal_target, stats.norm),
        (bea.laplace_target, stats.laplace),
        (bea.cauchy_target, stats.cauchy),
        (bea.student_t_target(3), stats.t(3)),
    ],
)
def test_a_target_is_scipys_density_up_to_a_constant(target, law):
    x = np.array([0.5, -3.0])
    assert target(x) == pytest.approx((law.logpdf(x) - law.logpdf(0)).sum(), rel=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: proposals.as_proposal(np.eye(2), 5.0, None), "a matrix needs a finite space"),
        (lambda: proposals.as_proposal(max, 5.0, None).log_q(0, 1, 1), "has no density"),
        (lambda: proposals.increments("student_t", 2), r"df must lie in \(2, inf\)"),
        (
            lambda: decide(metropolis_state(0.0, 0.0), np.ones(2), 0, 1, 0, 1),
            "but the proposal has",
        ),
    ],
)
def test_bad_input_is_refused_in_one_line(call, message):
    with refused(message):
        call()
