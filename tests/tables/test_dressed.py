"""A clean table, dressed at random as people dress theirs, gives its own numbers or a refusal.

`python tests/tables/test_dressed.py 5000` prints the share that is refused, by cause.
"""

import csv
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import jbea

TITLES = [["Run 7"], ["Exported", "2026-03-04"], ["y against x, plate 2"], ["Temperature", 37], []]
NOTES = [["Source: our own measurements"], ["1) corrected for the blank"], ["Operator", "Kim"]]
TEXTS = [
    "",
    "ok",
    '"',
    "#3",
    "# 4",
    "a, b",
    "two\nlines",
    "average",
    "n.d.",
    "1:2",
    "濃度",
    '5" disk',
]
LABELS = {
    np.sum: ["Total", "Summe", "Total (n=6)", "Yhteensä", "合計", "Σ", ""],
    np.mean: ["Mean", "Mittelwert", "Avg", "Keskiarvo", ""],
}
NAMED = ("Total", "Summe", "Total (n=6)", "合計", "Mean", "Mittelwert", "Avg")
CAUSES = {  # for each doubt that a file may leave, what its refusal says
    "second table": "second table",
    "footer": "a total or an average",
    "thousands": "thousands separator",
    "name": "could be a parameter or the column",
}


class Dressed:
    """Attributes:
    doubts: The ways in which the file has a second reading, known from how it was made.
    """

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.doubts, self.merges = set(), []
        self.workbook, self.repeats = self.chance(0.3), self.pick([1, 1, 3])
        size = int(random.integers(5, 14))
        x = np.sort(random.choice(np.arange(1, 90), size, replace=False)) * self.pick([1, 0.25])
        self.x = np.repeat(x, self.repeats).astype(float)
        slope, digits = self.pick([(2, 2), (2, 3), (200, 0), (-30, 1), (0.01, 4)])
        self.y = np.round(slope * (3 + self.x + random.normal(size=len(self.x))), digits)
        self.digits = 2 * bool(np.any(self.x % 1)), digits
        self.rows = self.dress()

    def chance(self, share):
        return self.random.random() < share

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def unused(self):
        size = len(self.x)
        name = self.pick(["note", "well", "B", "A", "flag", "µ"])
        cells = self.pick(
            [
                [self.pick(TEXTS) for _ in range(size)],
                np.round(self.random.normal(size=size), 2).tolist(),
                [bool(self.chance(0.5)) for _ in range(size)],
            ]
        )
        if name in "AB" and not isinstance(cells[0], str):
            self.doubts.add("name")
        return name, cells

    def dress(self):
        columns = [("x", self.x.tolist()), ("y", self.y.tolist())]
        columns += [self.unused() for _ in range(self.random.integers(3))]
        if labelled := self.chance(0.6):
            prefix = self.pick(["S", "#", "# ", "sample "])
            columns.insert(0, ("id", [f"{prefix}{n + 1}" for n in range(len(self.x))]))
        spell = self.pick([str, str.upper, lambda name: f"{name} (mm)"])
        header = [spell(name) if name in "xy" else name for name, _ in columns]
        body = [list(row) for row in zip(*(cells for _, cells in columns), strict=True)]
        rows = [self.pick(TITLES) for _ in range(self.random.integers(4))] + [header]
        if self.chance(0.3):
            rows.append([""] * labelled + ["1/s", "µg/L"])
        if self.workbook and self.repeats > 1 and self.chance(0.7):
            tops = range(len(rows) + 1, len(rows) + len(body), self.repeats)
            self.merges = [
                (top, 1 + labelled, top + self.repeats - 1, 1 + labelled) for top in tops
            ]
        rows += body
        rows += self.footer(labelled) if self.chance(0.4) else []
        rows += [[], self.pick(NOTES)] if self.chance(0.3) else []
        return rows + (self.second_table(header, body, labelled) if self.chance(0.25) else [])

    def footer(self, labelled):
        rows = [[]] if (apart := self.chance(0.5)) else []
        for statistic in self.pick([[np.sum], [np.mean], [np.sum, np.mean]]):
            label = self.pick(LABELS[statistic])
            numbers = [round(float(statistic(column)), 4) for column in (self.x, self.y)]
            rows.append([label] * labelled + numbers)
        if self.chance(0.3):
            spreads = [round(float(np.std(column, ddof=1)), 4) for column in (self.x, self.y)]
            rows.append(["SD"] * labelled + spreads)
        # It may be an observation: a mean that is as round as the data may be a centre point.
        first = next(row for row in rows if row)
        fine = [round(first[n - 2], digits) != first[n - 2] for n, digits in enumerate(self.digits)]
        unnamed_mean = first[-1] != round(float(self.y.sum()), 4) and first[0] not in NAMED
        if not (apart or first[0] in ("", *NAMED)) or (unnamed_mean and not any(fine)):
            self.doubts.add("footer")
        return rows

    def second_table(self, header, body, labelled):
        others = [[*row[: labelled + 1], row[labelled + 1] * 3 + 1] for row in body]
        if self.chance(0.5):
            return [[], *[["Controls"]] * self.chance(0.5), ["k"] * labelled + ["u", "v"], *others]
        self.doubts.add("second table")
        return [*[[]] * self.chance(0.7), *[["Second run"]] * self.chance(0.5), header, *others]

    def save(self, folder):
        if self.workbook:
            book = openpyxl.Workbook()
            for row in self.rows:
                book.active.append(row)
            for merge in self.merges:
                book.active.merge_cells(None, *merge)
            book.save(path := Path(folder, "table.xlsx"))
            return path
        separator, mark = self.pick([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (",", ",")])
        # Between commas, 1.203 is by convention a fraction.
        grouped, padded = self.chance(0.4) and separator != mark, self.chance(0.5)

        def spelled(cell):
            if not isinstance(cell, float):
                return cell
            text = f"{cell:,.12g}" if grouped else f"{cell:.12g}"
            return text.translate(str.maketrans(".,", ",.")) if mark == "," else text

        # Only a number that is neither whole nor like 1.203 tells the mark.
        unclear = re.compile(r"-?(\d+|[1-9]\d{0,2}[.,]\d{3})")
        if all(unclear.fullmatch(spelled(float(value))) for value in (*self.x, *self.y)):
            self.doubts.add("thousands")
        width = max(map(len, self.rows)) if padded else 0
        encoding = self.pick(["utf-8", "utf-8-sig", "utf-16"])
        with (path := Path(folder, "table.csv")).open("w", newline="", encoding=encoding) as file:
            rows = ([*map(spelled, row), *[""] * (width - len(row))] for row in self.rows)
            csv.writer(file, delimiter=separator).writerows(rows)
        return path


