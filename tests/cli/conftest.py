import dataclasses
import inspect
import json
from pathlib import Path
from typing import NamedTuple

import pytest

import jbea
from jbea.cli.main import execute
from jbea.report.migrations import typed

SAVED = Path(__file__).parents[1] / "saved/format-1"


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


@pytest.fixture
def stub(monkeypatch):
    """Makes a question of `jbea` answer with a saved result, so that no analysis runs.

    Gives a dict, which each call fills with its arguments by their names.
    """

    def replace(question, saved):
        signature, arguments = inspect.signature(getattr(jbea, question)), {}

        def answer(*args, **options):
            bound = signature.bind(*args, **options).arguments
            arguments.clear()
            arguments.update(bound.pop("options", {}) | bound)
            result = typed(json.loads((SAVED / f"{saved}.json").read_text()))
            source = arguments["model"].source.settings if "model" in arguments else {}
            return dataclasses.replace(result, settings=result.settings | source)

        answer.__signature__ = signature
        monkeypatch.setattr(jbea, question, answer)
        return arguments

    return replace
