"""Models that are put together at random have NumPyro's log density."""

import contextlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jbea import interop
from jbea.core.precision import working_in
from jbea.core.vectors import flat

numpyro = pytest.importorskip("numpyro")
from numpyro import distributions as dist  # noqa: E402
from numpyro import handlers  # noqa: E402
from numpyro.contrib.control_flow import scan  # noqa: E402
from numpyro.infer import init_to_uniform, reparam  # noqa: E402
from numpyro.infer.util import constrain_fn, potential_energy  # noqa: E402

LAWS = {  # each depends on a positive number that the site before it gives
    "normal": lambda a: dist.Normal(a, 1 + a),
    "log_normal": lambda a: dist.LogNormal(0.0, a),
    "gamma": lambda a: dist.Gamma(1 + a, 2.0),
    "moving_interval": lambda a: dist.Uniform(-a, 2 * a),
    "simplex": lambda a: dist.Dirichlet(a + jnp.ones(3)),
    "correlations": lambda a: dist.LKJCholesky(3, 1 + a),
    "event": lambda a: dist.HalfNormal(a * jnp.ones(2)).to_event(1),
    "ordered": lambda a: dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,)),
    "flat_above": lambda a: dist.ImproperUniform(dist.constraints.greater_than(a), (), ()),
}
REPARAMS = {"normal": reparam.LocScaleReparam, "log_normal": reparam.TransformReparam}
MASK, STEPS = np.array([True, False]), np.array([0.4, -0.3, 1.1])


class Block(NamedTuple):
    """A latent site and an observation of it, under some of NumPyro's handlers."""

    law: str
    plates: int = 0
    mask: str = ""
    scope: bool = False
    scale: bool = False
    reparam: bool = False
    scan: bool = False

    def once(self, name, a, y):
        with contextlib.ExitStack() as stack:
            if self.scope:
                stack.enter_context(handlers.scope(prefix="inner"))
            for size in (2, 3)[: self.plates]:
                stack.enter_context(numpyro.plate(f"{name}_{size}", size))
            if self.scale:
                stack.enter_context(handlers.scale(scale=1.5))
            mask = self.mask if self.plates and not self.scan else ""
            if mask == "handler":
                stack.enter_context(handlers.mask(mask=MASK))
            law = LAWS[self.law](a)
            config = {name: REPARAMS[self.law]()} if self.reparam and self.law in REPARAMS else {}
            with handlers.reparam(config=config if not self.scan else {}):
                x = numpyro.sample(name, law.mask(MASK) if mask == "latent" else law)
            x = jnp.sum(x, tuple(range(-law.event_dim, 0)))
            missing = MASK if mask == "obs_mask" else None
            numpyro.sample(f"{name}_y", dist.Normal(x, 2.0), obs=y + 0 * x, obs_mask=missing)
        return 1 + jnp.tanh(jnp.mean(x)) / 2

    def __call__(self, name, a):
        if self.scan and self.law != "flat_above":  # which NumPyro's scan cannot stack
            return scan(lambda a, y: (self.once(name, a, y), None), a, STEPS)[0]
        return self._replace(scan=False).once(name, a, 0.7)


BLOCKS = st.builds(
    Block,
    st.sampled_from(list(LAWS)),
    st.integers(0, 2),
    st.sampled_from(["", "handler", "latent", "obs_mask"]),
    *[st.booleans()] * 4,
)


def chained(blocks):
    a = jnp.ones(())
    for number, block in enumerate(blocks):
        a = numpyro.deterministic(f"a{number}", block(f"x{number}", a))
    numpyro.factor("extra", -a)


def zeros(blocks):
    """Returns the origin of NumPyro's unconstrained coordinates."""
    model = handlers.substitute(handlers.seed(chained, 0), substitute_fn=init_to_uniform)
    return {
        name: jnp.zeros(dist.biject_to(site["fn"].support).inverse_shape(site["value"].shape))
        for name, site in handlers.trace(model).get_trace(blocks).items()
        if site["type"] == "sample" and not site["is_observed"]
    }


@pytest.mark.internals
@settings(max_examples=12)
@example([Block("moving_interval", 1, scope=True, scan=True), Block("normal", 2, reparam=True)])
@example([Block("simplex", 2, "handler", scale=True), Block("gamma", 1, "obs_mask", scope=True)])
@given(st.lists(BLOCKS, min_size=1, max_size=2))
def test_the_log_density_and_the_sites_are_numpyros(blocks):
    made, random = interop.from_numpyro(chained, blocks), np.random.default_rng(0)

    def both(free):
        sites = constrain_fn(chained, (blocks,), {}, free, return_deterministic=True)
        ours = made(free), made.constrain(free), made.unconstrain(sites)
        return ours, (-potential_energy(chained, (blocks,), {}, free), sites, free)

    with working_in("float64"):
        shapes = jax.eval_shape(lambda: zeros(blocks))
        free = {name: random.uniform(-1, 1, x.shape) for name, x in shapes.items()}
        ours, theirs = jax.jit(both)(free)
    assert np.isfinite(theirs[0]) and jax.tree.structure(ours) == jax.tree.structure(theirs)
    np.testing.assert_allclose(flat(ours), flat(theirs), rtol=1e-9, atol=1e-9)
