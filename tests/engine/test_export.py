"""Every kernel and analysis step lowers for GPUs and TPUs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from support import GAMMA

import jbea
from jbea import bea, es, mcmc
from jbea.analysis.ergodicity import independence
from jbea.analysis.mixing.pairs import lagged
from jbea.analysis.rate import growth
from jbea.cli.parsing.catalogue import STRATEGIES
from jbea.core.adapters.adoption import as_kernel
from jbea.core.adapters.functions import scalar_function
from jbea.core.precision import cast, own_switches, working_in
from jbea.engine.backend import Accelerator
from jbea.engine.batching.plan import planned
from jbea.engine.batching.program import Program
from jbea.engine.starts import as_starts
from jbea.engine.varying import Varied
from jbea.inference.minimizing.box import as_box
from jbea.inference.minimizing.objective import Objective
from jbea.inference.minimizing.runs import Minimizer, Minimizing

X, WALK = np.ones(3), bea.random_walk(bea.normal_target)
SPHERE = Objective(scalar_function(es.sphere, "objective"), X)
KERNELS = {name: (es.normalized(make(3), es.sphere), X) for name, make in STRATEGIES.items()} | {
    "large cma": (
        es.chain(es.cma(30, population=300, active=True), es.ellipsoid(rotated=True)),
        1.0,
    ),
    "noise": (es.normalized(es.one_plus_one(3), es.noisy(es.sphere, 0.1, reevaluate=False)), X),
    "random walk": (WALK, X),
    "barker": (lagged(mcmc.barker(bea.normal_target, 1.0), 3), (X, X)),
    "hmc": (mcmc.hmc(bea.normal_target, 0.1, 3, preconditioner=np.eye(3)).meeting_form()[0], X),
    "single chain": (bea.single_chain(GAMMA), 1.0),
    "annealed": (bea.annealed(GAMMA), 1.0),
    "incremental": (bea.incremental(GAMMA), 1.0),
    "canonical": (bea.canonical(GAMMA), 1.0),
    "tournament": (bea.canonical(GAMMA, variation="crossover", selection="tournament"), 1.0),
    "slope": (growth.slope(es.cma(3)), X),
    "varied": (Varied(WALK, None, None, (("scale",),)), (X, (np.ones(()),))),
    "coupled": (lagged(WALK, 3), (X, X)),
    "evidence": (independence.Draws(bea.single_chain(GAMMA), 0.0), 1.0),
    "minimize": (Minimizing(Minimizer(es.cma(3), as_box(X, (0, 2), 1), X, 0.0), SPHERE, True), X),
}


CARD = Accelerator(tuple(jax.local_devices()))


def lowered(jitted, *shapes):
    return jax.export.export(jitted, platforms=["cuda", "tpu"])(*shapes).mlir_module()


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_lowers_and_asks_for_full_precision_by_itself(name):
    """The engine sets that precision too, but a user who calls a step does not."""
    kernel, start = cast(KERNELS[name], "float32")

    def first_step(key):
        return jax.tree.leaves(kernel.step(kernel.init(start, key), key))

    with CARD.tracing(), own_switches():
        text = lowered(jax.jit(jax.vmap(first_step)), jax.random.split(jax.random.key(0), 8))
    products = [line for line in text.splitlines() if "dot_general " in line]
    assert products or name not in ("cma", "large cma", "hmc", "canonical")
    assert all("HIGHEST" in line for line in products) and "callback" not in text


@pytest.mark.internals
def test_the_engine_donates_the_states_and_makes_a_users_products_precise():
    kernel = as_kernel(jbea.kernel(lambda x, key: np.eye(3) @ jax.random.normal(key, (3,)) + x))
    plan, _ = planned(kernel, as_starts(X, None, 8), None, "float32", CARD)
    program = Program(plan, 8, "vmap", CARD)
    with working_in("float32"):
        staged = program.staged_start(), program.staged_chunk("vmap", 2, 16)
        start, chunk = (lowered(jitted, *shapes) for jitted, shapes in staged)
    assert "callback" not in start + chunk
    assert "tf.aliasing_output" in chunk or "jax.buffer_donor" in chunk
    products = [line for line in chunk.splitlines() if "dot_general " in line]
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.internals
def test_the_differentiable_rate_lowers():
    slope = jax.jit(jax.grad(lambda c: jbea.differentiable_rate(es.xnes(3, c_sigma=c), key=0)))
    assert "callback" not in lowered(slope, 1.0)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_no_analysis_sends_an_accelerator_what_it_is_bad_at(part):
    here = Path(__file__).parent
    flags = "--xla_force_host_platform_device_count=2 --xla_backend_optimization_level=1"
    env = os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(here.parent)}
    command = [sys.executable, here / "pretend.py", str(part), "4"]
    programs = json.loads(subprocess.check_output(command, env=env))
    card, host = ([each for each in programs if each["on"] == on] for on in ("card", "host"))
    assert card and any(each["float64"] for each in host) and any(e["products"] for e in programs)
    assert not [each for each in card if each["float64"]]
    assert not [each for each in programs if each["coarse"] or each["callback"]]
