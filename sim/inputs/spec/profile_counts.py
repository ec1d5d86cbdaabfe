"""Read a load profile from a CSV file that has a request count for each time step.

If the file has a column of times, the rows are put in time order, and missing or repeated steps
are refused.
"""

import math
import re
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from dateutil import parser

from sim.errors import InputError, quoted
from sim.inputs.files.records import Record, Records, field_name

MAX_STEPS = 15_000
_SECONDS_PER_DAY = 86_400
_HOURS_PER_DAY = 24
_ARBITRARY_DATE = datetime(2000, 1, 1, tzinfo=UTC)  # completes a time that has no date
_MAX_TIME_CHARS = 60  # the date parser is slow on long text
_GAP_DECIMALS = 3  # gaps that agree to this many decimals are equal

_TIME_COLUMN_NAME = re.compile(
    r"^(t|ts|step|period|interval|bucket)$|time|date|start|^hour|^minute|^day"
)
_HOURS_AND_MINUTES = re.compile(r"\d:\d\d")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"\d+([.,]\d+)?")
_THOUSANDS_WITH_COMMAS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_SUMMARY_LABEL = re.compile(
    r"(grand )?(total|sum|average|mean|max(imum)?|min(imum)?)s?:?", re.IGNORECASE
)


class _Row(NamedTuple):
    line: int
    requests: float
    record: Record


def read_counts(path: Path, column: str) -> list[float]:
    """Return the counts in `column`, in time order."""
    count_field = field_name(column)
    records = Records(
        path,
        is_header=lambda names: count_field in names,
        remedy=f"it needs a column named {quoted(column)}",
    )
    rows = _read_rows(records, column)
    time_fields = [
        name
        for name, cell in rows[0].record.items()
        if name != count_field and _looks_like_time(name, str(cell))
    ]
    if time_fields:
        rows = _in_time_order(rows, time_fields, path)
    return [row.requests for row in rows]


def _in_time_order(rows: list[_Row], time_fields: list[str], path: Path) -> list[_Row]:
    """Order the rows by the first of `time_fields` that gives even steps.

    A date such as 01/02 is read month first, and then day first if that fails.
    """
    problems = []
    for time_field in time_fields:
        for day_first in (False, True):
            try:
                return _TimeColumn(rows, time_field, day_first).ordered_rows()
            except ValueError as problem:
                problems.append(problem)
    raise InputError(f"{path}, {problems[0]}")


def _read_rows(records: Records, column: str) -> list[_Row]:
    """Return the rows that have a count. Skip totals, and blank counts at the start or the end."""
    rows: list[_Row] = []
    blank_follows_counts = False
    for record in records:
        if _is_summary(record, field_name(column)):
            continue
        if record.get(field_name(column)) in (None, ""):
            if rows:
                blank_follows_counts = True
            continue
        if blank_follows_counts:
            raise records.error(f"{column} is blank before this row; fill that in")
        rows.append(_Row(records.line, _read_count(records, record, column), record))
        if len(rows) > MAX_STEPS:
            raise records.error(f"past the limit of {MAX_STEPS:,} steps; use longer ones")
    if not rows:
        raise records.error(f"{column} has no counts")
    return rows


def _is_summary(record: Record, count_field: str) -> bool:
    """Return whether a row has a label such as "Total" in place of a time.

    A row that has a time as well is data, in which a word such as "sum" names the aggregation.
    """
    cells = {name: str(cell) for name, cell in record.items() if name != count_field}
    has_label = any(_SUMMARY_LABEL.fullmatch(cell) for cell in cells.values())
    has_time = any(_looks_like_time(name, cell) for name, cell in cells.items())
    return has_label and not has_time


def _read_count(records: Records, record: Record, column: str) -> float:
    """Return a row's count, which may have a fraction.

    1,000 is a thousand unless the file has decimal commas. `Records.count` reads that form, and
    `Records.number` reads all others.
    """
    text = str(record[field_name(column)])
    if _THOUSANDS_WITH_COMMAS.fullmatch(text) and not records.decimal_comma:
        return records.count(record, column)
    return records.number(record, column)


def _looks_like_time(name: str, first_cell: str) -> bool:
    if _HOURS_AND_MINUTES.search(first_cell):
        return True
    return bool(_TIME_COLUMN_NAME.search(name) and re.search(r"\d", first_cell))


class _TimeColumn:
    """One column of a file, read as times. Its methods raise `ValueError` with a line number."""

    def __init__(self, rows: list[_Row], name: str, day_first: bool) -> None:
        self._rows = rows
        self._name = name
        self._time_by_line = {row.line: _parse_time(row, name, day_first) for row in rows}
        # This is None unless the times have no date, and so wrap around at midnight.
        self._day_length = _day_length(name, first_cell=str(rows[0].record[name]))

    def ordered_rows(self) -> list[_Row]:
        """Return the rows in an order in which their times are evenly spaced."""
        sorted_rows = sorted(self._rows, key=lambda row: self._time_by_line[row.line])
        # The file's order is tried first. Times without a date restart at midnight, so sorting
        # them would mix up the days of a longer file.
        for rows in (self._rows, self._rows[::-1], sorted_rows):
            if self._is_evenly_spaced(rows):
                return rows

        # No order works. Look for the row to report in time order, if the times can be sorted.
        rows_to_search = self._rows if self._day_length else sorted_rows
        bad_row = self._first_uneven_row(rows_to_search)
        raise ValueError(
            f"line {bad_row.line}: the time {quoted(bad_row.record[self._name])} does not follow "
            "one step after another row's; give each step exactly one row, with 0 where there was "
            "no traffic"
        )

    def _is_evenly_spaced(self, rows: list[_Row]) -> bool:
        # Without dates, a gap of more than half a day is really a step backwards.
        max_gap = self._day_length / 2 if self._day_length else math.inf
        gaps = self._gaps(rows)
        return all(gap == gaps[0] and 0 < gap <= max_gap for gap in gaps)

    def _first_uneven_row(self, rows: list[_Row]) -> _Row:
        """Return the first row whose gap from the row before is not the smallest positive gap."""
        gaps = self._gaps(rows)
        step = min((gap for gap in gaps if gap > 0), default=None)
        for row, gap_before_row in zip(rows[1:], gaps, strict=True):
            if gap_before_row != step:
                return row
        return rows[-1]

    def _gaps(self, rows: list[_Row]) -> list[float]:
        """Return the time from each row to the next. Without dates, 23:00 to 00:00 is one hour."""
        gaps = []
        for earlier, later in pairwise(rows):
            gap = self._time_by_line[later.line] - self._time_by_line[earlier.line]
            if self._day_length:
                gap %= self._day_length
            gaps.append(round(gap, _GAP_DECIMALS))
        return gaps


def _day_length(name: str, first_cell: str) -> float | None:
    """Return the length of a day in the column's unit if its times have no date, or else None."""
    if _TIME_OF_DAY.fullmatch(first_cell):
        return _SECONDS_PER_DAY
    if name.startswith("hour") and first_cell.isdecimal():
        return _HOURS_PER_DAY
    return None


def _parse_time(row: _Row, name: str, day_first: bool) -> float:
    """Return a plain number as it is, and a date or a time of day as Unix seconds."""
    text = str(row.record.get(name, ""))
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    try:
        moment = parser.parse(text[:_MAX_TIME_CHARS], default=_ARBITRARY_DATE, dayfirst=day_first)
    except (ValueError, OverflowError):
        problem = f"{quoted(text)} is not a time; correct it, or remove the row"
        raise ValueError(f"line {row.line}: {problem}") from None
    return float(moment.timestamp())
