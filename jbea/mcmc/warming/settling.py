"""Rounds of exploring, until the chains have found the target's mass and have its shape."""

from typing import NamedTuple

import numpy as np

from jbea.core.draws import key_words
from jbea.core.streams import round_of
from jbea.core.vectors import entry_names
from jbea.engine.batching.once import probe
from jbea.mcmc.warming import shape
from jbea.mcmc.warming.explorer import SNAPSHOTS, Explorer, Round, Schedule, explore
from jbea.numerics.convergence import DRIFTING, correlated, shifted, standings
from jbea.results import InputError

CHAINS = 128
_DENSE = 512  # coordinates, above which their correlations are left out
_ROUNDS = 128
_LEVELS = {True: 7, False: 10}  # doublings of a round's work, with and without gradients
_PROGRESS = 4.0  # a factor on a length, by which a round has shown that it is long enough
_CAUTIOUS = 2.0  # the most that a variance grows by draws that are still on their way in
_RUN_OFF = 1e50  # a standard deviation that no proper target is taken to have
_SINGULAR = 1e14  # the condition number of correlations that float64 can still factor
_ROUNDED = 16  # roundings of a coordinate, which its spread must span
_FEW = 1 / 4  # a share of the chains, which may be replaced as stragglers
_FAR = 50  # median deviations, from which a chain is slow to come back through a heavy tail
_IMPROPER = "The target may be improper: give every parameter a proper prior."


class Settled(NamedTuple):
    """`draws` has the axes (snapshot, chain, coordinate), and `root` is the preconditioner's."""

    draws: np.ndarray
    root: np.ndarray


def settle(explorer: Explorer, x: np.ndarray, seed: int) -> Settled:
    """Runs chains from the rows of x, until two rounds in a row show no trace of the past."""
    dim, level, names = x.shape[1], 0, entry_names(explorer.like)
    root = np.eye(dim) if dim <= _DENSE else np.ones(dim)
    usual = np.full(CHAINS, -np.log(dim) * (1 / 4 if explorer.guided else 1 / 2))
    log_step, height, earlier, widths = usual, -np.inf, None, []
    for number in range(_ROUNDS):
        words = key_words(round_of(seed, number))
        found = _explore(explorer, x, log_step, root, _schedule(explorer, level), words)
        donors = _donors(found)
        found = Round._make([*(part[:, donors] for part in found[:3]), found.log_step[donors]])
        x, log_step, moved = found.x[-1], found.log_step, (found.x[-1] != found.x[0]).any(1)
        rising = np.median(found.log_density) - height > 1 + dim**0.5
        height = np.median(found.log_density)
        if np.abs(x).max() > _RUN_OFF**2:
            break
        if moved.mean() < 1 / 2:  # the steps are still far too long, and keep shrinking
            continue

        whole = moved.all() and np.mean(donors != np.arange(CHAINS)) < _FEW / 2
        calm = whole and _is_calm(found, root)
        if calm and earlier is not None:
            return _finished(explorer, earlier, found, root)
        new = _reshaped(explorer, found, root, np.inf if calm or not rising else _CAUTIOUS)
        progress, root, earlier = shape.stretch(root, new) > _PROGRESS, new, found if calm else None
        widths.append(shape.deviations(root))
        if widths[-1].max() > _RUN_OFF or shape.condition(root) > _SINGULAR**2:
            break
        log_step = usual if progress else log_step
        level += not (calm or progress or rising)
        if level > _LEVELS[explorer.guided]:
            break
    cause = _cause(found, np.array(widths), names, rising=rising)
    raise InputError(f"the warm-up on {explorer.target.label} did not settle: {cause}")


_explore = probe(explore)


