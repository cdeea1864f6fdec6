"""Merged cells, formulas, formats and hidden rows of a workbook."""

import datetime
import re
import tracemalloc

import pandas as pd
from openpyxl.styles import PatternFill
from support import refused
from tables.clean import SUMMARY, X, Y, numbers

from jbea.models.tables.table import read_table


def test_a_raised_digit_is_no_digit_and_a_formula_of_the_rows_above_no_observation(sheet):
    power = b'<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r>'
    with refused(r"'10³' \(row 2, column x\)"):
        sheet([["x", "y"], ["p", 2], [5, 3]], edit=lambda xml: xml.replace(b"<t>p</t>", power))
    table = sheet([["x", "y"], *zip(X, Y, strict=True), ["=GEOMEAN(A2:A7)", "=MAX(B2:B5)"]])
    assert numbers(table) == [X, Y] and table.left_out == {SUMMARY: [8]}


def test_durations_of_a_workbook_and_of_a_data_frame(sheet):
    def as_clock(sheet):
        sheet["A4"].number_format = "h:mm:ss"  # which shows 26 hours as 2:00:00

    rows = [[datetime.time(0, 10), 1], [datetime.timedelta(hours=25), 2], [26 / 24, 4]]
    assert sheet([["x", "y"], *rows], as_clock).columns["x"].tolist() == [600, 90_000, 93_600]
    frame = pd.DataFrame({"x": pd.to_timedelta(["10min", None, "25h"]), "y": [1, 2, 3]})
    for source in (frame, {name: column.to_numpy() for name, column in frame.items()}):
        assert numbers(read_table(source, ["x", "y"])) == [[600, 90_000], [1, 3]]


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
