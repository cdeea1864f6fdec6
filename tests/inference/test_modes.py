"""Modes that tempering loses: the search finds them, and jumps give each its weight."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.scipy.stats import norm
from problems.mixtures import Mixture, random_mixture
from scipy import special
from support import agrees, refused

import jbea
from jbea import bea, mcmc
from jbea.core.adapters.probing import as_pytree
from jbea.inference.modes.density import Density
from jbea.inference.modes.search import Known, find_modes

RANDOM = np.random.default_rng(0)
CENTRES, WIDTHS, WEIGHTS = 3 * RANDOM.normal(size=(2, 30)), np.array([[1], [1 / 3]]), [0.3, 0.7]


def terms(x):
    return norm.logpdf(x[None], CENTRES, WIDTHS).sum(1)


WRITINGS = {
    "logaddexp": lambda x: jnp.logaddexp(*(terms(x) + np.log(WEIGHTS))),
    "logsumexp": lambda x: jax.nn.logsumexp(terms(x) + np.log(WEIGHTS)),
    "densities": lambda x: jnp.log(
        sum(w * jnp.exp(t) for w, t in zip(WEIGHTS, terms(x), strict=True))
    ),
    "numpyro": lambda x: dist.MixtureSameFamily(
        dist.Categorical(np.array(WEIGHTS)), dist.Normal(CENTRES, WIDTHS).to_event(1)
    ).log_prob(x),
}


def search(function, centre):
    random, dim = np.random.default_rng(1), len(centre)
    draws, wide = centre + random.normal(size=(256, dim)), 5 * random.normal(size=(2048, dim))
    density = Density(as_pytree(function), centre, scale=np.ones(dim))
    return find_modes(density, Known(draws, np.eye(dim), wide, wide[:0], None), random)


@pytest.mark.parametrize("writing", WRITINGS)
def test_a_narrow_component_is_found_in_thirty_dimensions_however_the_sum_is_written(writing):
    peaks, complete, _ = search(WRITINGS[writing], CENTRES[0])
    assert complete and [peak.log_mass for peak in peaks] == pytest.approx(
        np.log([0.7, 0.3]), abs=0.01
    )
    np.testing.assert_allclose(peaks[0].x, CENTRES[1], atol=0.01)
    np.testing.assert_allclose(peaks[0].root @ peaks[0].root.T, np.eye(30) / 9, atol=1e-3)


def opaque(x):
    """No sum shows in its trace, and it has no gradient."""
    narrow, wide = norm.logpdf(x, 2, 0.5).sum(), norm.logpdf(x, -2, 1).sum()
    return jax.lax.while_loop(lambda v: v < wide, lambda _: wide, narrow)


def test_ascents_alone_find_a_mode_with_a_small_basin():
    peaks, *_ = search(opaque, np.full(10, -2.0))
    assert sorted(peak.x.mean() for peak in peaks) == pytest.approx([-2, 2], abs=0.01)
    assert [peak.log_mass for peak in peaks] == pytest.approx([0, 0], abs=0.01)


def test_a_curved_ridge_is_one_mode():
    peaks, *_ = search(lambda x: -(x[0] ** 2) / 2 - 50 * (x[1] - x[0] ** 2) ** 2, np.zeros(2))
    assert len(peaks) == 1


def holds_its_weights(mixture, **options):
    found, masses = jbea.sample(mixture.model(), key=0, **options), mixture.log_masses()

    def membership(x):
        logs = norm.logpdf(x[None], mixture.centres, mixture.widths).sum(1)
        return jax.nn.softmax(logs + np.log(mixture.weights))[0]

    agrees(found.expectation(membership), special.softmax(masses)[0], cap=0.012)
    agrees(found.log_evidence, special.logsumexp(masses), cap=0.02)
    return found


def two_normals(dim, centres, widths):
    return Mixture(np.full(2, 0.5), *(np.outer(x, np.ones(dim)) for x in (centres, widths)))


def test_a_mode_that_tempering_loses_gets_its_weight():
    found = holds_its_weights(two_normals(10, [2, -2], [0.5, 1]))
    assert "has 2 modes" in found.message


@pytest.mark.slow
def test_differences_jump_between_modes_too():
    holds_its_weights(two_normals(6, [2, -2], [0.3, 1]), moves="differences")


@pytest.mark.slow
def test_a_slab_under_a_spike_keeps_its_weight():
    holds_its_weights(two_normals(20, [0, 0], [0.3, 1]))


@pytest.mark.slow
def test_a_component_with_no_peak_of_its_own_keeps_its_weight():
    mixture = random_mixture(67)  # its last component is wide, and lies under the others
    holds_its_weights(Mixture(*(x[::-1] for x in mixture)))


def needle(x, _):
    spike = norm.logpdf(x, np.array([1.0, -3, 2]), 1e-3).sum()
    return jnp.maximum(spike, norm.logpdf(x).sum())


NEEDLE = bea.Model(bea.uniform(np.full(3, -10), 10), [0.0], needle)


@pytest.mark.slow
def test_a_start_leads_to_a_needle():
    found = jbea.sample(NEEDLE, key=0, starts=[[1.001, -3, 2]])
    agrees(found.expectation(lambda x: x[1]), -1.5, cap=0.03)


def test_starts_must_be_parameters_of_the_model():
    with refused("start 1 of starts lies outside"):
        jbea.sample(NEEDLE, key=0, starts=[[0, 0, 0], [0, 11, 0]])
    with refused("each of starts must have the shape"):
        jbea.sample(NEEDLE, key=0, starts=[[0, 0]])


def unequal(x):
    return jnp.logaddexp(norm.logpdf(x, 2, 0.5).sum(), norm.logpdf(x, -2, 1).sum())


def test_a_chain_that_sees_half_of_its_target_has_no_mixing_time():
    found = jbea.mixing(mcmc.mala(unequal, 0.2), jnp.zeros(10), key=0, steps=1024)
    assert (found.status, found.mixing_time) == ("stuck", None)
    assert "about 50% of its mass" in found.message


@pytest.mark.slow
def test_nor_has_it_an_upper_bound_on_its_rate():
    found = jbea.ergodicity(mcmc.mala(unequal, 0.2), jnp.zeros(10), key=0)
    assert "about 50% of its mass" in found.message
    assert found.parts["geometric_rate"].at_most is None
