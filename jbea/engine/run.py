"""`jbea.run`: any kernel, any number of chains."""

from dataclasses import field
from functools import partial
from pathlib import Path

import numpy as np

from jbea.core import limits
from jbea.core.adapters.adoption import as_kernel
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import describe, name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel, Transition
from jbea.core.precision import DType, float_type
from jbea.core.pytree import Bound
from jbea.core.vectors import entry_names
from jbea.engine import waves
from jbea.engine.backend import local_backend
from jbea.engine.batching.plan import planned
from jbea.engine.checkpoint.recognition import stored_chains
from jbea.engine.ensemble import Ensemble
from jbea.engine.questions import filled, question
from jbea.engine.rounding import too_coarse
from jbea.engine.starts import as_starts
from jbea.engine.waves import RunPlan
from jbea.results import (
    UNSAVED,
    Arrays,
    Fault,
    Function,
    InputError,
    PyTree,
    Result,
    Status,
    count,
    result,
)
from jbea.results.memory import require_memory

_MANY = 4096  # chains, which fill 16 of the widest blocks
ROUNDED = 0.01  # the share of steps that rounding may decide before it biases a mean
_DROPPED = Fault(
    Status.IMPRECISE,
    "The changes of a part of the state are below the rounding of float32, which drops them. Use "
    "dtype float64.",
)
_AT_THE_ROUNDING = (
    "The chains have come as close to one point as rounding allows, so rounding decided their last "
    "steps."
)
_REMEDY = {"float32": "Use dtype float64.", "float64": "Stop at a lower power."}


@result
class Run(Result):
    """The end of a run, and statistics of the steps after `burn_in`.

    The statistics describe those steps, whether or not the chains have settled in them.

    Attributes:
        state: The final states, in NumPy arrays with the chain axis first.
        first_chain: With several processes, `state`, `chain_means` and `trace` hold only the
            chains of this one, from this number on. All else covers all chains.
        mean: An `Estimate` for each observed array: its average over steps and chains. If rare
            paths carry it, its error is infinite and the status is `heavy_tailed`.
        variance: Its variance over steps and chains.
        chain_means: Its average over steps, for each chain.
        trace: Its values, with axes (chain, step // thin, ...); None without `thin`.
        health: Counts over all steps, burn-in included: `nan` (values or steps rejected as NaN),
            `undone` (those of them that the engine undid), `frozen` (chains that never moved
            after the burn-in), and the kernel's own, such as `ties`, `divergent` or `gradients`.
    """

    question = "run"

    state: PyTree = field(metadata=UNSAVED)
    first_chain: int = field(metadata=UNSAVED)
    mean: PyTree
    variance: PyTree
    chain_means: PyTree = field(metadata=UNSAVED)
    trace: PyTree = field(metadata=UNSAVED)
    health: dict[str, int]