def outcome(seed, folder):
    """The cause of a refusal, or None. The model's data decide a fit, so they are compared."""
    table = Dressed(seed)
    try:
        model = jbea.formula_model("y = a + b*x", table.save(folder))
    except jbea.InputError as error:
        named = [doubt for doubt in table.doubts if CAUSES[doubt] in str(error)]
        assert named, f"seed {seed} has one reading, or another cause: {error}"
        return named[0]
    assert list(model.data["x"]) == ["x"], seed
    np.testing.assert_array_equal(model.data["x"]["x"], table.x, f"seed {seed}")
    np.testing.assert_array_equal(model.data["y"], table.y, f"seed {seed}")
    if table.workbook:  # each of its rows is the header, or used, or counted
        counted = sum(model.source.settings.get("left_out", {}).values())
        assert 1 + len(table.x) + counted == sum(map(bool, table.rows)), seed
    return None


@pytest.mark.parametrize("tables", [120, pytest.param(300, marks=pytest.mark.slow)])
def test_a_dressed_table_is_read_as_the_clean_one_or_refused_for_a_real_doubt(tmp_path, tables):
    causes = Counter(outcome(seed, tmp_path) for seed in range(tables))
    assert causes[None] > tables / 2 and causes.keys() == {None, *CAUSES}


def test_its_fit_is_the_least_squares_line_of_the_clean_one(tmp_path):
    tables = (Dressed(seed) for seed in range(100))
    table = next(each for each in tables if each.merges and not each.doubts)
    found = jbea.fit(jbea.formula_model("y = a + b*x", table.save(tmp_path)), key=0)
    slope, intercept = np.polyfit(table.x, table.y, 1)
    assert found.position == pytest.approx({"a": intercept, "b": slope})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(Counter(outcome(seed, scratch) for seed in range(int(sys.argv[1]))))
