"""What `from_numpyro` takes, what that costs, and what it refuses."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import refused

import jbea
from jbea import interop
from jbea.core.precision import own_switches, working_in
from jbea.core.vectors import flat
from jbea.models.supports import freed

numpyro = pytest.importorskip("numpyro")
from numpyro import distributions as dist  # noqa: E402
from numpyro import handlers  # noqa: E402
from numpyro.contrib.control_flow import scan  # noqa: E402

SEEN = np.array([0.3, -0.2, 0.9, 0.1])


def level(y):
    def step(last, seen):
        z = numpyro.sample("z", dist.Normal(last))
        return z, numpyro.sample("y", dist.Normal(z), obs=seen)

    scan(step, 0.0, y)


class WithoutDraws(dist.Normal):
    def sample(self, key, sample_shape=()):
        raise NotImplementedError


def switched():
    on = numpyro.sample("switch", dist.Normal()) > 0
    numpyro.sample("x", dist.Normal().mask(on))


@pytest.mark.parametrize("model", [lambda: numpyro.sample("x", WithoutDraws()), switched])
def test_a_site_that_cannot_draw_from_its_density_starts_from_a_wide_law(model):
    made = interop.from_numpyro(model)
    assert not made.prior.proper and made.initial is not None


def line(table, y):
    slope = numpyro.sample("slope", dist.Normal(1, 1))
    with numpyro.plate("rows", len(table)):
        numpyro.sample("y", dist.Normal(slope * table.x, 0.3 * jnp.abs(slope)), obs=y)


def test_pandas_and_a_scale_that_vanishes_at_zero_are_taken():
    table = pd.DataFrame({"x": np.arange(4.0), "y": SEEN}, index=[5, 3, 8, 1])
    right = stats.norm(1).logpdf(0.9) + stats.norm(0.9 * table["x"], 0.27).logpdf(SEEN).sum()
    with working_in("float64"):
        found = jax.jit(interop.from_numpyro(line, table, table["y"]).__call__)({"slope": 0.9})
    assert float(found) == pytest.approx(right)


TIMES = np.array([0.1, 0.2, 0.3, 0.7])


def trend(slope):
    return slope * TIMES


def test_data_in_a_closure_keep_their_digits_after_a_run_in_float32():
    data = {"y": SEEN.copy(), "offset": np.full(4, 0.1)}

    def model():
        mean = trend(numpyro.sample("slope", dist.Normal())) + data["offset"]
        numpyro.sample("y", dist.Normal(mean))

    model = handlers.condition(model, data)
    single = jax.jit(lambda x: numpyro.infer.util.log_density(model, (), {}, x)[0])
    right = stats.norm.logpdf(0.9) + stats.norm(0.9 * TIMES + 0.1).logpdf(SEEN).sum()
    with own_switches():
        assert single({"slope": 0.9}) == pytest.approx(right, 1e-5)
    with working_in("float64"):
        double = jax.jit(interop.from_numpyro(model).__call__)({"slope": 0.9})
    assert float(double) == pytest.approx(right, 1e-13)


def test_a_model_is_traced_twice_and_then_once_for_all_three_densities():
    runs = []
    made = interop.from_numpyro(lambda: runs.append(numpyro.sample("tau", dist.Gamma(0.001, 1.0))))
    model = freed(made, volume=True)
    assert model.prior.proper and len(runs) == 2
    with working_in("float64"):
        found = jax.jit(model.log_densities)({"tau": 0.5})
        assert len(runs) == 3
        apart = jax.jit(lambda x: jbea.bea.Model.log_densities(model, x))({"tau": 0.5})
    np.testing.assert_allclose(flat(found), flat(apart))


def only_a_param():
    numpyro.sample("y", dist.Normal(numpyro.param("mu", 0.0)), obs=1.0)


def param_in_a_scan():
    scan(lambda *_: (None, only_a_param()), None, None, length=2)


def past_the_end():
    x = numpyro.sample("x", dist.Normal().expand([2]))
    numpyro.sample("y", dist.Normal(x[np.array([1, 2])]), obs=SEEN[:2])


def noisy():
    numpyro.sample("x", dist.Normal(np.random.default_rng().normal()))


@pytest.mark.parametrize(
    ("call", "model", "message"),
    [
        (jbea.sample, only_a_param, "Only `fit` estimates a numpyro.param"),
        (jbea.fit, param_in_a_scan, "'mu' of `param_in_a_scan` cannot be estimated"),
        (jbea.sample, past_the_end, "reads index 2 of an array of 2"),
        (jbea.sample, noisy, "changes from call to call"),
        (jbea.sample, lambda: numpyro.sample("x", dist.Delta(1.0)), "point mass"),
        (jbea.sample, lambda: numpyro.sample("x", dist.ProjectedNormal(np.ones(2))), "Reparam"),
        (jbea.sample, handlers.scope(lambda: level(SEEN), "a"), "put the scope inside"),
        (jbea.sample, lambda: level(SEEN * np.nan), "'y' of `<lambda>` hold NaN"),
    ],
)
def test_a_refusal_names_the_cause(call, model, message):
    with refused(message):
        call(interop.from_numpyro(model), key=0)