@question("run")
def run(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    chains: int | None = None,
    steps: int = 1000,
    starts: PyTree = None,
    burn_in: int = 0,
    observe: Function | None = None,
    thin: int | None = None,
    keep_state: bool = True,
    dtype: DType = None,
    batching: str | None = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Run:
    """Runs independent chains of a kernel, on every core, device and process.

    A step that would put NaN in a state, or infinity in its position, is undone and counted.

    Args:
        kernel: An object with `init` and `step`; see `jbea.kernel`.
        start: The position where all chains start: an array, or any pytree of arrays.
            A kernel that has a prior needs none.
        key: A JAX key or an integer. Draws depend only on it, the chain and the step.
        chains: How many; by default the number of `starts`, or 1,024, which without a trace
            grows to fill an accelerator.
        steps: Steps of each chain after the burn-in.
        starts: In place of `start`: one position for each chain, stacked along a first axis, or
            a function that draws one from a key.
        burn_in: Steps taken first, and left out of the statistics and the trace.
        observe: `state -> pytree`, the quantities to stream. By default the kernel's own choice,
            or `{"position": ...}`.
        thin: Keeps a trace of the observed quantities after steps `thin`, `2 * thin`, ...
        keep_state: False returns no `state` and no `chain_means`. Chains run in waves, so memory
            then sets no limit to their number.
        dtype: `"float32"` or `"float64"`; by default JAX's default, or float64 if rounding in
            float32 would decide the steps.
        batching: `"chains_last"` (the default on a CPU) or `"vmap"`, the reference.
        time_limit: Seconds after which to return what can be supported by then. That may be a
            wider interval, or the status `incomplete`.
        checkpoint: A folder to save to as the run goes, and to resume from. With it, Ctrl-C saves
            and returns the status `incomplete`.
        progress: Whether to show a bar; by default, if standard error is a terminal.

    >>> import jbea
    >>> from jbea import es
    >>> result = jbea.run(es.chain(es.xnes(10), es.sphere), 1.0, key=0, chains=100, steps=200)
    >>> result.state.position.shape
    (100, 10)
    """
    steps, burn_in = count("steps", steps), count("burn_in", burn_in, least=0)
    thin = None if thin is None else count("thin", thin, most=steps)
    again = partial(run, kernel, start, key=key, chains=chains, steps=steps, starts=starts)
    again = partial(again, burn_in=burn_in, observe=observe, thin=thin, keep_state=keep_state)
    may_widen = dtype is None and float_type(dtype) == "float32"
    transition, backend, dtype = as_kernel(kernel), local_backend(dtype), float_type(dtype)
    where = as_starts(start, starts, chains, transition)
    if chains is None and where.points is None and thin is None:
        where = where._replace(chains=filled(where.chains, dtype, dim=where.dim))
    own, run_plan = waves.own_chains(where.chains), RunPlan(burn_in, steps, thin, keep_state)
    if observe is not None and not callable(observe):
        raise InputError(f"observe must be a function, got {type(observe).__name__}")
    watch = None if observe is None else Bound(_of_state, as_pytree(observe))
    plan = planned(transition, where, watch, dtype, backend)[0]
    if keep_state or thin:
        what = f"{len(own):,} chains" + (f" with {steps // thin:,} trace entries" if thin else "")
        advice = "use fewer chains, or " + ("a larger thin" if thin else "keep_state=False")
        require_memory(len(own) * plan.footprint(steps // thin if thin else 0), what, advice)
    count("chains", where.chains, most=limits.CHAINS)
    make = partial(
        Ensemble,
        transition,
        key=key,
        dtype=dtype,
        batching=batching,
        observe=watch,
        many=where.chains >= _MANY,
    )
    if wave_size := stored_chains():
        advice = "resume it on a larger machine, or use a new folder"
        require_memory(wave_size * plan.footprint(0), "a wave of the checkpoint", advice)
    parts = waves.waves_of(own, wave_size or backend.wave_size(plan.footprint(0)))
    finished: list[Arrays] = []
    for number, wave in enumerate(parts, 1):
        ensemble = waves.ensemble_of(make, where, wave)
        label = f"wave {number} of {len(parts)}: " if len(parts) > 1 else ""
        kept, stop = waves.take(ensemble, run_plan, label)
        if kept and not (stop and finished):
            finished.append(kept)
        if stop:
            break
    if stop and not finished:
        raise stop

    found = waves.joined(finished, everywhere=not stop)
    chains, steps = int(found["chains"].sum()), int(found["steps"][0])
    health, measured = (
        dict(zip(plan.health, found[name].sum(0).tolist(), strict=True))
        for name in ("health", "measured")
    )
    health["frozen"] = int(found["frozen"].sum())
    status, message = _judge(health, measured, chains, steps, dtype)
    coarse, dropped, merged = (flags.any() for flags in found["rounded"].T)
    # An optimizer comes down to the rounding of its position in any type.
    optimizes = transition.strategy_parts() is not None or not transition.homogeneous
    rounded = (dropped or (coarse and not optimizes)) and status != Status.IMPRECISE
    if (rounded or merged) and may_widen and not stop:
        return again(dtype="float64", batching=batching)
    if rounded and (dtype == "float32" or transition.log_density):
        status, message = _DROPPED if dropped else too_coarse(dtype)
    if coarse and status == Status.OK:
        message = f"{message} {_AT_THE_ROUNDING}".strip()
    if status == Status.OK and (heavy := found["heavy"].any(0)).any():
        names = np.array(entry_names(plan.observed))[heavy].tolist()
        status, message = Status.HEAVY_TAILED, f"{_without_interval(names)} {message}".strip()
    mean, variance = waves.statistics(found, plan, dtype)
    leaves = {name: array for name, array in found.items() if name.isdigit()}
    return Run(
        status=Status.INCOMPLETE if stop else status,
        message=stop.message if stop else message,
        state=ensemble.unnumbered(leaves) if keep_state else None,
        first_chain=own.start,
        mean=mean,
        variance=variance,
        chain_means=plan.unpack(found["chain_means"]) if keep_state else None,
        trace=plan.unpack(found["trace"]) if thin else None,
        health=health,
        settings={
            "kernel": describe(kernel),
            "start": describe(where.point),
            "seed": seed_of(key),
            "chains": chains,
            "steps": steps,
            "burn_in": burn_in,
            "observe": describe(observe),
            "thin": thin,
            "dtype": ensemble.dtype,
            "batching": ensemble.batching,
        },
    )


def _of_state(observe: Function, kernel: Transition, state: PyTree) -> PyTree:
    with attributing_errors(f"observe (`{name_of(observe)}`)"):
        return observe(state)


def _judge(
    health: dict[str, int], measured: dict[str, int], chains: int, steps: int, dtype: str
) -> tuple[Status, str]:
    if health["frozen"] == chains:
        cause = ": every step gave NaN" if measured["nan"] >= chains * steps else ""
        advice = "Check the start and the step size."
        return Status.STUCK, f"No chain moved in {steps:,} steps{cause}. {advice}"
    if measured.get("rounding", 0) > ROUNDED * chains * steps:
        return Status.IMPRECISE, (
            f"In {health['rounding']:,} steps the rounding of the log density, times its power, "
            f"neared 1, so rounding decided what was accepted. {_REMEDY[dtype]}"
        )
    remarks = [f"NaN was met and rejected {health['nan']:,} times."] if health["nan"] else []
    if divergent := measured.get("divergent"):
        remarks.append(
            f"{divergent:,} steps were divergent, so the chains may miss a part of the target: "
            "try a smaller step size, or other coordinates."
        )
    return Status.OK, " ".join(remarks)


def _without_interval(names: list[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return (
        f"Rare paths carry the mean of {', '.join(names[:3])}{more}: its variance may be infinite, "
        "so it has no interval. Observe a bounded function or a logarithm, or use more chains and "
        "steps if the tail is known to end."
    )
