"""How a computation resumes: it starts again, and finished steps are replayed from a journal.

All decisions on the host follow from the windows and states that ensembles return. So these, with
the states of the living ensembles and the window in the making, restore any analysis bit for bit.

What only checks a run is kept in notes, beside the sequence of entries. So a check can be added
without spoiling the checkpoints that lack it.
"""

import contextlib
import signal
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Protocol

import numpy as np

from jbea.engine import deadline
from jbea.engine.checkpoint.store import Part, Save, Store, StoredResult
from jbea.results import Arrays

LEAST_PAUSE = 1.0  # seconds between saves
PAUSE_FACTOR = 20  # or this many times what the last save took

_NOTE = "note: "  # begins the label of one
TAPE = f"{_NOTE}a tape"
_JOURNAL: ContextVar["Journal | None"] = ContextVar("journal", default=None)


class InapplicableError(Exception):
    """The journal holds other runs than are now made, or runs that cannot be shown to be those.

    Attributes:
        valid: What it holds from before the two part.
    """

    def __init__(self, cause: str, valid: Sequence[Part] = ()) -> None:
        super().__init__(cause)
        self.valid = list(valid)


class Restorable(Protocol):
    @property
    def behind(self) -> bool: ...

    def snapshot(self) -> Arrays: ...

    def restore(self, snapshot: Arrays) -> None: ...

    def record_step(self) -> None: ...


class Recording(Protocol):
    grown: bool

    def part(self) -> Part: ...


def is_note(part: Part) -> bool:
    return part.label.startswith(_NOTE)


def is_work(part: Part) -> bool:
    return not is_note(part) or part.label == TAPE


class Journal:
    def __init__(self, store: Store, saved: Save) -> None:
        self.store, self.stopping = store, False
        self.settings, self.pending = saved.settings, saved.open
        self.entries = [part for part in saved.finished if not is_note(part)]
        self.notes = {part.label: part for part in saved.finished if is_note(part)}
        self.cursor, self.known = 0, len(self.entries)
        self.asked, self.consulted = Counter[str](), list[Part]()
        self.living = weakref.WeakValueDictionary[str, Restorable]()
        self.tape: Recording | None = None
        self.suspensions = 0
        self.added = False  # whether `add` has kept anything
        self.repeated = 0  # steps that were taken again, since their states were not stored
        self.due = time.monotonic() + LEAST_PAUSE

    def save(self, *open_: Part, result: StoredResult | None = None) -> None:
        began = time.monotonic()
        if self.tape:
            self.notes[TAPE] = self.tape.part()
        finished = [*self.entries, *self.notes.values()]
        self.store.save(Save(self.settings, finished, list(open_), result))
        now = time.monotonic()
        self.due = now + max(LEAST_PAUSE, PAUSE_FACTOR * (now - began))

    def lookup(self, label: str) -> Arrays | None:
        """Returns what `add` has kept under this label, in this call or an earlier one."""
        part = self.notes.get(_NOTE + label)
        return part and part.arrays

    def add(self, label: str, arrays: Arrays) -> None:
        """Keeps a note that has no place in the sequence. Living ensembles do their own saving."""
        self.notes[_NOTE + label], self.added = Part(_NOTE + label, arrays), True
        if time.monotonic() >= self.due and not self.living:
            self.save(*self.pending)

    def parted(self, cause: str) -> InapplicableError:
        """The error for a computation that has followed the journal up to here, and no further."""
        return InapplicableError(cause, [*self.entries[: self.cursor], *self.consulted])

    def close(self, result: StoredResult | None) -> None:
        """The last save, if there is anything new."""
        grown = self.cursor > self.known or self.added or (self.tape and self.tape.grown)
        if grown and not self.pending:
            self.save(result=result)
        elif self.added:
            self.save(*self.pending)


@contextlib.contextmanager
def keeping(store: Store, saved: Save) -> Iterator[Journal]:
    """Journals the work inside. A first Ctrl-C takes effect at the next pause, a second at once."""
    journal = Journal(store, saved)

    def interrupt(number: int, frame: object) -> None:
        if journal.stopping:
            raise KeyboardInterrupt
        journal.stopping = True

    with contextlib.ExitStack() as stack:
        stack.callback(_JOURNAL.reset, _JOURNAL.set(journal))
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield journal


