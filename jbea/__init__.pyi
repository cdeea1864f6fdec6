# The public names. Type checkers read this file, and `__init__.py` loads each on first use.
from . import bea as bea
from . import es as es
from . import interop as interop
from . import mcmc as mcmc
from .analysis.benchmark.benchmark import benchmark as benchmark
from .analysis.density.check import check_target as check_target
from .analysis.ergodicity.drift import drift as drift
from .analysis.ergodicity.geometric.rate import geometric_rate as geometric_rate
from .analysis.ergodicity.independence import independence_rate as independence_rate
from .analysis.ergodicity.irreducibility import irreducibility as irreducibility
from .analysis.ergodicity.minorization import minorization as minorization
from .analysis.ergodicity.spectrum import spectrum as spectrum
from .analysis.ergodicity.tails import tails as tails
from .analysis.ergodicity.verdict import ergodicity as ergodicity
from .analysis.expectation import expectation as expectation
from .analysis.exponents.lyapunov import lyapunov_exponent as lyapunov_exponent
from .analysis.hitting.hitting_time import hitting_time as hitting_time
from .analysis.mixing.bound import mixing as mixing
from .analysis.mixing.diagnostics import diagnostics as diagnostics
from .analysis.rate.growth import step_size_growth as step_size_growth
from .analysis.rate.invariance import invariance as invariance
from .analysis.rate.rate import convergence_rate as convergence_rate
from .analysis.rate.scaling import scaling_invariance as scaling_invariance
from .analysis.rate.stationary import stationary_distribution as stationary_distribution
from .analysis.runtime.runtime import runtime as runtime
from .analysis.sensitivity.comparison import compare as compare
from .analysis.sensitivity.differentiable import (
    differentiable_expectation as differentiable_expectation,
)
from .analysis.sensitivity.differentiable import differentiable_rate as differentiable_rate
from .analysis.sensitivity.gradient import expectation_gradient as expectation_gradient
from .analysis.sensitivity.gradient import rate_gradient as rate_gradient
from .analysis.sensitivity.sweep import sweep as sweep
from .analysis.sensitivity.tune import tune as tune
from .core.adapters.kernels import kernel as kernel
from .core.constants import Domain as Domain
from .core.kernel import Kernel as Kernel
from .core.pytree import pytree as pytree
from .core.pytree import static as static
from .engine.run import run as run
from .inference.fitting.fit import fit as fit
from .inference.minimizing.minimize import minimize as minimize
from .inference.sampling.sample import sample as sample
from .models.curves import formula_model as formula_model
from .numerics.convergence import nested_rhat as nested_rhat
from .report.saved import load as load
from .results.errors import BatchingWarning as BatchingWarning
from .results.errors import InputError as InputError
from .results.estimate import Estimate as Estimate
from .results.result import Result as Result
from .results.status import Status as Status

__version__: str
__all__: list[str]
