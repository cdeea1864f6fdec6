"""Each row of a file is used, or counted with its reason, or the cause of a refusal."""

import re

import numpy as np
import pandas as pd
import pytest
from support import refused
from tables.clean import COUNTRIES, LABELLED, PLAIN, SUMMARY, X, Y, numbers

import jbea
from jbea.models.tables.table import read_table


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        (LABELLED + "\nTotal (n=6),27,5401\n", {SUMMARY: [9]}),
        (LABELLED + "\nYhteensä,27,5401\n", {SUMMARY: [9]}),
        (LABELLED + "\n,27,5401\n", {SUMMARY: [9]}),
        (LABELLED + "\nAvg,4.5,900.2\nSD,1.87,373.9\nCV%,42,42\n", {SUMMARY: [9, 10, 11]}),
        (PLAIN + "Summe,5401\n", {SUMMARY: [8]}),
        (PLAIN + "\nTemperature,37\n1) after rinsing\n", {"below the table": [9, 10]}),
        (PLAIN + "\nControls\nu,v\n1,2\n3,4\n", {"another table": [9, 10, 11, 12]}),
        ("u,v\n1,2\n\n" + PLAIN, {"above the header": [1, 2]}),
        (
            PLAIN.replace("5,996", "# 4.5,9\nx,y\n5,996"),
            {"a comment": [5], "the header, repeated": [6]},
        ),
        (PLAIN.replace("x,y\n", "x,y\n(1),(2)\n"), {"units": [2]}),
        (LABELLED.replace("E,", "# 6,").replace("F,", "# 7,"), {}),
        (PLAIN.replace("\n", "\n\n"), {}),
    ],
)
def test_what_lies_outside_the_body_is_counted(read, text, left_out):
    table = read(text)
    assert numbers(table) == [X, Y] and table.left_out == left_out
    assert table.settings.get("left_out", {}) == {n: len(x) for n, x in left_out.items()}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN + "27,5401\n", "line 8 seems to hold a total"),
        (LABELLED + "Yhteensä,27,5401\n", "line 8 seems to hold a total"),
        (LABELLED + "Max,7,1398\nMin,2,402\n", "line 8 seems to hold a total"),
        (LABELLED + "\nid,2019,2020\nA,55,66\n", "line 9 begins as the header does"),
        (PLAIN + "4.5,900.2\n", "line 8 seems to hold a total"),
        (LABELLED + "Total,99,9999\n", "line 8 is labelled 'Total'"),
        (LABELLED + "\nSlope,200,3\n", "line 9 is set apart"),
        (LABELLED + "Zwischensumme,27,5401\nG,8,1600\nH,9,1803\n", "line 8 seems to hold a total"),
        (PLAIN + "\nFluorescence\n" + PLAIN, "line 9 begins a second table"),
        (PLAIN + PLAIN, "line 8 begins a second table"),
        (PLAIN + "\nu,v\n1,2\n\ny,x\n3,4\n", "line 12 begins a second table"),
        (LABELLED + "Fluorescence\nA,2,40\nB,3,60\n", "line 8 seems to begin a second table"),
    ],
)
def test_a_doubt_is_refused_and_rows_settle_it(read, text, cause):
    with refused(f"{cause}.*--rows 2:"):
        read(text)
    for rows in ("2:7", (1, 7), ":7", "2:4,5:7"):
        assert numbers(read(text, rows=rows)) == [X, Y]


SERIES = [
    [0, 25, 50, 75, 100, 150, 200],
    [0, 10, 20, 30, 40, 50],
    [1000, 500, 250, 125, 62.5, 31.25, 15.6, 0],
    [2000, 1500, 1000, 750, 500, 250, 125, 25, 0],
    [0, 1, 2, 4, 8, 16, 32, 64],
    [0, 5, 10, 15, 20, 50],
]


@pytest.mark.parametrize("series", SERIES)
def test_the_standards_of_a_calibration_are_no_statistics_of_each_other(read, series):
    """Though 150 is the sum of 25, 50 and 75, and the responses are in proportion."""
    random = np.random.default_rng(0)
    for _ in range(10):
        y = np.round(np.array(series) / max(series) * random.normal(1, 0.01, len(series)), 3)
        rows = (f"{f'Std{n}' if x else 'Blank'},{x},{y[n]}\n" for n, x in enumerate(series))
        assert numbers(read("s,x,y\n" + "".join(rows))) == [series, y.tolist()]


def test_a_control_at_the_centre_is_never_left_out(read):
    standards = "s,x,y\n" + "".join(f"S{n},{10 * n},0.{n}01\n" for n in range(1, 6))
    with refused("line 7 seems to hold a total or an average"):
        read(standards + "QC,30,0.301\n")
    table = read(standards + "QC,30,0.307\n")
    assert len(table.lines) == 6 and "Used line 7 (QC)" in table.remarks


@pytest.mark.parametrize(
    "footer",
    [
        "Yhteensä,21,7.4",
        "TOTAL 1),9,9",
        "Weighted average,3.9,7.7",
        "%CV,53.5,53.2",
        "Source: X,2021,12",
    ],
)
def test_a_footer_that_is_no_plain_statistic_is_refused(read, footer):
    with refused("line 8 (is labelled|seems to hold a total).*--rows 2:7"):
        read(COUNTRIES + footer)


