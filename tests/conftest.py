import gc
import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Most test programs run for less time than they take to compile.
SOONER = (
    "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters,xla_cpu_disable_slp_vectorizer"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    """Before JAX loads. Workers and other child processes inherit all this."""
    gc.set_threshold(200_000)  # tracing makes many objects that stay
    if "PYTEST_XDIST_WORKER" in os.environ:
        return
    cache = tempfile.TemporaryDirectory()  # so that no program is compiled twice in a run
    config.add_cleanup(cache.cleanup)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    if not config.getoption("--slow"):  # which compiles just as a user's run does
        os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
        os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"  # as users may set them
        os.environ["JAX_DEBUG_KEY_REUSE"] = "true"
        os.environ["XLA_FLAGS"] = f"{SOONER} {os.environ.get('XLA_FLAGS', '')}"


def pytest_runtest_setup(item):
    import jax

    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: run with --slow")
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
