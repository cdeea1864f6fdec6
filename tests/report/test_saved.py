"""What a released version has saved must open for ever. Add to `tests/saved`; never change it."""

import html.parser
import json
import shutil
from pathlib import Path

import pytest
from released.pin import counting_steps
from support import refused

import jbea
from jbea import bea
from jbea.core.former_normals import FORMER_NORMALS
from jbea.report.comparison import Reproduction
from jbea.report.page import page
from jbea.report.questions.fields import Untyped

SAVED = Path(__file__).parents[1] / "saved"
FILES = sorted(SAVED.glob("format-*/*.json"))


class Tags(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_one_result_of_each_kind_is_kept():
    for name in jbea.__all__:
        getattr(jbea, name)
    kinds = {kind.question for kind in (*jbea.Result.__subclasses__(), Reproduction)}
    assert kinds - {Untyped.question} | {"decay"} == {jbea.load(path).question for path in FILES}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_saved_result_opens_whole_as_text_figure_and_page(path):
    saved = jbea.load(path)
    assert json.loads(saved.to_json()) == json.loads(path.read_text())
    assert repr(saved).splitlines()[0] in Tags(saved._repr_html_()).text
    figure, parsed = saved.plot(), Tags(page(saved.to_dict()))
    assert all(axes.get_xlabel() or axes.get_yticklabels() for axes in figure.axes)
    assert ("img" in parsed.tags) == bool(figure.axes) and saved.to_json() in parsed.text


def test_estimates_come_back_as_estimates():
    low, high = jbea.load(SAVED / "format-1/expectation.json").mean.interval
    assert 0.48 < low < high < 0.52


def test_a_saved_checkpoint_resumes(tmp_path):
    shutil.copytree(SAVED / "format-1/checkpoint", tmp_path / "saves")
    walk, options = bea.random_walk(bea.normal_target, 2.0), {"chains": 100, "steps": 1000}
    with counting_steps() as steps:
        resumed = jbea.run(walk, 0.0, key=0, **options, checkpoint=tmp_path / "saves")
    assert 0 < steps() < 1000
    with FORMER_NORMALS(True):
        fresh = jbea.run(walk, 0.0, key=0, **options)
    assert resumed.mean["accepted"].value == pytest.approx(fresh.mean["accepted"].value, abs=1e-3)


def test_users_text_stays_text():
    nasty = '<script>alert("&")</script> $\\frac{$ \x1b[31m[bold]'
    document = json.loads((SAVED / "format-1/fit.json").read_text())
    document["settings"]["model"]["name"] = document["curve"]["predictor"] = nasty
    document["message"] = document["names"][0] = nasty
    parsed = Tags(page(document))
    assert "script" not in parsed.tags and nasty in parsed.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_that_a_shell_has_encoded_opens(tmp_path, encoding):
    text = (SAVED / "format-1/rate.json").read_text()
    (tmp_path / "r.json").write_text(text, encoding)
    assert jbea.load(tmp_path / "r.json").to_dict() == json.loads(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Convergence rate", "save a result with --json"),
        ("[]", "no format number"),
        ('{"format": 2}', "upgrade jbea"),
        ('{"format": 1, "question": "rate"}', "damaged"),
        ('{"format": 1, "question": "decay"}', "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with refused(message):
        jbea.load(tmp_path / "r.json")


def test_a_label_in_any_script_gets_a_font_or_one_line(tmp_path, caplog):
    document = json.loads((SAVED / "format-1/fit.json").read_text())
    document["curve"]["predictor"] = "濃度 \N{MATHEMATICAL SCRIPT CAPITAL A}"
    (path := tmp_path / "r.json").write_text(json.dumps(document))
    figure = jbea.load(path).plot(tmp_path / "fit.png")  # a warning would be an error
    label = next(axes.xaxis.label for axes in figure.axes if "濃度" in axes.get_xlabel())
    assert len(label.get_fontfamily()) > 1  # matplotlib's STIX has the last character
    assert len(caplog.records) <= 1 and "\N{MATHEMATICAL SCRIPT CAPITAL A}" not in caplog.text
