"""Stochastic gradient ascent on one problem or on several, by differences on both sides."""

import itertools
from typing import Protocol, runtime_checkable

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import SampleSize
from jbea.analysis.driver.survey import Average
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.differences import STEP
from jbea.analysis.sensitivity.lines import Lines, random_signs, scattered
from jbea.analysis.sensitivity.readers import Reader, Values, reader_of
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import LISTED
from jbea.core.draws import Key
from jbea.core.precision import DType
from jbea.core.streams import round_of
from jbea.engine.varying import Grid
from jbea.numerics.bijectors import IntervalBijector
from jbea.results import Document, Function

_LONGEST = 0.5  # step in any coordinate
_WORSE = 0.01  # the share by which a side without a value counts as worse than any
_OUTLYING = 6  # times the median size, at which the difference of one pair of chains is cut off


@runtime_checkable
class Optimizer(Protocol):
    """As in optax."""

    @property
    def init(self) -> Function: ...

    @property
    def update(self) -> Function: ...


class Coordinates:
    """Coordinates u that range over all real numbers, in which a step of 0.1 is felt.

    They are logarithms beside one end of a domain, and logits between two. On the whole line,
    x = centre + unit sinh(u), so that a constant can pass 0 and can also go far.
    """

    def __init__(self, chosen: Chosen, centre: np.ndarray, steps: np.ndarray) -> None:
        self._low, self._high = chosen.bounds
        whole = np.isinf(self._low) & np.isinf(self._high)
        self._centre, self._unit = np.where(whole, centre, 0), np.where(whole, steps / STEP, 1)
        self._bijector = IntervalBijector(self._low, self._high, sinh=True)

    def free(self, x: np.ndarray) -> np.ndarray:
        """A closed end would be infinitely far away, so a constant on one is moved inside."""
        margin = np.where(np.isfinite(self._high - self._low), self._high - self._low, 0.1) / 10
        return np.asarray(self._bijector.unconstrain((x - self._centre) / self._unit, margin))

    def bound(self, u: np.ndarray) -> np.ndarray:
        return np.asarray(self._centre + self._unit * self._bijector.constrain(np.clip(u, -30, 30)))


class Ascent:
    """Its points are the centre, one above it on each line, and one below it on each.

    Attributes:
        history: The `constants`, if they are few, and the first problem's rough `value`, at each
            iteration.
    """

    def __init__(
        self,
        estimands: list[Average],
        chosen: Chosen,
        lines: Lines,
        coordinates: Coordinates,
        sample_size: SampleSize,
        key: Key,
        dtype: DType,
    ) -> None:
        self.estimands, self.chosen, self.lines = estimands, chosen, lines
        self.coordinates, self.sample_size, self.dtype = coordinates, sample_size, dtype
        self.keys = (round_of(key, number) for number in itertools.count())
        self.history: list[Document] = []

    def grid(self, u: np.ndarray, reach: float = STEP) -> tuple[Grid, np.ndarray]:
        """Returns the points around u, and the signs of the entries that move together."""
        (alone, together), count = self.lines, self.lines.number
        points = np.tile(u, (1 + 2 * count, 1))
        for side, first in ((reach, 1), (-reach, 1 + count)):
            points[first + np.arange(alone.size), alone] += side
        grid = self.chosen.grid(self.coordinates.bound(points))
        signs = random_signs(next(self.keys), self.sample_size.chains or 0, together.size)
        if not together.size:
            return grid, signs
        # The shorter of the two sides, so that both stay in the domain.
        x, up, down = (self.coordinates.bound(u + side)[together] for side in (0, reach, -reach))
        factors = np.zeros(len(points))
        factors[[count, 2 * count]] = 1, -1
        moves = signs * np.float32(np.minimum(up - x, x - down))
        return grid._replace(scatter=scattered(self.chosen, together, moves, factors)), signs

    def climb(
        self, x: np.ndarray, nominals: list[Reading], optimizer: Optimizer, iterations: int
    ) -> list[np.ndarray]:
        """Returns the stable points that were visited. A step that ends unstable is taken back.

        Args:
            nominals: Each problem's reading at `x`.
        """
        u = safe = self.coordinates.free(x)
        with attributing_errors("the optimizer"):
            state = optimizer.init(u)
        readers: list[Reader] = [
            reader_of(each, self.grid(u)[0], self.sample_size, nominal, next(self.keys), self.dtype)
            for each, nominal in zip(self.estimands, nominals, strict=True)
        ]
        path, sizes = list[np.ndarray](), np.full(len(readers), 1e-300)
        sense = self.estimands[0].sense
        for _ in range(iterations):
            grid, signs = self.grid(u)
            found = [reader.values(grid) for reader in readers]
            centres = [values[0] for values in found if values[0] is not None]
            if len(centres) < len(found):
                u = (u + safe) / 2
                continue
            shown = self.chosen.named(self.coordinates.bound(u)) if u.size <= LISTED else {}
            self.history.append({"constants": shown, "value": float(centres[0].mean())})
            largest = [max(abs(v.mean()) for v in values if v is not None) for values in found]
            sizes = np.maximum(sizes * (sense > 0), largest) + 1e-300  # a cost falls from its worst
            slopes = [
                self._slope(values, signs, size) for values, size in zip(found, sizes, strict=True)
            ]
            safe, path = u, [*path, u]
            with attributing_errors("the optimizer"):
                update, state = optimizer.update(-np.mean(slopes, 0), state, u)
            u = u + np.clip(np.nan_to_num(np.asarray(update, float)), -_LONGEST, _LONGEST)
        return path or [safe]

    def _slope(self, values: Values, signs: np.ndarray, size: float) -> np.ndarray:
        """Returns the slope toward what is better, as a share of `size`."""
        (alone, together), count, sense = self.lines, self.lines.number, self.estimands[0].sense
        means = sense * np.array([np.nan if each is None else each.mean() for each in values])
        means = np.nan_to_num(means, nan=np.nanmin(means) - _WORSE * size)
        slope = np.zeros(alone.size + together.size)
        slope[alone] = (means[1 : 1 + count] - means[1 + count :])[: alone.size]
        if together.size and (up := values[count]) is not None and (down := values[-1]) is not None:
            changes = np.nan_to_num(sense * (up - down), posinf=0, neginf=0)
            most = _OUTLYING * np.median(np.abs(changes)) or np.inf
            slope[together] = changes.clip(-most, most) @ signs / len(signs)
        return slope / (2 * STEP * size)
