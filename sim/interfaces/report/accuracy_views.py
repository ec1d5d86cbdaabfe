"""The view of `validate`, and its part that compares predictions with published caching studies.

In this module `figures` is the command's JSON. A study has several arms, such as with and without
a tier. An arm is a "win" if it was measured to beat the baseline and a "loss" if it did worse, and
a "false alarm" is a win that the simulator took for a loss.
"""

from collections.abc import Callable
from typing import Any

from sim.interfaces.report.step_time_view import MAX_LISTED_RUNS, step_time_view
from sim.interfaces.report.view import NONE, Table, View, number, seconds, share

CACHING_ERROR_HEADER = ["TTFT", "speed-up", "throughput", "losses found", "false alarms"]
# How each kind of study is described, with the most important kind first.
_STUDY_KINDS = {"tiers": "with tiers", "routers": "that compare routers", "other": "without a tier"}
_ERROR_NAMES = {
    "ttft_error": "TTFT",
    "speedup_error": "the speed-up",
    "throughput_error": "saturated throughput",
}


def validation_view(figures: dict[str, Any]) -> View:
    parts = []
    if figures["rows"]:
        parts.append(step_time_view(figures))
    if figures["caching"]:
        parts.append(_caching_view(figures))
    view = View(" ".join(part.headline for part in parts))
    for part in parts:
        view.tables += part.tables
        view.points += part.points
    return view


def study_kinds(caching: dict[str, Any]) -> list[str]:
    """Return the kinds of study that were run. The headline and the plot are about the first."""
    return [kind for kind in _STUDY_KINDS if kind in caching["kinds"]]


def caching_headline(figures: dict[str, Any]) -> str:
    kind = study_kinds(figures["caching"])[0]
    errors = figures["caching"]["kinds"][kind]
    runs = f"{errors['runs']} runs of studies {_STUDY_KINDS[kind]}"
    if figures["leave_out"]:
        runs += ", each fleet left out of the fit"
    medians = [
        f"{errors[key]['median']:.0%} in {name}"
        for key, name in _ERROR_NAMES.items()
        if errors[key]["median"] is not None
    ]
    headline = f"Over {runs}, the median error is {', '.join(medians)}."
    if not errors["losses"]:
        return headline
    verdicts = f"It finds {errors['losses_found']} of {errors['losses']} losses"
    if errors["wins"]:
        verdicts += f", and misses {errors['false_alarms']} of {errors['wins']} wins"
    return f"{headline} {verdicts}."


def caching_table(kind: str, errors: dict[str, Any]) -> Table:
    """Return a row for each study of this kind. Several studies also get a total and a baseline."""
    rows = [
        [name, str(study_errors["runs"]), *caching_error_cells(study_errors)]
        for name, study_errors in errors["sources"].items()
    ]
    if len(rows) > 1:
        rows.append(["all, weighted alike", str(errors["runs"]), *caching_error_cells(errors)])
        rows.append(_naive_baseline_row(errors))
    title = f"Median errors of the studies {_STUDY_KINDS[kind]}:"
    return Table(["study", "runs", *CACHING_ERROR_HEADER], rows, title)


def caching_error_cells(errors: dict[str, Any]) -> list[str]:
    """Return the cells under `CACHING_ERROR_HEADER`."""
    medians = [share(errors[key]["median"]) for key in _ERROR_NAMES]
    losses_found = _count_cell(errors["losses_found"], errors["losses"])
    false_alarms = _count_cell(errors["false_alarms"], errors["wins"])
    return [*medians, losses_found, false_alarms]


def _naive_baseline_row(errors: dict[str, Any]) -> list[str]:
    """Return the errors of guessing the other studies' median, and that caching always wins."""
    guess_errors = [share(errors[key]["guess"]) for key in _ERROR_NAMES]
    losses_found = _count_cell(0, errors["losses"])
    false_alarms = _count_cell(0, errors["wins"])
    return ["the others' median; always yes", "", *guess_errors, losses_found, false_alarms]


def _count_cell(count: int, total: int) -> str:
    return f"{count} of {total}" if total else NONE


def _caching_view(figures: dict[str, Any]) -> View:
    caching = figures["caching"]
    tables = [caching_table(kind, caching["kinds"][kind]) for kind in study_kinds(caching)]
    if caching["runs"] <= MAX_LISTED_RUNS:
        tables.append(_runs_table(caching["rows"]))
    points = []
    if not figures["leave_out"]:
        points.append(
            "The constants may have been fitted to these studies; --leave-out study gives unseen "
            "errors."
        )
    return View(caching_headline(figures), tables, points)


def _runs_table(runs: list[dict[str, Any]]) -> Table:
    rows = [
        [
            run["study"],
            run["arm"],
            str(run["stage"] or "all"),
            *_measured_and_predicted(run["ttft_s"], seconds),
            *_measured_and_predicted(run["speedup"], number),
        ]
        for run in runs
    ]
    header = ["study", "arm", "stage", "TTFT", "predicted", "speed-up", "predicted"]
    return Table(header, rows, text_columns=3)


def _measured_and_predicted(
    pair: dict[str, float] | None, format_value: Callable[[float], str]
) -> list[str]:
    if not pair:
        return [NONE, NONE]
    return [format_value(pair["measured"]), format_value(pair["predicted"])]
