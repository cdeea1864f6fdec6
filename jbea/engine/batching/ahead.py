"""A step in two parts: the draws, which need no state, and the rest.

An accelerator pays for each kernel that it launches, so it makes the draws of many steps in one.
"""

import jax
from jax import Array
from jax.extend.core import JaxprEqn, Literal, Var

from jbea.core.tracing import Trace, interpret_part, jaxpr_and_consts
from jbea.engine.batching.interpreter import bind
from jbea.results import PyTree


class SplitStep:
    """The trace of `kernel, state, key`, split into its draws and the rest.

    An operation that reads only the kernel's constants belongs to both parts.

    Args:
        constants: The number of the kernel's leaves.
    """

    def __init__(self, step: Trace, constants: int) -> None:
        self._step, self._body = step, jaxpr_and_consts(step.program)[0]
        self._early: list[JaxprEqn] = []
        self._late: list[JaxprEqn] = []
        *others, key = self._body.invars
        stateful, random = set(others[constants:]), {key}
        for eqn in self._body.eqns:
            inputs = {v for v in eqn.invars if not isinstance(v, Literal)}
            if inputs & stateful or eqn.effects:
                stateful.update(eqn.outvars)
                self._late.append(eqn)
            elif inputs & random:
                random.update(eqn.outvars)
                self._early.append(eqn)
            else:
                self._early.append(eqn)
                self._late.append(eqn)
        read = [*(v for eqn in self._late for v in eqn.invars), *self._body.outvars]
        drawn = (v for v in read if not isinstance(v, Literal) and v in random)
        self._drawn: list[Var] = list(dict.fromkeys(drawn))

    def draws(self, kernel: list[Array], key: Array) -> list[Array]:
        """Returns the random arrays that the rest of the step reads."""
        inputs = self._body.invars
        known = dict(zip(inputs, kernel, strict=False)) | {inputs[-1]: key}
        return interpret_part(bind, self._step.program, self._early, known, self._drawn)

    def rest(self, kernel: list[Array], state: list[Array], draws: list[Array]) -> PyTree:
        """Returns what the whole step returns, given its `draws`."""
        inputs = [*self._body.invars[:-1], *self._drawn]
        known = dict(zip(inputs, [*kernel, *state, *draws], strict=True))
        leaves = interpret_part(bind, self._step.program, self._late, known, self._body.outvars)
        return jax.tree.unflatten(jax.tree.structure(self._step.out), leaves)
