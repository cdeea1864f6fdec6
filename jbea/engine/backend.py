"""The devices in use and their host, and how work is cut up for them."""

import contextlib
import functools
import math
import os
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar

import jax
from jax import Device
from jax.stages import Compiled
from threadpoolctl import threadpool_limits

from jbea.core import devices
from jbea.core.precision import DType, float_type
from jbea.engine.cost import Budget, Cost
from jbea.results import Json
from jbea.results.memory import limit, require_memory

Options = dict[str, Json]

LONGEST = 256  # steps in a chunk, over which float32 sums keep about six digits
WIDEST = 128  # chains in a CPU block
NARROWEST = 16  # one AVX-512 vector of float32; below this, chains last gains nothing
_LEAST_WIDTH = 32  # of a block: LLVM unrolls a loop over 16 chains, and then does not vectorize it
_LIGHT = 2**14  # the work of a step, up to which the calls of its parts cost as much as they do
_WAVE = 2**17  # chains that a CPU runs at a time
_WAVE_BYTES = 2**29  # or fewer, by a rule that is the same on any machine with 4 GB or more
_BLOCK_ELEMENTS = 2**16  # two of the largest arrays of a block should fit in the second-level cache
_HEAVY = 2**15  # a chain with an array this large fills the vector lanes by itself
_WORKSPACE = 128  # bytes that a step takes, at most, for each element of its largest array
_SLACK = 1.5  # on the compiler's count, which leaves out the arguments and the host's copies
# At 4,096 chains an H100 waits on its launches. With 64 times as many, a step of xNES writes for
# longer than they take; and its memory is about as many times faster than a laptop's.
_FILLING = 64
_BYTES = weakref.WeakKeyDictionary[Compiled, int]()  # that each program takes as it runs
_SMALLER = "use a smaller dimension or population"

_WIDE: Options = {
    "xla_cpu_prefer_vector_width": 512,
    # Sums fuse with what they add up, and are not handed to a library.
    "xla_cpu_experimental_ynn_fusion_type": "",
}
# Level 1 compiles a long step in half the time of the default, and the code is as fast.
_BRISK: Options = _WIDE | {"xla_backend_optimization_level": 1}
# JAX 0.10 otherwise drops optimization barriers before it fuses, and runs 2.5 times slower.
_FAST: Options = _BRISK | {"xla_disable_hlo_passes": "cse_barrier_expander"}
_QUICK: Options = {"xla_backend_optimization_level": 0}
_CHECK = _QUICK | {"xla_cpu_use_fusion_emitters": False}  # compiles sooner, but rounds otherwise


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def host_memory() -> int:
    return limit()[0]


def threads() -> ThreadPoolExecutor:
    """Returns this process's pool. Compiled code and the compiler release the GIL."""
    return _threads(os.getpid())


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores(), jax.local_device_count()) + 2, "jbea")


def one_blas_thread() -> contextlib.AbstractContextManager[object]:
    """For NumPy's work on small matrices between programs. Its idle threads would slow those."""
    limits: contextlib.AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limits


def supported(options: Options) -> Options:
    """Returns those of the compiler's options that this version of XLA knows."""
    return {name: value for name, value in options.items() if _is_supported(name, value)}


