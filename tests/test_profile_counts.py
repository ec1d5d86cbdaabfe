"""A load profile from a CSV file of counts, as people export one."""

import pytest

import sim
from tests.toy import documents


@pytest.fixture
def factors(tmp_path):
    def read(*lines):
        path = tmp_path / "counts.csv"
        path.write_text("\n".join(lines) + "\n")
        profile = {"step": "1 h", "path": str(path), "column": "requests"}
        return list(documents({"workload.profile": profile}).workload.profile.factors)

    return read


@pytest.mark.parametrize("last_row", ["Total,60", "Grand total,60", "Average:,20"])
def test_a_row_of_totals_is_no_step(factors, last_row):
    assert factors("hour,requests", "0,10", "1,20", "2,30", last_row) == [10, 20, 30]


def test_a_total_without_a_label_is_refused(factors):
    with pytest.raises(sim.InputError, match=r"line 5.*not a time"):
        factors("hour,requests", "0,10", "1,20", "2,30", ",60")


@pytest.mark.parametrize(
    "times",
    [
        ["0", "1", "2"],
        ["23:00", "00:00", "01:00"],
        ["2026-03-01T23:00Z", "2026-03-02T00:00Z", "2026-03-02T01:00Z"],
        ["12/03/2026 23:00", "13/03/2026 00:00", "13/03/2026 01:00"],
    ],
)
def test_rows_are_read_in_order_of_time_even_if_the_newest_is_first(factors, times):
    rows = [f"{time},{count}" for time, count in zip(times, (10, 20, 30), strict=True)]
    assert factors("time,requests", *rows) == [10, 20, 30]
    assert factors("time,requests", *reversed(rows)) == [10, 20, 30]


@pytest.mark.parametrize("last_time", ["04:00", "01:00"], ids=["a gap", "a repeat"])
def test_a_step_with_no_row_or_with_two_is_refused(factors, last_time):
    with pytest.raises(sim.InputError, match=r"line 4.*exactly one row"):
        factors("time,requests", "00:00,10", "01:00,20", f"{last_time},30")


def test_a_count_may_have_a_thousands_comma(factors):
    assert factors("hour,requests", '0,"1,200"', "1,600") == [1200, 600]


def test_a_file_without_times_is_read_as_it_stands(factors):
    assert factors("requests", "30", "10", "20") == [30, 10, 20]
