"""`jbea.run`: any kernel, any number of chains."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jbea.engine.draws import seed_of
from jbea.engine.ensemble import Ensemble
from jbea.engine.kernel import Kernel
from jbea.engine.progress import showing
from jbea.engine.pytree import PyTree, describe
from jbea.engine.starts import as_starts
from jbea.results.errors import count
from jbea.results.estimate import mean_of
from jbea.results.result import UNSAVED, Result

_REMEDY = {"float32": "Use dtype float64.", "float64": "Stop at a lower power."}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Run(Result):
    """The end of a run, and statistics of the steps after `burn_in`.

    The statistics describe those steps, whether or not the chains have settled in them.

    Attributes:
        state: The final states, in NumPy arrays with the chain axis first.
        mean: An `Estimate` for each observed array: its average over steps and chains.
        variance: Its variance over steps and chains.
        chain_means: Its average over steps, for each chain.
        trace: Its values, with axes (chain, step // thin, ...); None without `thin`.
        health: Counts over all steps, burn-in included: `nan` (values or steps rejected as NaN),
            `undone` (those of them that the engine undid), `frozen` (chains that never moved
            after the burn-in), and the kernel's own, such as `ties`.
    """

    question = "run"

    state: PyTree = field(metadata=UNSAVED)
    mean: PyTree
    variance: PyTree
    chain_means: PyTree = field(metadata=UNSAVED)
    trace: PyTree = field(metadata=UNSAVED)
    health: dict[str, int]


def run(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Any,
    chains: int | None = None,
    steps: int = 1000,
    starts: Any = None,
    burn_in: int = 0,
    observe: Callable[[Any], PyTree] | None = None,
    thin: int | None = None,
    dtype: Any = None,
    batching: str | None = None,
    progress: bool | None = None,
) -> Run:
    """Runs independent chains of a kernel, on every core.

    A step that would put NaN in a state, or infinity in its position, is undone and counted.

    Args:
        kernel: An object with `init` and `step`; see `jbea.kernel`.
        start: The position where all chains start: an array, or any pytree of arrays.
            A kernel that has a prior needs none.
        key: A JAX key or an integer. Draws depend only on it, the chain and the step.
        chains: How many; by default 1,024, or the number of `starts`.
        steps: Steps of each chain after the burn-in.
        starts: In place of `start`: one position for each chain, stacked along a first axis, or
            a function that draws one from a key.
        burn_in: Steps taken first, and left out of the statistics and the trace.
        observe: `state -> pytree`, the quantities to stream. By default the kernel's own choice,
            or `{"position": ...}`.
        thin: Keeps a trace of the observed quantities after steps `thin`, `2 * thin`, ...
        dtype: `"float32"` or `"float64"`; by default JAX's default.
        batching: `"chains_last"` (the default on a CPU) or `"vmap"`, the reference.
        progress: Whether to show a bar; by default, if standard error is a terminal.

    >>> import jbea
    >>> from jbea import es
    >>> result = jbea.run(es.chain(es.xnes(10), es.sphere), 1.0, key=0, chains=100, steps=200)
    >>> result.state.position.shape
    (100, 10)
    """
    steps, burn_in = count("steps", steps), count("burn_in", burn_in, least=0)
    thin = None if thin is None else count("thin", thin, most=steps)
    where = as_starts(start, starts, chains, kernel)
    with showing(progress):
        ensemble = Ensemble(kernel, where, key=key, dtype=dtype, batching=batching, observe=observe)
        early = ensemble.advance(burn_in, label="burn-in").health if burn_in else {}
        window = ensemble.advance(steps, thin=thin)

    health = {name: int((n + early.get(name, 0)).sum()) for name, n in window.health.items()}
    health["frozen"] = int((window.moves == 0).sum())
    status, message = "ok", ""
    if health["frozen"] == where.chains:
        status = "stuck"
        cause = ": every step gave NaN" if window.health["nan"].min() >= steps else ""
        message = f"No chain moved in {steps:,} steps{cause}. Check the start and the step size."
    elif np.mean(window.health.get("rounding", 0)) > steps / 100:
        status = "imprecise"
        message = (
            f"In {health['rounding']:,} steps the rounding of the log density, times its power, "
            f"neared 1, so rounding decided what was accepted. {_REMEDY[ensemble.dtype]}"
        )
    elif health["nan"]:
        message = f"NaN was met and rejected {health['nan']:,} times."
    return Run(
        status=status,
        message=message,
        state=ensemble.state,
        mean=jax.tree.map(lambda moments: mean_of(moments.mean), window.moments),
        variance=jax.tree.map(lambda moments: moments.variance, window.moments),
        chain_means=jax.tree.map(lambda moments: moments.mean, window.moments),
        trace=window.trace,
        health=health,
        settings={
            "kernel": describe(kernel),
            "start": describe(where.point),
            "seed": seed_of(key),
            "chains": where.chains,
            "steps": steps,
            "burn_in": burn_in,
            "thin": thin,
            "dtype": ensemble.dtype,
            "batching": ensemble.batching,
        },
    )
