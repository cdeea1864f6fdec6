"""Evolution strategies and samplers as Markov kernels, measured over thousands of chains."""

import importlib
from typing import Any

__version__ = "0.1.0"

# The public names, by the module that defines them. Each is imported on first use, so that
# `import jbea` loads no JAX.
_PUBLIC = {
    "analysis.decay": "decay",
    "analysis.diagnostics": "diagnostics",
    "analysis.differentiable": "differentiable_expectation differentiable_rate",
    "analysis.drift": "drift",
    "analysis.ergodicity": "ergodicity",
    "analysis.expectation": "expectation",
    "analysis.gradient": "expectation_gradient rate_gradient",
    "analysis.growth": "step_size_growth",
    "analysis.independence": "independence_rate",
    "analysis.invariance": "invariance",
    "analysis.irreducibility": "irreducibility",
    "analysis.minorization": "minorization",
    "analysis.mixing": "mixing",
    "analysis.rate": "convergence_rate",
    "analysis.scaling": "scaling_invariance",
    "analysis.spectrum": "spectrum",
    "analysis.stationary": "stationary_distribution",
    "analysis.sweep": "sweep",
    "analysis.tails": "tails",
    "analysis.tune": "tune",
    "engine.constants": "Domain",
    "engine.kernel": "Kernel kernel",
    "engine.pytree": "pytree static",
    "engine.run": "run",
    "report.saved": "load",
    "results.chains": "nested_rhat",
    "results.errors": "BatchingWarning InputError",
    "results.estimate": "Estimate",
    "results.result": "Result",
    "solve.fit": "fit",
    "solve.minimize": "minimize",
    "solve.sample": "sample",
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
_PACKAGES = ("bea", "es")

__all__ = sorted([*_HOMES, *_PACKAGES])


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"jbea.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jbea.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jbea' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
