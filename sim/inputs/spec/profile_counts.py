"""Reading a load profile from a CSV file that has a count for each step.

A column of times, where there is one, shows totals, missing rows and rows in the wrong order.
"""

import re
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from dateutil import parser

from sim.errors import InputError, quoted
from sim.inputs.files.records import Record, Records, field_name

MAX_STEPS = 15_000
_DAY_S = 86_400
_SOME_DAY = datetime(2000, 1, 1, tzinfo=UTC)  # for a time without a date
_TIME_COLUMN = re.compile(
    r"^(t|ts|step|period|interval|bucket)$|time|date|start|^hour|^minute|^day"
)
_CLOCK_TIME = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand )?(total|sum|average|mean|max(imum)?|min(imum)?)s?:?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


class _Row(NamedTuple):
    line: int
    requests: float
    record: Record


def read_counts(path: Path, column: str) -> list[float]:
    """Return the counts in order of time."""
    counts_name = field_name(column)
    needs = f"it needs a column named {quoted(column)}"
    records = Records(path, lambda names: counts_name in names, needs)
    rows = _rows(records, column)
    time_names = [name for name in rows[0].record if name != counts_name and _has_times(name, rows)]
    problems = []
    for name in time_names:
        for day_first in (False, True):
            try:
                return [row.requests for row in _in_order(rows, name, day_first)]
            except ValueError as problem:
                problems.append(problem)
    if problems:
        raise InputError(f"{path}, {problems[0]}")
    return [row.requests for row in rows]


def _rows(records: Records, column: str) -> list[_Row]:
    """Blank counts before and after the others are outside the record."""
    rows: list[_Row] = []
    has_ended = False
    for record in records:
        if any(_SUMMARY.fullmatch(str(cell)) for cell in record.values()):
            continue
        if record.get(field_name(column)) in (None, ""):
            has_ended = bool(rows)
        elif has_ended:
            raise records.error(f"{column} is blank before this row; fill that in")
        else:
            rows.append(_Row(records.line, _count(records, record, column), record))
        if len(rows) > MAX_STEPS:
            raise records.error(f"past the limit of {MAX_STEPS:,} steps; use longer ones")
    if not rows:
        raise records.error(f"{column} has no counts")
    return rows


def _count(records: Records, record: Record, column: str) -> float:
    text = str(record[field_name(column)])
    if _THOUSANDS.fullmatch(text) and not records.decimal_comma:
        return records.count(record, column)
    return records.number(record, column)


def _has_times(name: str, rows: list[_Row]) -> bool:
    first_cell = str(rows[0].record[name])
    is_named_so = _TIME_COLUMN.search(name) and re.search(r"\d", first_cell)
    return bool(is_named_so or re.search(r"\d:\d\d", first_cell))


def _in_order(rows: list[_Row], name: str, day_first: bool) -> list[_Row]:
    """Raises `ValueError`, naming a line, unless the rows are evenly spaced in some order."""
    times = {row.line: _time(row, name, day_first) for row in rows}
    day_length = _day_length(name, str(rows[0].record[name]))
    by_time = sorted(rows, key=lambda row: times[row.line])

    def gaps(ordered: list[_Row]) -> list[float]:
        differences = [times[b.line] - times[a.line] for a, b in pairwise(ordered)]
        return [round(gap % day_length if day_length else gap, 3) for gap in differences]

    # Times of day start again at midnight, so sorting would mix up the days of a longer record.
    for ordered in (rows, rows[::-1], by_time):
        distinct = set(gaps(ordered))
        longest_gap = day_length / 2 if day_length else float("inf")
        if len(distinct) <= 1 and all(0 < gap <= longest_gap for gap in distinct):
            return ordered

    ordered = rows if day_length else by_time
    usual_gap = min((gap for gap in gaps(ordered) if gap > 0), default=None)
    pairs = zip(ordered[1:], gaps(ordered), strict=True)
    row = next((row for row, gap in pairs if gap != usual_gap), ordered[-1])
    raise ValueError(
        f"line {row.line}: the time {quoted(row.record[name])} does not follow one step after "
        "another row's; give each step exactly one row, with 0 where there was no traffic"
    )


def _day_length(name: str, first_cell: str) -> float | None:
    """Return the length of a day in a column's unit, if its times have no date."""
    if _CLOCK_TIME.fullmatch(first_cell):
        return _DAY_S
    return 24 if name.startswith("hour") and first_cell.isdecimal() else None


def _time(row: _Row, name: str, day_first: bool) -> float:
    text = str(row.record.get(name, ""))
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        return float(text.replace(",", "."))
    try:
        moment = parser.parse(text[:60], default=_SOME_DAY, dayfirst=day_first)
    except (ValueError, OverflowError):
        problem = f"{quoted(text)} is not a time; correct it, or remove the row"
        raise ValueError(f"line {row.line}: {problem}") from None
    return float(moment.timestamp())
