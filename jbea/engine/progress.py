"""A progress bar on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import rich.progress

_BAR: ContextVar["rich.progress.Progress | Literal[False] | None"] = ContextVar("bar", default=None)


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
            from rich.progress import Progress

            console = Console(stderr=True)
            bar = Progress(console=console, transient=console.is_terminal, redirect_stdout=False)
            stack.enter_context(bar).add_task("compiling", total=None)
        stack.callback(_BAR.reset, _BAR.set(bar))
        yield


def stage(label: str, total: int) -> Callable[[int], None]:
    """Starts the bar anew. The function returned counts work, from any thread."""
    bar = _BAR.get()
    if not bar:
        return lambda done: None
    (task,) = bar.task_ids
    bar.reset(task, description=label, total=total)
    return lambda done: bar.advance(task, done)
