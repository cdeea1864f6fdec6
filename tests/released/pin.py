"""Stores what the installed jbea does: `python -m released.pin FOLDER`, from `tests`.

Run it at a release, into a new folder under `tests/saved`.
"""

import contextlib
import itertools
import json
import signal
import sys
from pathlib import Path
from unittest import mock

from jbea.engine.backend import CPU
from jbea.engine.checkpoint import journal
from jbea.engine.window import Tally

from .calls import RESUMABLE
from .interface import interface


@contextlib.contextmanager
def counting_steps():
    """Yields a function that tells how many steps have been simulated, over all blocks."""
    with mock.patch.object(Tally, "add", autospec=True, side_effect=Tally.add) as add:
        yield lambda: sum(call.args[3] for call in add.call_args_list)


def cut(call, chance, folder):
    """Presses Ctrl-C at that chance to save, and returns the steps taken until then."""
    pause, chances = journal.pause, itertools.count(1)

    def pressing(*arguments):
        if next(chances) == chance:
            signal.raise_signal(signal.SIGINT)
        return pause(*arguments)

    with (
        mock.patch.multiple(journal, pause=pressing, LEAST_PAUSE=1e9),
        mock.patch.object(CPU, "leg_work", 1),
        counting_steps() as steps,
    ):
        assert call(checkpoint=folder).status == "incomplete"
    return steps()


def write(path, entries):
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    write(folder / "interface.json", interface())
    taken = {n: cut(call, at, folder / "checkpoints" / n) for n, (at, call) in RESUMABLE.items()}
    write(folder / "checkpoints/steps.json", taken)
    for receipt in folder.rglob("commit_success.txt"):  # Orbax notes an absolute path in it
        receipt.write_text("Checkpoint commit was successful")
