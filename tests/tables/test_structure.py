"""Each row of a file is used, or counted with its reason, or the cause of a refusal."""

import datetime
import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import PatternFill
from support import refused

import jbea
from jbea.models.tables.table import read_table

X, Y = [2, 3, 4, 5, 6, 7], [402, 597, 805, 996, 1203, 1398]
PLAIN = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
LABELLED = "id,x,y\n" + "".join(f"{n},{x},{y}\n" for n, x, y in zip("ABCDEF", X, Y, strict=True))
SUMMARY = "a summary of the rows above"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "table.csv").write_text(text, "utf-8")
        return read_table(path, ["x", "y"], **options)

    return read


@pytest.fixture
def sheet(tmp_path):
    """Reads a workbook of these rows, after `change` has had its sheet."""

    def read(rows, change=lambda sheet: None, names=("x", "y"), edit=lambda xml: xml):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(draft := tmp_path / "draft.xlsx")
        path = tmp_path / "table.xlsx"
        with zipfile.ZipFile(draft) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, edit(old.read(name)))
        return read_table(path, list(names))

    return read


def numbers(table):
    return [column.tolist() for column in table.columns.values()]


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


COUNTRIES = (
    "c,x,y\nAustria,1,2.1\nBelgium,2,3.9\nChile,3,6.2\nDenmark,4,7.8\nEgypt,5,10.3\nFiji,6,11.9\n"
)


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
    ("text", "cause"),
    [
        (COUNTRIES.replace("Austria", "1,2,3\nAustria"), "line 2 seems to number the columns"),
        (COUNTRIES.replace("Austria", "A,1,2\nAustria"), "line 2 seems to number the columns"),
        ("x\ty\t\t\n1\t2.1\t2.0\t2.2\n2\t3.9\t4.1\t4\n3\t6.2\t6\t5.9\n", "merged over replicates"),
        ("x,y,z\n1,950,3\n2,1,203,\n3,980,4\n", "line 3 has more cells than others"),
        ("x,y,note\n1,950\n2,1,200\n3,1,450\n", "line 3 has more cells than others"),
        ("m;x;y\n1.5;12;1.203\n2.5;25;2.410\n", "thousands separator"),
        ("m\tx\ty\n11.2020\t12\t1.203\n12.2020\t25\t2.410\n", "thousands separator"),
        (LABELLED.replace("D,5,996", "\nD,n.d.,n.d."), "'n.d.' \\(line 6"),
        (PLAIN.replace("5,996", "\nAfter lunch,same settings"), "'After lunch' \\(line 6"),
        ("x,y\n1,2\n(0.1),(0.2)\n3,4\n(0.1),(0.3)\n", "or the error of the value above"),
        ("x,y\n18:00:00,1\n20:00:00,2\n22:00:00,3\n06:00:00,4\n", "may be on the next day"),
    ],
)
def test_numbers_that_may_mean_something_else_are_refused(read, text, cause):
    with refused(cause):
        read(text)


@pytest.mark.parametrize(
    "header", ["c,x,y\nComments,300,300", "c,x,y\n,000,(1000)", "c,x,y\n5s,14n,14n"]
)
def test_units_that_look_like_numbers(read, header):
    assert numbers(read(LABELLED.replace("id,x,y", header))) == [X, Y]


@pytest.mark.parametrize("header", ["x (s)  y (V)", "% x y", "#L x y", "# Columns: x y"])
def test_a_header_between_spaces(read, header):
    assert numbers(read(PLAIN.replace(",", " ").replace("x y", header))) == [X, Y]


def test_a_raised_digit_is_no_digit_and_a_formula_of_the_rows_above_no_observation(sheet):
    power = b'<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r>'
    with refused(r"'10³' \(row 2, column x\)"):
        sheet([["x", "y"], ["p", 2], [5, 3]], edit=lambda xml: xml.replace(b"<t>p</t>", power))
    table = sheet([["x", "y"], *zip(X, Y, strict=True), ["=GEOMEAN(A2:A7)", "=MAX(B2:B5)"]])
    assert numbers(table) == [X, Y] and table.left_out == {SUMMARY: [8]}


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


