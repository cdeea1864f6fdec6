"""The same chains on any devices and processes, and in any waves."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import psutil
import pytest
from support import agrees

import jbea
from jbea import bea, es
from jbea.core import devices
from jbea.core.precision import working_in
from jbea.engine import backend
from jbea.engine.cost import Budget, Cost

KERNEL = es.normalized(es.xnes(3), es.sphere)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.slow
def test_devices_and_processes_give_the_same_chains(job):
    one, port = job("everything").result(), free_port()
    found = [job("everything", devices=4).result()]
    found += [each.result() for each in [job("everything", port, number) for number in (0, 1)]]
    assert [(each["devices"], each["first"], len(each["state"])) for each in found] == [
        (4, 0, 701),
        (2, 0, 350),
        (2, 350, 351),
    ]
    for each in found:
        own = slice(each["first"], each["first"] + len(each["state"]))
        np.testing.assert_array_equal(each["state"], one["state"][own])
        np.testing.assert_array_equal(each["trace"], one["trace"][own])
        np.testing.assert_allclose(each["statistics"], one["statistics"], rtol=1e-12)
        np.testing.assert_array_equal(each["sweep"], one["sweep"])


@pytest.mark.slow
def test_when_one_process_dies_the_other_ends_with_an_error(job):
    port = free_port()
    survivor, victim = (job("dying", port, number) for number in (0, 1))
    assert victim.wait(120) == 9
    assert survivor.wait(120) != 0


def test_waves_give_the_same_chains_and_need_no_room_for_all(monkeypatch):
    options = {"key": 0, "chains": 5000, "burn_in": 10, "steps": 50}
    whole = jbea.run(KERNEL, 1.0, **options)
    machine = psutil.virtual_memory()._replace(total=8 * 400_000)  # an eighth is left for arrays
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    with pytest.raises(jbea.InputError, match="keep_state=False"):
        jbea.run(KERNEL, 1.0, **options)
    waves = jbea.run(KERNEL, 1.0, **options, keep_state=False)
    assert waves.state is None and waves.health == whole.health
    np.testing.assert_allclose(
        waves.mean["log_eta"].interval, whole.mean["log_eta"].interval, 1e-12
    )
    assert waves.variance["log_norm"] == pytest.approx(whole.variance["log_norm"], 1e-12)
    stderr = whole.chain_means["log_eta"].std(ddof=1) / 5000**0.5
    assert waves.mean["log_eta"].stderr == pytest.approx(stderr, 1e-9)


@pytest.mark.internals
def test_the_accelerators_path_takes_the_same_steps(monkeypatch):
    kernel = jbea.kernel(lambda n, key: n + jax.random.bernoulli(key))
    options = {"key": 0, "chains": 300, "steps": 291, "thin": 7}
    expected = jbea.run(kernel, 0, **options)
    monkeypatch.setattr(backend, "CPU", backend.Accelerator)
    found = jbea.run(kernel, 0, **options)
    assert found.settings["batching"] == "vmap"
    np.testing.assert_array_equal(found.state, expected.state)
    np.testing.assert_array_equal(found.trace["position"], expected.trace["position"])


def test_code_that_is_traced_knows_what_it_will_run_on():
    card = backend.Accelerator(tuple(jax.local_devices()))
    with card.tracing():
        assert backend.traced_for() is card and devices.traced_for_accelerator()
        with backend.CPU(card.devices).tracing():
            assert not devices.traced_for_accelerator()
    assert backend.traced_for() == backend.local_backend()
    assert not devices.traced_for_accelerator()


def test_float64_leaves_a_tpu_for_its_host(monkeypatch):
    host = jax.local_devices(backend="cpu")[0]
    monkeypatch.setattr(devices, "local", lambda platform=None: (host if platform else "card",))
    monkeypatch.setattr(devices, "platform_of", lambda device: "cpu" if device is host else "tpu")
    assert backend.local_backend("float32") == backend.Accelerator(("card",))
    assert backend.local_backend("float64") == backend.CPU((host,))
    with working_in("float64"):
        assert jax.config.jax_default_device is host
        assert jax.config.jax_default_matmul_precision == "highest"


@pytest.mark.parametrize(("largest", "width"), [(10, 128), (2**11, 32), (2**15, 32), (2**16, 1)])
def test_a_cpus_block_fits_the_cache_whatever_the_number_of_chains(largest, width):
    cpu, cost = backend.CPU(tuple(jax.local_devices())), Cost(largest, 1.0, 1)
    assert {cpu.block_width(cost, chains, alone=False) for chains in (1, 10**6)} == {width}


def test_an_option_that_the_compiler_does_not_know_is_left_out():
    known = {"xla_backend_optimization_level": 0}
    assert backend.supported(known | {"xla_no_such_option": 1}) == known


def test_default_chains_fill_an_accelerator_and_a_checkpoint_keeps_its_own(monkeypatch, tmp_path):
    def chains(**options):
        count = jbea.kernel(lambda n, key: n + 1)
        return jbea.run(count, 0, key=0, steps=1, **options).settings["chains"]

    assert chains(checkpoint=tmp_path) == 1024
    monkeypatch.setattr(backend, "CPU", backend.Accelerator)
    assert (chains(), chains(chains=5), chains(checkpoint=tmp_path)) == (65_536, 5, 1024)


def test_a_budget_buys_an_accelerator_more_chains_and_no_longer_wait():
    laptop, card = Budget(2**30), Budget(2**30, 64)
    assert (card.over(64 * 4096), card.over(16)) == (laptop.over(4096), laptop.over(16))
    assert card.chains_for(1000) == 64 * laptop.chains_for(1000)


def test_a_kernel_that_is_not_batched_runs_alone_on_an_accelerator(monkeypatch):
    class Lone:
        batched = False

        def init(self, position, key):
            return position

        def step(self, x, key):
            return (
                jax.lax.cond(x > 0, lambda: jax.debug.callback(calls.append, 1), lambda: None) or x
            )

    calls = []
    monkeypatch.setattr(backend, "CPU", backend.Accelerator)
    jbea.run(Lone(), starts=[1.0, -1.0, -1.0], key=0, steps=1)
    assert len(calls) == 1


@pytest.mark.slow
def test_the_differentiable_rate_is_sharded_and_the_same_on_three_devices():
    script = (
        "import jax, jbea; from jbea import es\n"
        "rate = lambda c: jbea.differentiable_rate(es.xnes(3, c_sigma=c), key=0, chains=512)\n"
        "both = jax.jit(jax.value_and_grad(rate))\n"
        "print(*both(1.0), int('manual_computation' in both.lower(1.0).as_text()))"
    )
    flags = ({"XLA_FLAGS": f"--xla_force_host_platform_device_count={n}"} for n in (1, 3))
    outs = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | f) for f in flags
    )
    one, three = (list(map(float, out.split())) for out in outs)
    assert three == pytest.approx([*one[:2], 1], 1e-4) and one[2] == 0


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_gpu_gives_the_reference_values(dtype):
    rate = jbea.convergence_rate(es.one_plus_one(2), key=0, dtype=dtype).rate
    agrees(rate, 0.046184, cap=1e-4)
    walk = bea.random_walk(bea.normal_target, 2.0)
    agrees(jbea.expectation(walk, 0.0, "accepted", key=0, dtype=dtype).mean, 0.5, cap=1e-3)


@pytest.mark.gpu
def test_a_gpu_multiplies_matrices_in_full_precision():
    round_, flat = (
        jbea.convergence_rate(es.cma(10), f, key=0, dtype="float32").rate
        for f in (es.sphere, es.ellipsoid(1e6, rotated=True))
    )
    agrees(flat, round_.value, truth_stderr=round_.stderr, cap=2e-4)
