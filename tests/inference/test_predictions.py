"""Predictions, and the export to ArviZ. Most tests draw a known posterior exactly."""

import jax
import numpy as np
import pytest
from scipy import stats
from support import agrees, refused, unit_normal

import jbea
from jbea import bea, interop
from jbea.inference.sampling.result import Sample
from jbea.results import mean_of

numpyro = pytest.importorskip("numpyro")
from numpyro import distributions as dist  # noqa: E402
from numpyro import handlers  # noqa: E402
from numpyro.contrib.control_flow import scan  # noqa: E402

X, Y = np.array([1.0, 2.0, -1.0, 0.5]), np.array([0.8, 2.5, -0.4, 0.1])
VARIANCE = 1 / (1 + X @ X)  # of a slope with a standard normal prior and standard normal errors
MEAN = VARIANCE * X @ Y
SLOPES = np.random.default_rng(0).normal(MEAN, VARIANCE**0.5, (4, 1000))


def sample_of(model, priors=None, **draws):
    made = {"moves": "", "evaluations": 0, "generations": 0, "strands": 1, "settings": {}}
    return Sample(draws=draws, model=model, priors=priors, **made)


def has_moments(x, mean, variance):
    agrees(mean_of((x - mean) / variance**0.5), 0, cap=0.04)
    agrees(mean_of((x - mean) ** 2 / variance), 1, cap=0.06)


def line(x, y=None, weights=1.0):
    with handlers.scope(prefix="line"):
        slope = numpyro.sample("slope", dist.Normal())
    mean = numpyro.deterministic("mean", slope * x)
    numpyro.factor("nothing", 0.0)
    numpyro.sample("y", dist.Normal(mean, weights**-0.5), obs=y)


LINE = sample_of(interop.from_numpyro(line, X, Y), **{"line/slope": SLOPES})


def test_a_numpyro_model_predicts_from_its_posterior_and_its_prior_on_any_data():
    own, prior = LINE.predict(), LINE.predict(prior=True, draws=2000)
    assert (set(own), set(prior)) == ({"mean", "y"}, {"line/slope", "mean", "y"})
    has_moments(own["y"][:, 1], 2 * MEAN, 4 * VARIANCE + 1)
    has_moments(prior["y"][:, 1], 0, 4 + 1)
    new = LINE.predict(np.array([3.0]), weights=4.0)["y"], LINE.predict(x=3.0, y=99.0)["y"]
    has_moments(new[0][:, 0], 3 * MEAN, 9 * VARIANCE + 1 / 4)
    has_moments(new[1], 3 * MEAN, 9 * VARIANCE + 1)
    means = LINE.predict(X[:2], noise=False, draws=1)
    np.testing.assert_allclose(means["y"], SLOPES[:1, :1] * X[:2])


def test_a_site_that_is_observed_stays_fixed_for_those_after_it():
    fixed = handlers.condition(
        lambda: (numpyro.sample("z", dist.Normal()), line(X, Y)), {"line/slope": 5.0}
    )
    found = sample_of(interop.from_numpyro(fixed), z=SLOPES).predict()
    has_moments(found["y"][:, 0], 5, 1)


def test_a_scan_goes_on_past_its_data_and_new_groups_are_drawn_on_request():
    def walk(steps, groups=1):
        def step(last, _):
            z = numpyro.sample("z", dist.Normal(last))
            return z, numpyro.deterministic("level", z)

        scan(step, 0.0, None, length=steps)
        numpyro.sample("effect", dist.Normal(7.0).expand([groups]))

    z = np.stack([SLOPES, np.full_like(SLOPES, 10)], -1)
    posterior = sample_of(interop.from_numpyro(walk, 2), z=z, effect=SLOPES[..., None])
    with refused(r"shape \(1,\) in the posterior, and \(3,\) .* redraw=\['effect'\]"):
        posterior.predict(5, 3)
    found = posterior.predict(5, 3, redraw=["effect"])
    has_moments(found["level"][:, 4], 10, 3)
    has_moments(found["effect"][:, 2], 7, 1)


def test_a_flat_prior_has_no_predictions_and_the_export_leaves_them_out():
    def flat():
        mu = numpyro.sample("mu", dist.ImproperUniform(dist.constraints.real, (), ()))
        numpyro.sample("y", dist.Normal(mu), obs=Y)

    posterior = sample_of(interop.from_numpyro(flat), mu=SLOPES)
    with refused("'mu' of `flat` has no prior to draw from"):
        posterior.predict(prior=True)
    tree = posterior.to_arviz()
    assert set(tree) == {"posterior", "log_likelihood", "observed_data", "posterior_predictive"}
    assert tree.attrs["left_out"].startswith("No prior: the site 'mu'")
    new = tree["posterior_predictive"]["y"].values - SLOPES[..., None]
    has_moments((new[..., 0] - new[..., 1]).ravel(), 0, 2)  # each row has noise of its own


def gapped(x, y):
    slope = numpyro.sample("line/slope", dist.Normal())
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", dist.Normal(slope * x), obs=y, obs_mask=~np.isnan(y))


def every_kind_of_line():
    gaps = interop.from_numpyro(gapped, np.insert(X, 1, 9), np.insert(Y, 1, np.nan))
    rows = bea.Model(
        {"b": bea.normal()}, (X, Y), lambda p, row: unit_normal(p["b"] * row[0], row[1])
    )
    curve = jbea.formula_model("y = b*x", {"x": X, "y": Y}, errors=1.0)
    return {
        "numpyro": LINE,
        "gaps": sample_of(gaps, **{"line/slope": SLOPES, "y_unobserved": np.zeros((4, 1000, 5))}),
        "rows": sample_of(rows, b=SLOPES),
        "curve": sample_of(curve, {"b": bea.normal()}, b=SLOPES),
    }


