"""The work of a step, and the work that a stage of an analysis is allowed."""

import math
from typing import NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr

from jbea.core.tracing import aval_of, jaxpr_and_consts, programs_in

# For each element of the result. A loop of unknown length is taken to make that many turns.
_PRICES = {"random_bits": 100, "erf_inv": 100, "sort": 500, "pow": 200, "sin": 200, "cos": 200}
_PRICES |= {"random_gamma": 1000, "while": 16}
_PRICES |= {"eigh": 2000, "qr": 2000}  # LAPACK takes the matrices one by one
# The parts of those prices on which chains last saves time.
_SAVINGS = {"random_bits": 100, "erf_inv": 100, "random_gamma": 200, "while": 2}
_OVERHEAD = 256  # operations that the engine adds to a step, for its key and its statistics
_IDLE = 128  # chains that a laptop steps in the time that a GPU needs for its launches
# The work in which chains last saves the time of its compilation: for any program, and for each
# operation in it. Over the strategies and samplers of `benchmarks/questions.py` that is right
# within a factor of about 3.
_COMPILING, _COMPILING_EACH = 2**32, 2**25
_DOUBLE = 3  # how many times dearer float64 is, with its slower draws


class Cost(NamedTuple):
    """Of one step of one chain, in array elements."""

    largest: int
    work: float
    operations: int  # in the trace

    def in_type(self, dtype: str) -> float:
        """Elementwise float32 operations that would take as long."""
        return _OVERHEAD + self.work * (_DOUBLE if dtype == "float64" else 1)


def cost_of(program: Jaxpr | ClosedJaxpr, prices: dict[str, int] = _PRICES) -> Cost:
    largest, work, operations = 1, 1.0, 1
    for eqn in jaxpr_and_consts(program)[0].eqns:
        arrays = (v.aval for v in eqn.outvars if isinstance(v.aval, jax.core.ShapedArray))
        size = max((aval.size for aval in arrays), default=0)
        inner = [cost_of(jaxpr, prices) for jaxpr in programs_in(eqn)]
        price, turns = prices.get(eqn.primitive.name, 1), eqn.params.get("length", 1)
        if eqn.primitive.name == "while":
            price, turns = 1, price
        largest = max([largest, size, *(cost.largest for cost in inner)])
        work += size * price + turns * sum(cost.work for cost in inner)
        operations += 1 + sum(cost.operations for cost in inner)
        if eqn.primitive.name == "dot_general":
            summed = eqn.params["dimension_numbers"][0][0]
            work += size * math.prod(aval_of(eqn.invars[0]).shape[axis] for axis in summed)
    return Cost(largest, work, operations)


def break_even(step: Jaxpr | ClosedJaxpr, dtype: str) -> float:
    """Returns the steps, of all chains together, from which it pays to compile chains last."""
    cost = cost_of(step, _SAVINGS)
    return (_COMPILING + _COMPILING_EACH * cost.operations) / cost.in_type(dtype)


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