def _schedule(explorer: Explorer, level: int) -> Schedule:
    """Each level doubles the work, by longer paths and by more of them in turn."""
    leapfrogs = 4 * 2 ** ((level + 1) // 2) if explorer.guided else 1
    thin = 2 * 2 ** (level // 2) if explorer.guided else 16 * 2**level
    return Schedule(np.array(thin), np.array(leapfrogs), np.array((2 / thin) ** 0.5))


def _donors(found: Round) -> np.ndarray:
    """For each chain itself, or another if it is left behind where the target has little mass."""
    heights, dim = found.log_density[SNAPSHOTS // 2 :].mean(0), found.x.shape[2]
    middle = np.median(heights)
    outlying = heights < middle - 10 - 12 * np.median(abs(heights - middle))
    behind = outlying | (heights < np.quantile(heights, 0.9) - 50 - 10 * dim)
    frozen = (found.x[-1] == found.x[0]).all(1)
    gaps = abs(found.x - np.median(found.x, (0, 1)))
    far = (gaps.min(0) > _FAR * np.median(gaps, (0, 1))).any(1)
    for stragglers in (frozen, far):
        behind |= stragglers & (stragglers.mean() < _FEW)
    behind &= ~behind.all()
    return np.where(behind, np.resize(np.flatnonzero(~behind), CHAINS), np.arange(CHAINS))


def _rows(part: np.ndarray) -> np.ndarray:
    return part.reshape(-1, part.shape[-1])


def _features(found: Round, root: np.ndarray) -> np.ndarray:
    """The place and the spread of each coordinate and of the log density, on a bounded scale."""
    columns = np.column_stack([shape.whitened(_rows(found.x), root), found.log_density.ravel()])
    return standings(*np.split(columns, 2)).reshape(SNAPSHOTS, CHAINS, -1)


def _is_calm(found: Round, root: np.ndarray) -> bool:
    before, after = (half.mean(0) for half in np.split(_features(found, root), 2))
    return not (shifted(before, after, DRIFTING) or correlated(before, after))


def _effective(x: np.ndarray, root: np.ndarray) -> float:
    """How many independent draws the snapshots are worth, for a typical coordinate's variance."""
    sizes = abs(shape.drawn_in(shape.whitened(_rows(x), root))).reshape(x.shape)
    each = np.median(sizes.var((0, 1)) / (sizes.mean(0).var(0) + 1e-300))
    return float(CHAINS * np.clip(each, 1, len(x)))


def _reshaped(explorer: Explorer, found: Round, root: np.ndarray, most: float) -> np.ndarray:
    x, gradient = found.x[SNAPSHOTS // 2 :], found.gradient[SNAPSHOTS // 2 :]
    if not explorer.guided:
        return shape.from_draws(root, _rows(x), _effective(x, root), max(most, _PROGRESS**4))
    root = shape.from_gradients(root, _rows(x), _rows(gradient))
    return shape.from_draws(root, _rows(x), _effective(x, root), most)


def _finished(explorer: Explorer, earlier: Round, later: Round, root: np.ndarray) -> Settled:
    x = np.concatenate([earlier.x, later.x])
    if explorer.guided:
        gradient = np.concatenate([earlier.gradient, later.gradient])
        root = shape.from_gradients(root, _rows(x), _rows(gradient))
        root = shape.if_normal(root, _rows(x), _rows(gradient))
    effective = _effective(x, root)
    root = shape.where_it_pays(shape.from_draws(root, _rows(x), effective, np.inf), effective)
    if shape.condition(root) > _SINGULAR:
        raise InputError(
            f"the warm-up found the coordinates of {explorer.target.label} correlated more closely "
            "than float64 can hold in a covariance: reparametrize it"
        )
    return Settled(later.x, root)


def _cause(found: Round, widths: np.ndarray, names: list[str], *, rising: bool) -> str:
    """Why the last round was not calm. `widths` has the standard deviations after each round."""
    x = _rows(found.x)
    with np.errstate(all="ignore"):
        coarse = x.std(0) <= _ROUNDED * np.finfo(float).eps * abs(x).max(0)
    if not len(widths):
        return "no step from the start was accepted, however short. Start inside the support."
    growth = widths[-1] / widths[max(len(widths) - 5, 0)]
    if abs(x).max() > _RUN_OFF or growth.max() > _PROGRESS:
        name = names[int(np.argmax(growth if growth.max() > _PROGRESS else abs(x).max(0)))]
        return f"its chains keep spreading in {name}, by now to {abs(x).max():.2g}. {_IMPROPER}"
    if coarse.any():
        return (
            f"its chains close in on one value of {names[int(coarse.argmax())]}, as far as float64 "
            "can tell. The density may be infinite there, or that parameter needs centring."
        )
    if rising:
        return "the log density was still rising. It may be unbounded, or the start too far out."
    places = standings(*np.split(x, 2))[:, :, 0].reshape(found.x.shape)
    apart = places.mean(0).var(0) / (places.var((0, 1)) + 1e-300)
    return (
        f"its chains keep to different values of {names[int(apart.argmax())]}. The target may have "
        "several modes, which jbea.sample can weigh, or a funnel or a curved ridge, which other "
        "coordinates would remove."
    )
