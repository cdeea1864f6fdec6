import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest


class Job(subprocess.Popen):
    def __init__(self, output, task, *arguments, devices=1):
        self.output, self.log = output, output.with_suffix(".log")
        settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        settings["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # a killed job could cut an entry short
        command = [sys.executable, Path(__file__).with_name("job.py"), task, output, *arguments]
        with self.log.open("w") as log:
            super().__init__(map(str, command), env=os.environ | settings, stderr=log)

    def result(self):
        assert self.wait(300) == 0, self.log.read_text()
        return pickle.loads(self.output.read_bytes())


@pytest.fixture
def job(tmp_path):
    """Starts a task of `job.py` in another process."""
    started, numbers = [], itertools.count()

    def start(*arguments, **options):
        started.append(Job(tmp_path / f"job-{next(numbers)}", *arguments, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def replaying(monkeypatch):
    """Makes any step that is not in the checkpoint an error."""
    pause = "jbea.engine.checkpoint.journal.pause"  # by name, since JAX must not load yet
    return lambda: monkeypatch.setattr(pause, lambda *_: pytest.fail("not replayed"))
