"""The work of a step, and the work that a stage of an analysis is allowed."""

import math
from typing import NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr

from jbea.core.tracing import aval_of, jaxpr_and_consts, programs_in

_PRICES = {"random_bits": 100, "erf_inv": 100, "sort": 500, "pow": 200, "sin": 200, "cos": 200}
_PRICES |= {"eigh": 2000, "qr": 2000}  # LAPACK takes the matrices one by one
_TURNS = 16  # that a loop of unknown length is taken to make
_OVERHEAD = 256  # operations that the engine adds to a step, for its key and its statistics
_IDLE = 128  # chains that a laptop steps in the time that a GPU needs for its launches
_DOUBLE = 3  # how many times dearer float64 is, with its slower draws


class Cost(NamedTuple):
    """Of one step of one chain, in array elements."""

    largest: int
    work: float
    operations: int  # in the trace

    def in_type(self, dtype: str) -> float:
        """Elementwise float32 operations that would take as long."""
        return _OVERHEAD + self.work * (_DOUBLE if dtype == "float64" else 1)


def cost_of(program: Jaxpr | ClosedJaxpr) -> Cost:
    largest, work, operations = 1, 1.0, 1
    for eqn in jaxpr_and_consts(program)[0].eqns:
        arrays = (v.aval for v in eqn.outvars if isinstance(v.aval, jax.core.ShapedArray))
        size = max((aval.size for aval in arrays), default=0)
        inner = [cost_of(jaxpr) for jaxpr in programs_in(eqn)]
        turns = eqn.params.get("length", _TURNS if eqn.primitive.name == "while" else 1)
        largest = max([largest, size, *(cost.largest for cost in inner)])
        work += size * _PRICES.get(eqn.primitive.name, 1) + turns * sum(cost.work for cost in inner)
        operations += 1 + sum(cost.operations for cost in inner)
        if eqn.primitive.name == "dot_general":
            summed = eqn.params["dimension_numbers"][0][0]
            work += size * math.prod(aval_of(eqn.invars[0]).shape[axis] for axis in summed)
    return Cost(largest, work, operations)


class Budget(NamedTuple):
    """The work that one stage may take, in steps of one chain on a laptop.

    A backend of some `scale` takes that many chains in the time of one, but it is no quicker than
    a laptop with few.
    """

    chain_steps: float
    scale: int = 1

    def times(self, factor: float) -> "Budget":
        return Budget(self.chain_steps * factor, self.scale)

    def over(self, chains: int) -> int:
        """The steps that it pays for with so many chains: a power of two."""
        return _power_below(self.chain_steps / max(chains / self.scale, min(chains, _IDLE)))

    def chains_for(self, steps: int) -> int:
        return _power_below(self.chain_steps * self.scale / steps)


def _power_below(x: float) -> int:
    return 1 << int(math.log2(max(x, 1)))
