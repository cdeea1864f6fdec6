"""The three ways to make one kernel of several."""

from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from jbea.core.adapters.adoption import adopt, as_kernel
from jbea.core.adapters.function_kernel import kernel as function_kernel
from jbea.core.adapters.functions import ScalarFunction
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.constants import NON_NEGATIVE, Numbers, constant
from jbea.core.kernel import FreeDensity, Kernel, Transition
from jbea.core.pytree import pytree
from jbea.mcmc.combined import Combined, Cycle, Gibbs, Mixture
from jbea.mcmc.constrained import Constrained
from jbea.mcmc.gradient_based import GradientSampler
from jbea.mcmc.metropolis import as_log_density
from jbea.results import Function, InputError, PyTree


def _combined(
    kind: type[Combined], given: Sequence[object], target: ScalarFunction | None, *more: PyTree
) -> Transition:
    if not given:
        raise InputError(f"{name_of(kind)} needs at least one kernel or update")
    kernels = tuple(map(as_kernel, given))
    inner = [k for k in kernels if isinstance(k, Constrained)]
    if len(inner) == len(kernels) and target is None:
        return Constrained(_combined(kind, [k.kernel for k in inner], None, *more), inner[0].chart)
    targets = [k.target for k in kernels if isinstance(k, GradientSampler)]
    shared = len(targets) == len(kernels) and all(_same(each, targets[0]) for each in targets)
    return kind(kernels, target, shared, *more)


def _same(first: ScalarFunction, second: ScalarFunction) -> bool:
    flat: PyTree = map(jax.tree.flatten, (first, second))
    (leaves, structure), (others, other) = flat
    return bool(structure == other) and all(
        a is b or (isinstance(a, float) and isinstance(b, float) and a == b)
        for a, b in zip(leaves, others, strict=True)
    )


def cycle(*kernels: Kernel) -> Transition:
    """A step of each kernel in turn. They must have one target, and one shape of position.

    When another kernel has moved the chain, what `init` derives from the position is made anew,
    and the rest of a kernel's state stays. A constant that several have is named with the number
    of its kernel, as in `1.step_size`.
    """
    return _combined(Cycle, kernels, None)


def mixture(kernels: Sequence[Kernel], weights: Numbers | None = None) -> Transition:
    """A step of one of the kernels, drawn in proportion to `weights`; otherwise as `cycle`."""
    if not isinstance(kernels, Sequence):
        raise InputError(f"kernels must be a list, got {type(kernels).__name__}")
    shares = np.ones(len(kernels)) if weights is None else weights
    shares = constant("weights", shares, NON_NEGATIVE, array=True)
    if kernels and (np.shape(shares) != (len(kernels),) or not np.any(shares)):
        raise InputError(f"weights must be {len(kernels)} numbers, not all 0: one for each kernel")
    return _combined(Mixture, kernels, None, shares)


@pytree
class _Update(Described):
    function: Function

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def described(self) -> Function:
        return self.function

    def __call__(self, position: PyTree, key: Array) -> PyTree:
        new = self.function(dict(position) if isinstance(position, dict) else position, key)
        return position | new if isinstance(position, dict) and isinstance(new, dict) else new


def gibbs(*updates: Function | Kernel, log_density: Function | None = None) -> Transition:
    """A sweep that draws each block from its conditional distribution, in turn.

    Args:
        updates: Each is `update(position, key) -> position`, or a kernel. For a position that is a
            dict, an update need only return the entries that it has drawn.
        log_density: Of the joint distribution. `ergodicity` can say more with it.

    >>> import jax, jbea
    >>> def draw(name, other):
    ...     return lambda p, key: {name: 0.6 * p[other] + 0.8 * jax.random.normal(key)}
    >>> kernel = gibbs(draw("x", "y"), draw("y", "x"))
    >>> round(float(jbea.run(kernel, {"x": 0.0, "y": 0.0}, key=0).variance["position"]["x"]), 1)
    1.0
    """

    def as_step(update: PyTree) -> object:
        if adopt(update) is not None:
            return update
        return function_kernel(_Update(as_pytree(function_kernel(update).transition)))

    target = None if log_density is None else as_log_density(log_density)
    if target and isinstance(target.function, FreeDensity):
        raise InputError(
            "the log_density of gibbs must take the position that the updates take, and that of "
            "this model is in unconstrained coordinates: leave it out"
        )
    return _combined(Gibbs, list(map(as_step, updates)), target)
