"""Writes the pages of statuses and of limits from the source: `python docs/make_tables.py`."""

import typing
from pathlib import Path

from jbea import Status
from jbea.core import limits

NOTICE = "<!-- Made by docs/make_tables.py from the source. -->\n\n"
STATUSES = """# Statuses

Every result has a `status`. If it is not `ok`, the run could not support its number, and gives
none. The result's `message` then says what was seen in your case. In Python a status is a
`jbea.Status`, which is equal to its name: `result.status == "ok"`.

| status | meaning | remedy |
|---|---|---|
"""
LIMITS = """# Limits

Input past one of these limits is refused before any work.
[Memory](scaling.md#memory) may set lower ones.

| what | at most |
|---|---|
"""


def pages():
    statuses = (f"| `{each}` | {each.meaning} | {each.remedy} |\n" for each in Status)
    notes = typing.get_type_hints(limits, include_extras=True)
    rows = (f"| {note.__metadata__[0]} | {vars(limits)[n]:,} |\n" for n, note in notes.items())
    return {
        "statuses.md": NOTICE + STATUSES + "".join(statuses),
        "limits.md": NOTICE + LIMITS + "".join(rows),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")
