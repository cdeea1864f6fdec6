"""The progress bar: who decides to show it, and what makes one stage."""

import pytest
from rich.progress import Progress

from jbea.engine import progress
from jbea.engine.progress import showing, spanning, stage


@pytest.fixture
def bar(monkeypatch):
    monkeypatch.setattr(progress, "_new_bar", lambda: silent)
    silent = Progress(disable=True)
    return silent


def shown(bar):
    return [(task.description, task.completed, task.total) for task in bar.tasks]


def test_each_stage_starts_again_and_its_blocks_share_the_steps(bar):
    with showing(True):
        stage("burn-in", 100, 1)(100)
        stage("measuring", 40, 4)(40)
    assert shown(bar) == [("measuring", 10, 40)]


def test_the_clock_of_the_question_runs_on_after_a_stage_is_whole(bar):
    with showing(True):
        stage("burn-in", 100, 1)(100)
    assert shown(bar) == [("burn-in", 100, 100)] and not bar.tasks[0].finished


def test_the_stages_in_a_span_are_one_and_the_outermost_span_counts(bar):
    with showing(True):
        with spanning(300):
            stage("first", 100, 1)(100)
            with spanning(50):
                stage("second", 50, 1)(50)
        assert shown(bar) == [("first", 150, 300)]
        stage("after", 7, 1)
    assert shown(bar) == [("after", 0, 7)]


@pytest.mark.parametrize("outer", [False, None])
def test_the_outermost_call_decides_and_by_default_only_a_terminal_gets_a_bar(bar, capsys, outer):
    with showing(outer), showing(True), spanning(10):
        stage("silent", 10, 1)(10)
    assert shown(bar) == []