@contextlib.contextmanager
def _suspended() -> Iterator[None]:
    """The work inside is not journaled. Ctrl-C takes effect at the next pause after it."""
    journal = _JOURNAL.get()
    if journal:
        journal.suspensions += 1
    try:
        yield
    finally:
        if journal:
            journal.suspensions -= 1


def leave() -> None:
    """Saves, and journals nothing more: what follows depends on the clock, and is not to replay."""
    if journal := current():
        if not journal.pending:
            living = [Part(n, e.snapshot()) for n, e in journal.living.items() if not e.behind]
            journal.pending = [Part("left", {}), *living]
            journal.save(*journal.pending)
        journal.suspensions += 1


def repeating(steps: int) -> contextlib.AbstractContextManager[None]:
    """For steps that the journal holds, which are taken again for the sake of their states."""
    if journal := _JOURNAL.get():
        journal.repeated += steps
    return _suspended()


def current() -> Journal | None:
    journal = _JOURNAL.get()
    return None if journal is None or journal.suspensions else journal


def active() -> bool:
    return current() is not None


def upcoming() -> str:
    """The label of the entry that is replayed next, if there is one."""
    journal = current()
    ahead = journal.entries[journal.cursor :] if journal else []
    return ahead[0].label if ahead else ""


def enrol(ensemble: Restorable) -> bool:
    """Whether a journal is kept. If so, the ensemble is saved for as long as it lives."""
    if journal := current():
        journal.living[f"ensemble {journal.cursor}"] = ensemble
    return journal is not None


def remembered(label: str, compute: Callable[[], Arrays], *, nested: bool = False) -> Arrays:
    """What `compute` gave before, or gives now. A `nested` entry replaces those made inside it."""
    if (journal := current()) is None:
        return compute()
    entries, place = journal.entries, journal.cursor
    if place == len(entries) or entries[place].label != label:
        if place < len(entries) and not nested:
            cause = f"it holds {entries[place].label}, where this version needs {label}"
            raise journal.parted(cause)
        entries[place:], journal.known = [Part(label, compute())], 0
    journal.cursor = place + 1
    return {name: array.copy() for name, array in entries[place].arrays.items()}


def noted(label: str, compute: Callable[[], Arrays]) -> Arrays:
    """As `remembered`, for a note. No save falls between two notes."""
    return {name: array.copy() for name, array in _note(label, compute).items()}


def live_note(label: str) -> Arrays:
    """A note that its owner fills and changes. Each save takes it as it then is."""
    return _note(label, dict)


def _note(label: str, compute: Callable[[], Arrays]) -> Arrays:
    if (journal := current()) is None:
        return compute()
    label = f"{_NOTE}{label}, after entry {journal.cursor}"
    journal.asked[label] += 1
    label += f", number {journal.asked[label]}"
    if label not in journal.notes:
        with _suspended():
            journal.notes[label] = Part(label, compute())
    journal.consulted.append(journal.notes[label])
    return journal.notes[label].arrays


def resume() -> tuple[int, Arrays, Arrays] | None:
    """Once the replay has ended: restores the ensembles, and returns what `pause` was given."""
    journal = current()
    if journal is None or not journal.pending:
        return None
    parts, journal.pending = dict(journal.pending), []
    for name, ensemble in journal.living.items():
        if name in parts:
            ensemble.restore(parts[name])
    if "tally" not in parts:  # it was left between two stretches
        return None
    return int(parts["progress"]["steps"]), parts["tally"], parts["before"]


def pause(steps: int, tally: Arrays, before: Arrays) -> bool:
    """Saves if it is time to, and returns whether to stop."""
    journal, late = current(), deadline.expires()
    if journal is None:
        return late
    if not ((stopping := journal.stopping or late) or time.monotonic() >= journal.due):
        return False
    living = {name: each for name, each in journal.living.items() if not each.behind}
    for ensemble in living.values():
        ensemble.record_step()
    open_ = [Part("progress", {"steps": np.array(steps, np.int64)}), Part("tally", tally)]
    open_ += [Part("before", before), *(Part(n, e.snapshot()) for n, e in living.items())]
    journal.save(*open_)
    if stopping:  # so that no final save replaces this one
        journal.pending = open_
    return stopping
