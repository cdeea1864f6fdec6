import json
from typing import NamedTuple

import pytest

from jbea.cli.main import execute


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    def refused(self, message):
        assert (self.code, self.out, self.err.count("\n")) == (2, "", 1)
        assert message in self.err


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `jbea` in an empty folder. The first argument is split at spaces."""
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: Outcome(execute([*line.split(), *more]), *capsys.readouterr())
