"""What depends on the hardware: cores, memory, block width, chunk length, compiler options."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import psutil
from jax.extend.core import jaxprs_in_params

from jbea.engine.precision import cast, working_in
from jbea.results.errors import InputError

WIDEST = 128  # chains in a CPU block
NARROWEST = 16  # one AVX-512 vector of float32; below this, chains last gains nothing
LONGEST = 256  # steps in a chunk, over which float32 sums keep about six digits
UNROLL = 2  # steps in one turn of an accelerator's loop
_WAVE = 2**17  # chains that a CPU runs at a time
_LEG_WORK = 2**35  # elementwise operations between two chances to save a checkpoint
_BLOCK_ELEMENTS = 2**17  # the largest array of a block should fit in the second-level cache
_HEAVY = 2**15  # a chain with an array this large fills the vector lanes by itself
_CHUNK_WORK = 2**32  # elementwise operations in a chunk: a fraction of a second

_PRICES = {"random_bits": 100, "erf_inv": 100, "sort": 500, "pow": 200, "sin": 200, "cos": 200}

_FAST_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Sums fuse with what they add up, and are not handed to a library.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # JAX 0.10 otherwise drops optimization barriers before it fuses, and runs 2.5 times slower.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}
_QUICK_OPTIONS = {"xla_backend_optimization_level": 0}


class Cost(NamedTuple):
    """Of one step of one chain, in array elements."""

    largest: int
    work: float


def cost_of(closed: Any) -> Cost:
    largest, work = 1, 1.0
    for eqn in getattr(closed, "jaxpr", closed).eqns:
        size = max((math.prod(getattr(v.aval, "shape", ())) for v in eqn.outvars), default=0)
        inner = [cost_of(jaxpr) for jaxpr in jaxprs_in_params(eqn.params)]
        turns = eqn.params.get("length", 16 if eqn.primitive.name == "while" else 1)
        largest = max([largest, size, *(cost.largest for cost in inner)])
        work += size * _PRICES.get(eqn.primitive.name, 1) + turns * sum(cost.work for cost in inner)
        if eqn.primitive.name == "dot_general":
            summed = eqn.params["dimension_numbers"][0][0]
            work += size * math.prod(eqn.invars[0].aval.shape[axis] for axis in summed)
    return Cost(largest, work)


def on_cpu() -> bool:
    return jax.local_devices()[0].platform == "cpu"


def host_devices() -> list[Any]:
    """Devices with fast float64, which a TPU lacks."""
    devices = jax.local_devices()
    return jax.local_devices(backend="cpu") if devices[0].platform == "tpu" else devices


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def threads() -> ThreadPoolExecutor:
    """Compiled code and the compiler release the interpreter's lock, so threads use all cores."""
    return _threads(os.getpid())


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores(), jax.local_device_count()) + 2, "jbea")


def block_width(cost: Cost, chains: int, *, alone: bool) -> int:
    """For a device with so many chains.

    On a CPU the width depends on the kernel alone, so that a chain's bits do too. An accelerator
    takes all in one block, if the arrays inside a step leave room.
    """
    if not on_cpu():
        blocks = math.ceil(chains * 64 * cost.largest / _memory(on_device=True))
        return math.ceil(chains / blocks)
    if alone or cost.largest > _HEAVY:
        return 1
    fitting = 2 ** int(math.log2(_BLOCK_ELEMENTS / cost.largest))
    return min(max(fitting, NARROWEST), WIDEST)


def chunk_length(cost: Cost, width: int) -> int:
    budget = _CHUNK_WORK * (1 if on_cpu() else 2**10)
    return int(min(max(budget / (cost.work * width), 1), LONGEST))


def shorter_chunks() -> tuple[int, ...]:
    """The lengths that an accelerator compiles besides a whole chunk's; on a CPU any will do.

    A GPU asks the host, in each turn, whether a loop of unknown length goes on.
    """
    return () if on_cpu() else (16, 1)


def chunks_in_leg(work: float) -> int:
    return max(int(_LEG_WORK * (1 if on_cpu() else 2**7) / work), 1)


def ranking(population: int) -> str:
    """How to rank: count over all `pairs` at once, count in a `loop`, or `sort`."""
    if not on_cpu():
        return "pairs" if population <= 256 else "sort"
    # XLA fuses no sum of more than 32 terms, and would write all pairs to memory.
    return "pairs" if population <= 32 else "loop" if population <= 1024 else "sort"


def _memory(*, on_device: bool) -> int:
    stats = jax.local_devices()[0].memory_stats() if on_device else None
    return (stats or {}).get("bytes_limit") or psutil.virtual_memory().total


def wave_size(footprint: int) -> int:
    """How many chains this process runs at a time."""
    room = min(_memory(on_device=True) * jax.local_device_count(), _memory(on_device=False))
    fitting = max(room // (4 * footprint), 1)
    return min(fitting, _WAVE) if on_cpu() else fitting


def require_memory(needed: float, what: str, advice: str, *, on_device: bool = False) -> None:
    available = _memory(on_device=on_device)
    if needed > available:
        raise InputError(
            f"{what} would take {needed / 2**30:,.1f} GiB of memory, and "
            f"{'a device' if on_device else 'this machine'} has "
            f"{available / 2**30:,.1f} GiB: {advice}"
        )


@functools.cache
def _known(option: str, value: Any) -> bool:
    try:
        jax.jit(lambda: (), compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def fast_options() -> dict[str, Any]:
    """Compiler options for the chains-last path, as far as this JAX has them."""
    return {name: value for name, value in _FAST_OPTIONS.items() if _known(name, value)}


def quick_options() -> dict[str, Any]:
    """Compiler options for a program that runs once: it compiles in a fraction of the time."""
    return _QUICK_OPTIONS if on_cpu() else {}


def probe(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a small one-off computation run compiled, in float64, and return NumPy arrays."""
    compiled = functools.cache(lambda: jax.jit(function, compiler_options=quick_options()))

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        with working_in("float64"):
            return jax.device_get(compiled()(*cast(args, "float64")))

    return call
