"""A step in two parts: the draws, which need no state, and the rest.

An accelerator pays for each kernel that it launches, so it makes the draws of many steps in one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax
from jax import Array
from jax.extend.core import JaxprEqn, Literal, Var

from jbea.core.tracing import Trace, opened
from jbea.engine.batching.interpreter import through
from jbea.engine.batching.rules import bind
from jbea.results import PyTree


class Parted(NamedTuple):
    """Of the trace of `kernel, state, key`."""

    step: Trace
    early: list[JaxprEqn]
    late: list[JaxprEqn]
    passed: list[Var]  # from the first part to the second

    def _run(
        self, eqns: list[JaxprEqn], known: dict[Var, PyTree], wanted: Iterable[Var | Literal]
    ) -> list[Array]:
        body, constants = opened(self.step.program)
        return through(
            bind, eqns, known | dict(zip(body.constvars, constants, strict=True)), wanted
        )

    def draws(self, kernel: list[Array], key: Array) -> list[Array]:
        inputs = opened(self.step.program)[0].invars
        known = dict(zip(inputs, kernel, strict=False)) | {inputs[-1]: key}
        return self._run(self.early, known, self.passed)

    def rest(self, kernel: list[Array], state: list[Array], draws: list[Array]) -> PyTree:
        body = opened(self.step.program)[0]
        known = dict(zip([*body.invars[:-1], *self.passed], [*kernel, *state, *draws], strict=True))
        leaves = self._run(self.late, known, body.outvars)
        return jax.tree.unflatten(jax.tree.structure(self.step.out), leaves)


def parted(step: Trace, constants: int) -> Parted:
    """`constants` is the number of the kernel's leaves. What only they bear on is in both parts."""
    body = opened(step.program)[0]
    stateful, random = set(body.invars[constants:-1]), {body.invars[-1]}
    early, late = [], []
    for eqn in body.eqns:
        inputs = {v for v in eqn.invars if not isinstance(v, Literal)}
        if inputs & stateful or eqn.effects:
            stateful.update(eqn.outvars)
            late.append(eqn)
        else:
            early.append(eqn)
            random.update(eqn.outvars if inputs & random else ())
            late += [] if inputs & random else [eqn]
    read = [*(v for eqn in late for v in eqn.invars), *body.outvars]
    passed = dict.fromkeys(v for v in read if not isinstance(v, Literal) and v in random)
    return Parted(step, early, late, list(passed))