def test_the_description_of_a_data_frame_under_it_and_a_period_under_years(read):
    frame = pd.DataFrame({"x": X, "y": Y})
    assert numbers(read(pd.concat([frame, frame.describe()]).to_csv())) == [X, Y]
    with refused("line 8 is set apart from the rows above, or labelled unlike"):
        read(frame.set_axis(range(2001, 2007)).to_csv() + "2001-2006,4.6,910\n")


def test_the_remedy_for_subtotals_leaves_out_each_and_keeps_each_group(read):
    groups = "g,x,y\nA1,1,2.1\nA2,2,3.9\nA3,4,8.2\nSum,7,14.2\n"
    groups += "B1,5,9.8\nB2,6,12\nB3,8,16.3\nSum,19,38.1\n"
    with refused("line 5 seems to hold a total.*--rows 2:4,6:8,"):
        read(groups)


@pytest.mark.parametrize(
    "header", ["c,x,y\nComments,300,300", "c,x,y\n,000,(1000)", "c,x,y\n5s,14n,14n"]
)
def test_units_that_look_like_numbers(read, header):
    assert numbers(read(LABELLED.replace("id,x,y", header))) == [X, Y]


@pytest.mark.parametrize("header", ["x (s)  y (V)", "% x y", "#L x y", "# Columns: x y"])
def test_a_header_between_spaces(read, header):
    assert numbers(read(PLAIN.replace(",", " ").replace("x y", header))) == [X, Y]


@pytest.mark.parametrize("statistic", [np.sum, np.mean])
@pytest.mark.parametrize("label", ["Total", "Razem", ""])
@pytest.mark.parametrize("blank", ["", "\n"])
def test_a_summary_after_each_group_is_refused_with_the_rows_of_the_groups(
    read, statistic, label, blank
):
    groups = np.round(np.random.default_rng(0).uniform(10, 90, (3, 4, 2)), 1)
    text = "region,kind,x,y\n"
    for region, group in zip("NSW", groups, strict=True):
        text += "".join(f"{region},{k},{x},{y}\n" for k, (x, y) in zip("abcd", group, strict=True))
        text += "{},{},{:.3f},{:.3f}\n".format(region, label, *statistic(group, axis=0)) + blank
    with pytest.raises(jbea.InputError, match="line 6 seems to hold a total") as refusal:
        read(text)
    rows = re.search(r"--rows (\S+),", str(refusal.value))[1]
    assert numbers(read(text, rows=rows)) == groups.reshape(-1, 2).T.tolist()


@pytest.mark.parametrize(
    "rows",
    [
        "C,6,12.01 O,8,16.0 H,1,1.008 S,16,32.06 N,7,14.01",  # nitrogen has the medians
        "low,1,5 average,5,2 high,3,4 low,2,1 high,4,3 average,1,1",
    ],
)
def test_a_label_that_only_sounds_like_a_statistic(read, rows):
    table = read("kind,x,y\n" + rows.replace(" ", "\n"))
    assert len(table.lines) == len(rows.split())


def test_a_mean_with_many_decimals_under_whole_numbers(read):
    with refused("line 9 seems to hold a total or an average"):
        read("x,y\n1,3\n4,9\n2,5\n7,13\n5,12\n3,6\n8,17\n4.285714,9.285714\n")


def test_row_names_as_r_writes_them_and_a_number_among_labels(read, sheet):
    assert numbers(read('"x" "y"\n"1" 5 2.5\n"2" 7 3.5\n')) == [[5, 7], [2.5, 3.5]]
    rows = zip(["S1", "S2", "S3", "S4", "S5", 107], X, Y, strict=True)
    assert numbers(sheet([["id", "x", "y"], *rows])) == [X, Y]


def test_a_total_may_stand_first(read):
    with refused(
        "line 2 seems to hold a total or an average of other rows.*--rows 3:8, or --rows 2:8"
    ):
        read(LABELLED.replace("A,", "World,27,5401\nA,"))


def test_rows_choose_a_table_with_its_own_header_or_take_a_suspected_row(read):
    stacked = PLAIN + "\nSecond\ny,x\nmV,s\n10,1\n20,2\n"
    for rows in ("12:13", "9:", (10, None)):
        assert numbers(read(stacked, rows=rows)) == [[1, 2], [10, 20]]
    assert numbers(read(PLAIN + "27,5401\n", rows="2:8")) == [[*X, 27], [*Y, 5401]]
    assert numbers(read(PLAIN + PLAIN, rows="2:14")) == [2 * X, 2 * Y]
    assert numbers(read_table({"x": X, "y": Y}, ["x", "y"], rows=(1, 2))) == [[3, 4], [597, 805]]
    for rows in ("7:2", "seven", range(2, 7), (1.5, 3)):
        with refused("--rows takes FIRST:LAST"):
            read(PLAIN, rows=rows)
    with refused("no row with a value.*outside the rows given"):
        read(PLAIN, rows="50:60")


@pytest.mark.parametrize("tables", [60, pytest.param(300, marks=pytest.mark.slow)])
def test_small_whole_numbers_are_seldom_taken_for_totals(read, tables):
    """Counts of 3 to 12 rows match their own sum or mean often enough by chance."""
    random, refusals = np.random.default_rng(0), 0
    for _ in range(tables):
        counts = random.poisson(random.uniform(1, 20), random.integers(3, 13))
        try:
            table = read("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(counts)))
            assert table.columns["y"].tolist() == counts.tolist()
        except jbea.InputError:
            refusals += 1
    assert refusals == 0
