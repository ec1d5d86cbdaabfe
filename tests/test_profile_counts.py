"""Reading a load profile from a CSV file of request counts, as a dashboard exports it."""

import pytest

import sim
from tests.toy import documents


@pytest.fixture
def read_counts(tmp_path):
    """Return a function that saves CSV lines, and returns the hourly profile read from them."""

    def read(*lines):
        path = tmp_path / "counts.csv"
        path.write_text("\n".join(lines) + "\n")
        profile = {"step": "1 h", "path": str(path), "column": "requests"}
        scenario = documents({"workload.profile": profile})
        return list(scenario.workload.profile.factors)

    return read


@pytest.mark.parametrize("summary_row", ["Total,60", "Grand total,60", "Average:,20"])
def test_a_summary_row_is_skipped(read_counts, summary_row):
    assert read_counts("hour,requests", "0,10", "1,20", "2,30", summary_row) == [10, 20, 30]


def test_a_column_that_names_the_aggregation_does_not_make_a_row_a_summary(read_counts):
    assert read_counts("hour,requests,aggregation", "0,5,sum", "1,7,sum", "Total,12,sum") == [5, 7]


def test_a_total_without_a_label_is_refused(read_counts):
    with pytest.raises(sim.InputError, match=r"line 5.*not a time"):
        read_counts("hour,requests", "0,10", "1,20", "2,30", ",60")


@pytest.mark.parametrize(
    "times",
    [
        ["0", "1", "2"],
        ["23:00", "00:00", "01:00"],
        ["2026-03-01T23:00Z", "2026-03-02T00:00Z", "2026-03-02T01:00Z"],
        ["12/03/2026 23:00", "13/03/2026 00:00", "13/03/2026 01:00"],
    ],
)
def test_rows_are_read_in_order_of_time_even_if_the_newest_is_first(read_counts, times):
    counts = [10, 20, 30]
    rows = [f"{time},{count}" for time, count in zip(times, counts, strict=True)]

    assert read_counts("time,requests", *rows) == counts
    assert read_counts("time,requests", *reversed(rows)) == counts


@pytest.mark.parametrize("last_time", ["04:00", "01:00"], ids=["a gap", "a repeat"])
def test_each_step_must_have_exactly_one_row(read_counts, last_time):
    with pytest.raises(sim.InputError, match=r"line 4.*exactly one row"):
        read_counts("time,requests", "00:00,10", "01:00,20", f"{last_time},30")


def test_a_count_may_have_a_thousands_comma(read_counts):
    assert read_counts("hour,requests", '0,"1,200"', "1,600") == [1200, 600]


def test_a_file_without_times_keeps_its_order(read_counts):
    assert read_counts("requests", "30", "10", "20") == [30, 10, 20]
