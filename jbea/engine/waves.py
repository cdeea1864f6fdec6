"""The chains of a run, taken in waves that fit in memory, and their statistics pooled."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike

from jbea.core.vectors import flat
from jbea.engine.batching.plan import Plan
from jbea.engine.blocks import gathered, numbered
from jbea.engine.checkpoint import journal
from jbea.engine.deadline import Interrupted
from jbea.engine.ensemble import Ensemble
from jbea.engine.rounding import RoundingMonitor, merged, spread_in_roundings
from jbea.engine.starts import Starts
from jbea.engine.window import Window
from jbea.numerics.moments import Moments
from jbea.numerics.tails import heavy_tailed
from jbea.results import Arrays, Estimate, InputError, PyTree, with_error

_POOLED = ("chains", "steps", "mean", "squares", "health", "measured", "frozen", "heavy", "rounded")
_FOLLOWED = 32  # chains of a wave in which rounding is looked for
_COARSE = {"float32": 2**12, "float64": 2**6}  # roundings that the spread of a position must span


class RunPlan(NamedTuple):
    burn_in: int
    steps: int
    thin: int | None
    keep_state: bool


def own_chains(chains: int) -> range:
    """This process's share."""
    index, count = jax.process_index(), jax.process_count()
    if chains < count:
        raise InputError(f"chains must be at least {count}, one for each process")
    return range(index * chains // count, (index + 1) * chains // count)


def waves_of(own: range, most: int) -> list[range]:
    count = -(-len(own) // most)
    size = -(-len(own) // count)
    return [own[first : first + size] for first in range(0, len(own), size)]


def ensemble_of(make: Callable[..., Ensemble], starts: Starts, wave: range) -> Ensemble:
    points = jax.tree.map(lambda x: x[wave.start : wave.stop], starts.points)
    part = starts._replace(points=points, chains=len(wave))
    return make(part, streams=np.arange(wave.start, wave.stop), local=True)


def take(
    ensemble: Ensemble, run_plan: RunPlan, label: str
) -> tuple[Arrays | None, Interrupted | None]:
    """What is kept of a wave, and the interruption that cut it short, if any."""
    early: Arrays = {}

    def compute() -> Arrays:
        followed = np.arange(min(ensemble.chains, _FOLLOWED))
        monitor = RoundingMonitor(
            ensemble, followed, ("sigma",) if ensemble.kernel.strategy_parts() else ()
        )
        monitor.look()
        if run_plan.burn_in:
            early.update(ensemble.advance(run_plan.burn_in, label=f"{label}burn-in").health)
        window = ensemble.advance(run_plan.steps, thin=run_plan.thin, label=f"{label}running")
        kept = _kept(ensemble, window, early, run_plan)
        monitor.look()
        last = {} if ensemble.plan.built_in else ensemble.glimpse(followed, numbered)
        kept["rounded"][0] = (
            _is_coarse(ensemble, last),
            bool(monitor.fault(ensemble.steps)),
            merged(ensemble, last),
        )
        return kept

    try:
        kept = journal.remembered(f"{label}all steps", compute, nested=True)
        if "heavy" not in kept:  # a checkpoint of format 1 has at most the chains' means and states
            last = {name: x[:_FOLLOWED] for name, x in kept.items() if name.isdigit()}
            kept["heavy"] = heavy_tailed(kept.get("chain_means", kept["mean"][:, 0]))[None]
            kept["rounded"] = np.array(
                [[_is_coarse(ensemble, last), False, merged(ensemble, last)]]
            )
        return kept, None
    except Interrupted as stop:
        window = stop.window if stop.steps > run_plan.burn_in else None
        return _kept(ensemble, window, early, run_plan) if window else None, stop


def _is_coarse(ensemble: Ensemble, leaves: Arrays) -> bool:
    return bool(leaves) and spread_in_roundings(ensemble, leaves) < _COARSE[ensemble.dtype]


def _kept(ensemble: Ensemble, window: Window, early: Arrays, run_plan: RunPlan) -> Arrays:
    steps, chains = ensemble.steps - run_plan.burn_in, ensemble.chains
    means = flat(jax.tree.map(lambda moments: moments.mean, window.moments), 1)
    squares = flat(jax.tree.map(lambda moments: moments.squares, window.moments), 1)
    with np.errstate(invalid="ignore", over="ignore"):
        both = np.stack([means, squares / steps], 1)  # a chain's mean, and its variance about it
        pooled: dict[str, ArrayLike | list[int]] = {
            "mean": both.mean(0),
            "squares": chains * both.var(0),
        }
    pooled |= {"chains": chains, "steps": steps, "frozen": np.sum(window.moves == 0)}
    pooled["heavy"] = heavy_tailed(means, squares / steps)
    pooled["rounded"] = [False] * 3  # whether it is coarse, has dropped changes, has merged paths
    pooled["health"] = [(n + early.get(name, 0)).sum() for name, n in window.health.items()]
    pooled["measured"] = [n.sum() for n in window.health.values()]
    kept = {name: np.asarray(pooled[name])[None] for name in _POOLED}
    if run_plan.keep_state:
        kept |= numbered(ensemble.state) | {"chain_means": means}
    if run_plan.thin:
        kept["trace"] = flat(window.trace, 2)[:, : steps // run_plan.thin].astype(ensemble.dtype)
    return kept


def joined(waves: list[Arrays], *, everywhere: bool) -> Arrays:
    """Statistics get a row for each wave of each process. Nothing else leaves its process."""
    found = {name: np.concatenate([wave.pop(name) for wave in waves]) for name in list(waves[0])}
    own = {name: found[name].sum(0)[None] for name in _POOLED}
    total = _moments(found)
    own |= {"mean": total.mean[None], "squares": total.squares[None], "steps": found["steps"][:1]}
    return found | (gathered(own) if everywhere else own)


def _moments(found: Arrays) -> Moments:
    rows = zip(found["chains"].tolist(), found["mean"], found["squares"], strict=True)
    return functools.reduce(Moments.then, (Moments(*row, row[1]) for row in rows))


def statistics(found: Arrays, plan: Plan, dtype: str) -> tuple[PyTree, PyTree]:
    """The mean, as an `Estimate`, and the variance of each observed array.

    All chains share the rounding of the kernel's constants, which their spread cannot show, so the
    error is at least a rounding. It is infinite for a mean that rare paths carry. An indicator
    that was 0 throughout, or 1, may have missed an event with a chance of 3 in so many chains.
    """
    total = _moments(found)
    chains, between = total.steps, total.squares[0]
    stderr = np.sqrt(between / (chains * (chains - 1))) if chains > 1 else between + np.inf
    rounding = np.finfo(dtype).eps * np.abs(total.mean[0]) / 2
    stderr = np.where(stderr > 0, np.maximum(stderr, rounding), stderr)
    unseen = (stderr == 0) & (total.mean[1] == 0) & np.isin(total.mean[0], (0, 1))
    stderr = np.where(unseen & plan.draws, 1.5 / chains, stderr)
    stderr = np.where(found["heavy"].any(0), np.inf, stderr)

    def estimate(value: np.ndarray, stderr: np.ndarray) -> Estimate:
        return with_error(value, stderr, chains - 1)

    mean = jax.tree.map(estimate, plan.unpack(total.mean[0]), plan.unpack(stderr))
    return mean, jax.tree.map(lambda x: x[()], plan.unpack(total.mean[1] + between / chains))
