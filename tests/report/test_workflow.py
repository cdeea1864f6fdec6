"""Every result as a table, and in a figure of the user's."""

import csv
from pathlib import Path

import numpy as np
import pandas
import pytest
from matplotlib.figure import Figure

import jbea
from jbea import InputError, es

FILES = sorted((Path(__file__).parents[1] / "saved").glob("*/*.json"))
SAVED = [path for path in FILES if path.stem not in ("interface", "steps")]  # which are no results


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_result_makes_a_data_frame_a_csv_file_and_a_panel(path, tmp_path):
    saved = jbea.load(path)
    frame = pandas.DataFrame(saved.columns())
    saved.to_csv(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == list(frame) and len(rows) == len(frame) > 0

    figure = Figure(figsize=(3, 2))
    other, own = figure.subplots(1, 2)
    assert saved.plot(ax=own) is figure
    assert (own.has_data() or own.texts) and not other.has_data()
    assert figure.get_size_inches().tolist() == [3, 2] and not figure.get_suptitle()


def test_the_table_holds_the_estimate_and_the_axes_get_the_panels():
    found = jbea.convergence_rate(es.xnes(3), key=0)
    row = pandas.DataFrame(found.columns()).set_index("quantity").loc["rate"]
    rate = found.rate
    assert list(row) == [rate.value, rate.stderr, *rate.interval, "ok"]

    axes = Figure().subplots(1, 3)
    found.plot(ax=axes[0])
    found.plot(ax=axes[1:])
    titles = ["the whole run", "the first generations", "the whole run"]
    assert [each.get_title() for each in axes] == titles
    with pytest.raises(InputError, match="matplotlib's axes"):
        found.plot(ax=np.ones(2))
