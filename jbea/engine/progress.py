"""A progress bar on standard error."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


@dataclass
class _Display:
    bar: "Progress | None"  # None if the outermost call shows nothing
    span: int | None = None  # inside `spanning`, the steps of the whole stage
    later: int = 0  # the steps that are expected after the present stage
    begun: bool = False  # whether the bar already shows that stage


_DISPLAY: ContextVar[_Display | None] = ContextVar("display", default=None)


@contextlib.contextmanager
def _using(display: _Display | None) -> Iterator[None]:
    token = _DISPLAY.set(display)
    try:
        yield
    finally:
        _DISPLAY.reset(token)


def _new_bar() -> "Progress":
    from rich import console, progress  # which takes too long to import for a silent run

    stderr = console.Console(stderr=True)
    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        "gone,",
        progress.TimeRemainingColumn(),
        "{task.fields[left]}",
    )
    return progress.Progress(
        *columns, console=stderr, transient=stderr.is_terminal, redirect_stdout=False
    )


@contextlib.contextmanager
def showing(progress: object) -> Iterator[None]:
    """Shows a bar for the work inside if `progress` is true, or is None on a terminal."""
    if _DISPLAY.get() is not None:  # an outer call has decided
        yield
    elif sys.stderr and (sys.stderr.isatty() if progress is None else progress):
        with _new_bar() as bar, _using(_Display(bar)):
            bar.add_task("compiling", total=None, left="or more left")
            yield
    else:
        with _using(_Display(None)):
            yield


@contextlib.contextmanager
def spanning(steps: int) -> Iterator[None]:
    """Joins the stages inside into one of so many steps, with one estimate of the time left."""
    display = _DISPLAY.get()
    if display is not None and display.span is None:
        display = replace(display, span=steps)
    with _using(display):
        yield


@contextlib.contextmanager
def followed_by(steps: int) -> Iterator[None]:
    """Counts so many further steps, which are expected after the stage inside, in the time left."""
    display = _DISPLAY.get()
    with _using(display and replace(display, later=max(steps, 0))):
        yield


class Whole:
    """The bar of a question that knows all its work in advance. Any thread may report to it."""

    def __init__(self, bar: "Progress | None", total: int) -> None:
        self._bar, self._total = bar, total

    def advance(self, done: int) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0], done)

    def drop(self, spared: int) -> None:
        """Takes away work that needs no doing, and so says nothing of the speed."""
        self._total -= spared
        if self._bar:
            self._bar.update(self._bar.task_ids[0], total=self._total)


def whole(label: str, total: int) -> Whole:
    display = _DISPLAY.get()
    if bar := display and display.bar:
        bar.speed_estimate_period = math.inf  # the parts of such work differ much in their speed
        bar.update(bar.task_ids[0], description=label, total=total, left="left")
    return Whole(bar or None, total)


def stage(label: str, steps: int, blocks: int) -> Callable[[int], None]:
    """Begins a stage, and returns the function to which a block reports steps, from any thread."""
    display = _DISPLAY.get()
    if display is None or (bar := display.bar) is None:
        return lambda done: None
    (task,) = bar.task_ids
    if not display.begun:
        began = bar.tasks[0].start_time  # of the question, which a new stage would forget
        bar.reset(task, description=label, total=(display.span or steps) + display.later)
        bar.tasks[0].start_time, display.begun = began, display.span is not None

    def report(done: int) -> None:
        bar.advance(task, done / blocks)
        bar.tasks[0].finished_time = None  # the question goes on, so its clock must too

    return report