def test_small_whole_numbers_are_seldom_taken_for_totals(read):
    """Counts of 3 to 12 rows match their own sum or mean often enough by chance."""
    random, refusals = np.random.default_rng(0), 0
    for _ in range(300):
        counts = random.poisson(random.uniform(1, 20), random.integers(3, 13))
        try:
            table = read("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(counts)))
            assert table.columns["y"].tolist() == counts.tolist()
        except jbea.InputError:
            refusals += 1
    assert refusals == 0


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("x\ty\tshare\n1\t402\t2,5\n2\t1.203\t3,5\n", [402, 1203]),
        ("x\ty\tshare\n1\t1.402\t2.5\n2\t1.203\t3.5\n", [1.402, 1.203]),
        ("x,y\n1,1.402\n2,1.203\n", [1.402, 1.203]),
        ("x\ty\n1\t402\n2\t1.203\n", None),
        ("x\ty\n1\t1.402\n2\t1.203\n", None),
        ('x,y,wells\n1,1.402,"2,5"\n2,1.203,\n', None),
    ],
)
def test_a_point_before_three_digits_is_read_only_if_all_signs_agree(read, text, y):
    if y:
        assert read(text).columns["y"].tolist() == y
    else:
        with refused("thousands separator.*--decimal"):
            read(text)