@pytest.fixture(scope="module")
def trees():
    return {kind: posterior.to_arviz() for kind, posterior in every_kind_of_line().items()}


def test_every_kind_of_model_exports_the_log_likelihood_of_what_was_observed(trees):
    for kind, tree in trees.items():
        (terms,) = tree["log_likelihood"].data_vars.values()
        np.testing.assert_allclose(terms, stats.norm(SLOPES[..., None] * X).logpdf(Y))
        if kind != "rows":
            np.testing.assert_array_equal(tree["observed_data"]["y"], Y)
            new, prior = (tree[f"{x}_predictive"]["y"].values for x in ("posterior", "prior"))
            has_moments(new[..., 1].ravel(), 2 * MEAN, 4 * VARIANCE + 1)
            has_moments(prior[0, :, 1], 0, 5)
    assert list(trees["numpyro"]["posterior"].data_vars) == ["line.slope"]
    assert list(trees["gaps"]["log_likelihood"]["y_dim_0"]) == [0, 2, 3, 4]
    assert LINE.to_arviz(draws=100)["log_likelihood"]["y"].shape == (4, 25, 4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")  # of the row at 2
@pytest.mark.filterwarnings("ignore::FutureWarning")  # of xarray, about ArviZ's own code
def test_arviz_takes_the_export_as_it_is(trees):
    arviz = pytest.importorskip("arviz", "1")
    variance = 1 / (1 + X @ X - X**2)  # of the slope without each row
    exact = stats.norm(X * variance * (X @ Y - X * Y), (1 + X**2 * variance) ** 0.5).logpdf(Y)
    assert arviz.loo(trees["gaps"]).elpd == pytest.approx(exact.sum(), abs=0.1)
    table = arviz.compare(
        {kind: arviz.loo(tree, pointwise=True, reff=1.0) for kind, tree in trees.items()}
    )
    np.testing.assert_allclose(table["elpd_diff"], 0, atol=1e-9)
    assert set(arviz.compare(trees).index) == set(trees)
    assert arviz.loo_pit(trees["gaps"])["y"].shape == (4,)
    arviz.plot_ppc_dist(trees["gaps"], backend="none")


def test_a_curves_prior_is_cut_off_at_its_bounds():
    model = jbea.formula_model("y = b*x", {"x": X, "y": Y}, {"b": (1, 50)}, errors=1.0)
    found = sample_of(model, {"b": bea.normal()}, b=SLOPES).predict([1.0], prior=True, noise=False)
    assert stats.kstest(found[:, 0], stats.truncnorm(1, 50).cdf).pvalue > 1e-3
    with refused("next to no mass within its bounds"):
        sample_of(model, {"b": bea.normal(-9)}, b=SLOPES).predict(prior=True, draws=1)
    with refused("unknown argument of predict 'error'"):
        sample_of(model, b=SLOPES).predict(rows=[1.0], error=1)


def test_a_model_of_rows_predicts_from_a_proper_prior():
    def made(prior, **more):
        model = bea.Model(
            {"b": prior}, X, lambda p, x: 0.0, predict=lambda p, x: p["b"] * x, **more
        )
        return sample_of(model, b=SLOPES)

    has_moments(made(bea.normal(1, 3)).predict([2.0], prior=True)[:, 0], 2, 36)
    with refused("the prior is improper"):
        made(bea.flat(), initial={"b": bea.normal()}).predict(prior=True)


def schools(errors, y=None):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("schools", len(errors)):
        z = numpyro.sample("z", dist.Normal())
        numpyro.sample("y", dist.Normal(mu + tau * z, errors), obs=y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_loo_of_eight_schools_is_that_of_nuts():
    """The errors are those of Monte Carlo, from the spread of loo over the chains."""
    arviz = pytest.importorskip("arviz", "1")
    data = np.array([15.0, 10, 16, 11, 9, 11, 10, 18]), np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    ours = jbea.sample(interop.from_numpyro(schools, *data), key=0).to_arviz()
    sizes = {"num_warmup": 500, "num_samples": 1000, "num_chains": 8}
    nuts = numpyro.infer.NUTS(schools, target_accept_prob=0.9)
    run = numpyro.infer.MCMC(nuts, **sizes, chain_method="vectorized", progress_bar=False)
    run.run(jax.random.key(0), *data)
    draws = jax.device_get(run.get_samples(group_by_chain=True))
    terms = numpyro.infer.log_likelihood(schools, draws, *data, batch_ndims=2)
    theirs = arviz.from_dict({"posterior": draws, "log_likelihood": jax.device_get(terms)})

    def elpd(tree):
        chains = range(tree["posterior"].sizes["chain"])
        each = [
            arviz.loo(tree.isel(chain=[n], missing_dims="ignore"), reff=1.0).elpd for n in chains
        ]
        return jbea.results.with_error(arviz.loo(tree).elpd, mean_of(np.array(each)).stderr)

    ours, theirs = elpd(ours.filter(lambda x: "prior" not in (x.name or ""))), elpd(theirs)
    assert theirs.stderr < 0.05
    agrees(ours, theirs.value, cap=0.05, truth_stderr=theirs.stderr)
