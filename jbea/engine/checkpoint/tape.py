"""The values of a function that the host calls, kept so that a resumed call does not pay again.

No trace shows such a function. So the tape serves only if its Python code is unchanged, and if some
of the stored points, evaluated anew as the replay reaches them, all repeat their values.
"""

import time
import zlib
from collections.abc import Callable

import numpy as np

from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.python_code import code_digests
from jbea.engine.checkpoint.recognition import OtherComputationError
from jbea.engine.checkpoint.store import Part
from jbea.engine.deadline import Interrupted

_SAME = 1e-9  # relatively: another machine's rounding stays below it, unless terms cancel
_CANCELLED = 1e-12  # of the largest value: what rounding may leave where they do
_TESTED_SHARE, _FEWEST, _MOST = 1 / 32, 3, 16  # of the stored values, in each of two series


class Tape:
    """Holds the values in the order of their calls, each with the hash of its argument."""

    def __init__(self, kept: journal.Journal, function: object) -> None:
        stored = kept.notes[journal.TAPE].arrays if journal.TAPE in kept.notes else {}
        self._hashes, self._values = (list(stored.get(n, ())) for n in ("hashes", "values"))
        self._journal, self._cursor, self.grown = kept, 0, False
        self._tested = _calls_to_test(np.array(self._values, float))
        self._function, self._code = function, code_digests(function)
        self._stored_code = stored.get("code", np.zeros(0, np.int64))
        kept.tape = self

    def part(self) -> Part:
        return self._first(len(self._values))

    def _first(self, calls: int) -> Part:
        hashes, values = self._hashes[:calls], self._values[:calls]
        arrays = {"hashes": np.array(hashes, np.uint32), "values": np.array(values, float)}
        return Part(journal.TAPE, arrays | {"code": self._stored_code})

    def value(self, x: np.ndarray, compute: Callable[[], float]) -> float:
        call, digest = self._cursor, zlib.crc32(x.tobytes())
        if call == len(self._values):
            self._record(digest, compute)
        elif self._hashes[call] != digest:
            cause = f"after {call:,} evaluations it holds other points, as on another machine"
            raise journal.InapplicableError(cause, [self._first(call)] if call else [])
        elif call in self._tested:
            self._test(call, compute)
        if not call:
            self._compare_code()
        self._cursor += 1
        return float(self._values[call])

    def _compare_code(self) -> None:
        """After a first evaluation: what that has changed, such as a count, is no constant."""
        if not self._code.issuperset(self._stored_code.tolist()):
            raise journal.InapplicableError(
                "the function's Python code, or a value that it reads, has changed"
            )
        constant = self._code & code_digests(self._function)
        self._stored_code = np.array(sorted(constant), np.int64)

    def _record(self, digest: int, compute: Callable[[], float]) -> None:
        if self.grown and time.monotonic() >= self._journal.due:
            self._journal.save()
        if self._journal.stopping:  # the last save follows
            raise Interrupted(self._cursor, None)
        self._values.append(compute())
        self._hashes.append(digest)
        self.grown = True

    def _test(self, call: int, compute: Callable[[], float]) -> None:
        then, now = self._values[call], compute()
        if np.isclose(now, then, _SAME, 0, equal_nan=True):
            return
        place = f"evaluation {call + 1:,}" if call else "the start"
        seen = f"the value at {place} was {then:.9g} and is {now:.9g}"
        if not np.array_equal(compute(), now, equal_nan=True):
            raise journal.InapplicableError(
                "the function gives another value at each call, so an edit could not be seen"
            )
        sizes = np.abs(self._values)
        if abs(now - then) <= _CANCELLED * sizes[np.isfinite(sizes)].max(initial=0):
            raise journal.InapplicableError(f"{seen}, by rounding or by an edit")
        raise OtherComputationError(seen)


def _calls_to_test(values: np.ndarray) -> set[int]:
    """The best, the worst, and two series: one even, one dense early, where a search roams."""
    if not (calls := len(values)):
        return set()
    size = int(np.clip(calls * _TESTED_SHARE, _FEWEST, _MOST))
    series = np.concatenate([np.linspace(1, calls, size), np.geomspace(1, calls, size)])
    ranked = np.where(np.isnan(values), np.inf, values)
    return {*(series.round().astype(int) - 1).tolist(), int(ranked.argmin()), int(ranked.argmax())}