@pytest.mark.parametrize(
    ("cells", "values", "remark"),
    [
        (["0:10:00", "26:00:30.5", "1.02:00:00", "0"], [600, 93630.5, 93600, 0], "as seconds"),
        (["0 days 00:10:00", "01:30.5", "-0:00:05"], [600, 90.5, -5], "as seconds"),
        (["(1.5)", "2.5-", "3", "(1 200.25)"], [-1.5, -2.5, 3, -1200.25], "as negative"),
        (["4", '"', "\N{DITTO MARK}", "5"], [4, 4, 4, 5], "ditto marks"),
    ],
)
def test_durations_negatives_and_ditto_marks(read, cells, values, remark):
    table = read("x,y\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells)))
    assert table.columns["x"].tolist() == values and remark in table.remarks


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["0:10", "0:20"], "could be hours or minutes"),
        (["0:10:00", "20"], "a duration, among numbers"),
        (["23:40:00", "23:50:00", "0:00:00"], "may be on the next day"),
        (["(1.5)", "-2"], "no plain negative number"),
        (["2.5", "FALSE"], "true or false, among numbers"),
    ],
)
def test_a_cell_with_two_meanings_is_refused(read, cells, cause):
    with refused(cause):
        read("x,y\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells)))


def test_durations_of_a_workbook_and_of_a_data_frame(sheet):
    def as_clock(sheet):
        sheet["A4"].number_format = "h:mm:ss"  # which shows 26 hours as 2:00:00

    rows = [[datetime.time(0, 10), 1], [datetime.timedelta(hours=25), 2], [26 / 24, 4]]
    assert sheet([["x", "y"], *rows], as_clock).columns["x"].tolist() == [600, 90_000, 93_600]
    frame = pd.DataFrame({"x": pd.to_timedelta(["10min", None, "25h"]), "y": [1, 2, 3]})
    for source in (frame, {name: column.to_numpy() for name, column in frame.items()}):
        assert numbers(read_table(source, ["x", "y"])) == [[600, 90_000], [1, 3]]


def test_no_row_vanishes_through_a_quotation_mark_or_for_want_of_digits(read):
    dittos = 'id,a,b,x,y,z\nA,p,q,1,2,9\nB,",",2,3,9\nC,r,",3,4,9\nD,s,",4,5,9\n'
    assert numbers(read(dittos)) == [[1, 2, 3, 4], [2, 3, 4, 5]]
    with refused("line 2: a quotation mark is not closed"):
        read('id,x,y\n"5 inch,1,2\n6 inch",2,3\nC,3,4\n')
    truths = "x,y\nTrue,False\nFalse,True\nTrue,True\nTrue,False\nFalse,False\nTrue,False\n"
    assert numbers(read(truths)) == [[1, 0, 1, 1, 0, 1], [0, 1, 1, 0, 0, 0]]


def merging(*areas):
    return lambda sheet: [sheet.merge_cells(area) for area in areas]


def test_a_merged_cell_counts_in_each_of_its_rows_and_an_observation_once(sheet):
    rows = [["x", "y", "note"], [1, 2.5], [None, 2.75], [2, 4.5, "two"], [None, None, "lines"]]
    table = sheet(rows, merging("A2:A3", "A4:A5", "B4:B5"))
    assert numbers(table) == [[1, 1, 2], [2.5, 2.75, 4.5]] and "merged" in table.remarks
    with refused("'a cell merged with A2'.*no value of its own"):
        sheet(rows, merging("A2:B2"))


def test_a_merged_header_is_not_the_first_of_its_columns(sheet, read):
    rows = [["x", "y", None], [None, "n", "mean"], *([x, 5, y] for x, y in zip(X, Y, strict=True))]
    for reading in (
        lambda: sheet(rows, merging("A1:A2", "B1:C1")),
        lambda: read("x,y,\n,n,mean\n1,5,2"),
    ):
        with refused(r"merged header 'y' stands over several columns \(n, mean\)"):
            reading()
    for name in ("mean", "y mean"):
        for change in (merging("A1:A2", "B1:C1"), merging()):
            assert numbers(sheet(rows, change, ("x", name))) == [X, Y]


def test_a_formula_counts_only_once_it_has_been_calculated(sheet):
    rows = [["x", "y"], *([x, f"=2*A{x + 2}"] for x in range(3))]

    def stored(*values, calculated):
        def edit(xml):
            given = iter(values)
            xml = re.sub(rb"</f><v\s*(/>|></v>)", lambda _: b"</f><v>%d</v>" % next(given), xml)
            return xml.replace(b'fullCalcOnLoad="1"', b"") if calculated else xml

        return sheet(rows, edit=edit).columns["y"].tolist()

    with refused(r"\(row 2, column y\) has not been calculated"):
        stored(0, 0, 0, calculated=False)
    assert stored(0, 2, 4, calculated=False) == [0, 2, 4]
    assert stored(0, 0, 0, calculated=True) == [0, 0, 0]
    with refused(r"\(row 4, column x\) has not been calculated"):
        sheet([["x", "y"], [1, 2], [2, 3], ["=A3+1", "=B3+1"]])


def test_hidden_rows_are_left_out_and_a_total_may_count_them(sheet):
    def hide(sheet):
        sheet.row_dimensions[3].hidden = True

    table = sheet([["x", "y"], *zip(X, Y, strict=True), [], [27, 5401]], hide)
    assert table.columns["x"].tolist() == [2, 4, 5, 6, 7]
    assert f"Left out row 3 (hidden in the workbook); row 9 ({SUMMARY})" in table.remarks


def test_empty_formatted_cells_take_no_room(sheet):
    def paint(sheet):
        for row in range(1, 302):
            sheet.cell(row, 16384).fill = PatternFill("solid", fgColor="FFFF00")
        tracemalloc.start()

    try:
        table = sheet([["x", "y"], *([n, n % 7] for n in range(300))], paint)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(table.lines) == 300 and peak < 300 * 16384  # less than a byte for each empty cell


WELLS = {"Time (min)": [0, 1, 2, 3, 4]} | {n: [1, 2, 4, 3, 5] for n in ("A3", "B1", "B2")}


@pytest.mark.parametrize(
    ("formula", "table", "columns"),
    [
        ("y = a + b*x", {"X": X, "Y": Y}, ["x"]),
        ("y = a*exp(-k*t) + b*z", {"T (s)": X, "Z": X, "Y": Y}, ["t", "z"]),
        ("y = a + b*x", {"X": X, "Y": Y, "B": [*"abcdef"]}, ["x"]),
        ("y = b1*x", {"x": X, "y": Y, "B1": X}, ["x"]),
        ("A3 = c + B1*Time", WELLS, ["B1", "Time"]),
    ],
)
def test_a_name_with_one_reading_takes_it(formula, table, columns):
    assert sorted(jbea.formula_model(formula, table).data["x"]) == columns


def test_a_name_with_two_is_refused_until_it_has_bounds():
    formula = "A3 = c + b1*(1 - exp(-b2*Time))"
    with refused(r"b1 could be a parameter or the column 'B1'.*so could b2 \(B2\)"):
        jbea.formula_model(formula, WELLS)
    model = jbea.formula_model(formula, WELLS, {"b1": (None, None), "b2": (0, 1)})
    assert list(model.data["x"]) == ["Time"]
    table = read_table({"X": Y, "x (mm)": X}, ["x"])
    assert table.columns["x"].tolist() == X
