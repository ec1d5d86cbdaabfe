"""Arrival times: dates, epoch times or offsets."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from dateutil import parser

from sim.errors import InputError, quoted
from sim.inputs.files.records import Record, Records, field_name

Time = float | timedelta  # a number in a unit not yet known, or a date as time since the epoch

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_EPOCH_RANGE_S = (946_684_800, 4_102_444_800)  # the years 2000 to 2100
_NUMBER = re.compile(r"[+-]?(\d[\d\s'\u2019]*([,.]\d{3})*)?[,.]?\d*([eE][+-]?\d+)?")


def read_time(records: Records, record: Record, name: str) -> Time:
    value = record.get(field_name(name))
    if type(value) is int and 0 <= value < 2**63:
        return value
    if not isinstance(value, str) or _NUMBER.fullmatch(value.strip()):
        return records.number(record, name)
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        readings = _readings(value)
        if len(readings) != 1:
            raise records.error(
                f"{name}: {quoted(value)} is not a number or an unambiguous date; write it as "
                "2023-11-16 18:17:03"
            ) from None
        moment = readings.pop()
    return moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH


def _readings(text: str) -> set[datetime]:
    """The moments that a date in some other form could mean. With dots, the day comes first."""
    text = re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", text.strip())
    if len(text) > 60 or not re.search(r"\d{4}.*\d:\d\d|\d:\d\d.* \d{4}", text):
        return set()
    day_orders = (False,) if text[:4].isdigit() else (False, True)
    try:
        # Without a default, dateutil fills a missing part of the date from the clock.
        return {parser.parse(text, default=_EPOCH, dayfirst=day_first) for day_first in day_orders}
    except (ValueError, OverflowError):
        return set()


def seconds_between(start: Time, end: Time | None, unit: str) -> float | None:
    if isinstance(start, timedelta) and isinstance(end, timedelta):
        return (end - start).total_seconds()
    if isinstance(start, timedelta) or isinstance(end, timedelta) or end is None:
        return None
    return (end - start) * _MICROSECONDS[unit] / 1e6


def offsets_s(
    times: Sequence[Time], given: str | None, usual: str | None, where: str
) -> list[float]:
    """Seconds from the earliest, to the microsecond.

    `given` is the user's unit and `usual` the format's.
    """
    kinds = set(map(type, times))
    if timedelta not in kinds:
        numbers = np.array(times)
        earliest = numbers.min()
        microseconds = np.rint(
            (numbers - earliest) * _MICROSECONDS[given or _unit_of(float(earliest), usual, where)]
        )
    elif len(kinds) == 1:
        microseconds = np.array(times, "timedelta64[us]").astype(np.int64)
    else:
        raise InputError(
            f"{where}: some times are dates and some are numbers; write them all one way"
        )
    if np.ptp(microseconds) > 1e15:
        raise InputError(
            f"{where}: its times span over 30 years; check time_unit, and look for a stray value"
        )
    offsets: list[float] = ((microseconds - microseconds.min()) / 1e6).tolist()
    return offsets


def _unit_of(earliest: float, usual: str | None, where: str) -> str:
    low, high = _EPOCH_RANGE_S
    epoch = next(
        (unit for unit, scale in _MICROSECONDS.items() if low <= earliest * scale / 1e6 < high),
        None,
    )
    # A format's own unit beats the guess, unless it would put the trace past the year 2100.
    stated = usual if usual and earliest * _MICROSECONDS[usual] / 1e6 < high else None
    if unit := stated or epoch or usual:
        return unit
    raise InputError(
        f"{where}: its times, from {earliest:g}, could be seconds or milliseconds; "
        "set time_unit to s or ms (--time-unit)"
    )