@functools.cache
def _is_supported(option: str, value: str | int | bool) -> bool:
    try:
        jax.jit(lambda: (), compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


@dataclass(frozen=True)
class Backend(ABC):
    """The devices in use. Work is counted in elementwise operations; see `Cost`."""

    is_accelerator: ClassVar[bool] = False
    stage_work: ClassVar[float] = 2.0**39  # some seconds on a laptop
    chunk_work: ClassVar[int]  # a fraction of a second
    leg_work: ClassVar[int]  # between two chances to save a checkpoint
    fixed_chunks: ClassVar[tuple[int, ...]] = ()  # lengths compiled besides a whole chunk's

    devices: tuple[Device, ...]

    @abstractmethod
    def block_width(self, cost: Cost, chains: int, *, alone: bool, many: bool = False) -> int:
        """Returns how many chains make a block, on a device that has `chains` in all.

        Args:
            alone: Whether each chain should run by itself.
            many: Whether all devices together have enough chains to fill many wide blocks.
        """

    @abstractmethod
    def ranking(self, population: int) -> str:
        """Returns how to rank: count over all `pairs` at once, count in a `loop`, or `sort`."""

    def batching(self, width: int) -> str:
        """Returns the transform that batches a block of this width."""
        return "vmap"

    def workers(self) -> int:
        """Returns how many blocks run at a time."""
        return 1

    def options(self, purpose: str) -> Options:
        """Returns the compiler's options for a purpose.

        That is `fast` for chains last, `quick` for a program that runs once, `check` for the
        comparison with `jax.vmap`, or else `plain`.
        """
        return {}

    def memory(self) -> int:
        """Returns the bytes of memory that each device has."""
        return int((self.devices[0].memory_stats() or {}).get("bytes_limit") or host_memory())

    def require_room(self, program: Compiled, copies: int = 1) -> None:
        """Refuses a program that would not fit, by the compiler's own count."""
        if program not in _BYTES:  # the count takes a twentieth of a second
            sizes = program.memory_analysis()
            _BYTES[program] = sizes.temp_size_in_bytes + sizes.output_size_in_bytes if sizes else 0
        self.require_memory(copies * _SLACK * _BYTES[program], "one step of the work", _SMALLER)

    def require_memory(self, needed: float, what: str, advice: str) -> None:
        """Refuses work that needs more bytes on each device than it has."""
        require_memory(needed, what, advice, self.memory())

    def wave_size(self, footprint: int) -> int:
        """Returns how many chains of `footprint` bytes this process runs at a time."""
        return max(min(self.memory() * len(self.devices), host_memory()) // (4 * footprint), 1)

    def chunk_length(self, cost: Cost, width: int) -> int:
        """Returns how many steps a block takes in one call of its program."""
        return int(min(max(self.chunk_work / (cost.work * width), 1), LONGEST))

    def budget(self, work: float, scale: int) -> Budget:
        """Returns the budget of a stage, for a kernel whose step takes so much `work`."""
        return Budget(self.stage_work / work, scale)

    @property
    def scale(self) -> int:
        """The factor on a laptop's default chains and budgets."""
        return 1

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """Tells the code that is traced inside what it will run on."""
        token = devices.TRACED_FOR.set(self)
        try:
            yield
        finally:
            devices.TRACED_FOR.reset(token)


class CPU(Backend):
    chunk_work, leg_work = 2**32, 2**35

    def block_width(self, cost: Cost, chains: int, *, alone: bool, many: bool = False) -> int:
        """Returns a width that does not depend on the machine, so that a chain's bits do not."""
        if alone or cost.largest > _HEAVY:
            return 1
        widest = 2 * WIDEST if many and cost.work < _LIGHT else WIDEST
        return min(max(1 << int(math.log2(_BLOCK_ELEMENTS / cost.largest)), _LEAST_WIDTH), widest)

    def ranking(self, population: int) -> str:
        # XLA fuses no sum of more than 32 terms, and would write all pairs to memory.
        if population <= 32:
            return "pairs"
        return "loop" if population <= 1024 else "sort"

    def batching(self, width: int) -> str:
        return "chains_last" if width >= NARROWEST else "vmap"

    def workers(self) -> int:
        return cores() // len(self.devices)

    def options(self, purpose: str) -> Options:
        known = {"fast": _FAST, "quick": _QUICK, "check": _CHECK}
        return supported(known.get(purpose, _BRISK))

    def require_memory(self, needed: float, what: str, advice: str) -> None:
        require_memory(needed * len(self.devices), what, advice)

    def wave_size(self, footprint: int) -> int:
        return min(super().wave_size(footprint), _WAVE, max(_WAVE_BYTES // footprint, 1))


class Accelerator(Backend):
    """GPUs or TPUs. Loops have fixed lengths, or each turn would wait for the host."""

    is_accelerator = True
    chunk_work, leg_work, fixed_chunks = 2**42, 2**42, (16, 1)

    @property
    def scale(self) -> int:
        return _FILLING * len(self.devices) * int(jax.process_count())

    def block_width(self, cost: Cost, chains: int, *, alone: bool, many: bool = False) -> int:
        """Returns a width that takes all chains, if the arrays inside a step leave room."""
        if alone:
            return 1
        return math.ceil(chains / math.ceil(chains * _WORKSPACE * cost.largest / self.memory()))

    def ranking(self, population: int) -> str:
        return "pairs" if population <= 256 else "sort"


def local_backend(dtype: DType = None) -> Backend:
    """Returns all devices of this process; for float64, its host in place of a TPU."""
    found = devices.host_fallback(float_type(dtype)) or devices.local()
    return (CPU if devices.platform_of(found[0]) == "cpu" else Accelerator)(found)


def traced_for() -> Backend:
    """Returns the backend that the code being traced will run on: by default, the local one."""
    hardware = devices.TRACED_FOR.get()
    return hardware if isinstance(hardware, Backend) else local_backend()
