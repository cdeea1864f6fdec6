"""A progress bar on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import rich.progress

_BAR: ContextVar["rich.progress.Progress | Literal[False] | None"] = ContextVar("bar", default=None)
_SPAN: ContextVar[list[int] | None] = ContextVar("span", default=None)  # steps, stretches begun


@contextlib.contextmanager
def showing(progress: object) -> Iterator[None]:
    """Shows the work done inside. With None, only if standard error is a terminal."""
    if _BAR.get() is not None:  # an outer call has decided
        yield
        return
    with contextlib.ExitStack() as stack:
        bar: rich.progress.Progress | Literal[False] = False
        if sys.stderr and (sys.stderr.isatty() if progress is None else progress):
            from rich.console import Console
            from rich.progress import (
                BarColumn,
                Progress,
                TaskProgressColumn,
                TimeElapsedColumn,
                TimeRemainingColumn,
            )

            console = Console(stderr=True)
            spent, left = TimeElapsedColumn(), TimeRemainingColumn()
            columns = (
                "{task.description}",
                BarColumn(),
                TaskProgressColumn(),
                spent,
                "gone,",
                left,
                "left of this stage",
            )
            bar = Progress(
                *columns, console=console, transient=console.is_terminal, redirect_stdout=False
            )
            stack.enter_context(bar).add_task("compiling", total=None)
        stack.callback(_BAR.reset, _BAR.set(bar))
        yield


@contextlib.contextmanager
def spanning(steps: int) -> Iterator[None]:
    """The stretches inside make one stage of so many steps, with one estimate of the time left."""
    token = _SPAN.set(_SPAN.get() or [steps, 0])
    try:
        yield
    finally:
        _SPAN.reset(token)


def stage(label: str, steps: int, blocks: int) -> Callable[[int], None]:
    """Begins a stretch. The function returned counts the steps of a block, from any thread."""
    bar, span = _BAR.get(), _SPAN.get() or [steps, 0]
    if not bar:
        return lambda done: None
    (task,) = bar.task_ids
    if not span[1]:
        bar.reset(task, description=label, total=span[0])
    span[1] += 1
    return lambda done: bar.advance(task, done / blocks)
