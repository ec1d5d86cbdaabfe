"""The `validate` command: compare the simulator's predictions with measurements.

With `leave_out` it cross-validates: each measurement is predicted by a fit that did not see it.

A "step-time run" is one serving benchmark with a measured TTFT, TPOT or throughput. A "caching
study" measures one workload in several set-ups, its "arms". A "fleet" is the machines that some
studies ran on.

The type `Study` is not a caching study. It is a generator whose `yield from` asks the runner for
simulations and waits for the results.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from sim.decision.calibration.caching import CachingRow, add_speedups, predict
from sim.decision.calibration.caching_runs import Arm, is_study_file, read_arms
from sim.decision.calibration.constants import Constants
from sim.decision.calibration.fit import by_hardware, fit, from_priors
from sim.decision.calibration.joint_fit import (
    Linearization,
    linearize,
    solve,
    starting_constants,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.measurements import read_measurements
from sim.decision.calibration.published import left_out_constants, published_studies
from sim.decision.calibration.replay import Replay
from sim.decision.calibration.run_builder import Setup
from sim.decision.calibration.scoreboard import caching_figures
from sim.decision.runner.progress import Progress, Tally, silent
from sim.decision.runner.runner import Runner
from sim.decision.runner.study import Study, call, joined
from sim.errors import InputError, suggest
from sim.inputs.spec.hardware import Performance

Row = dict[str, Any]  # a step-time run's labels, with its measured and predicted figures
ERROR_KEYS = ("ttft_error", "tpot_error", "throughput_error")
_LEAVE_OUT_CHOICES = ("tensor_parallel", "model", "study")


@dataclass
class ValidationResult:
    rows: list[Row]  # of the step-time runs
    leave_out: str | None
    caching_rows: list[CachingRow] = field(default_factory=list)

    @property
    def groups(self) -> list[dict[str, Any]]:
        """The errors of each model on each accelerator."""
        rows_by_group = defaultdict(list)
        for row in self.rows:
            rows_by_group[row["model"], row["hardware"]].append(row)
        return [
            {"model": model, "hardware": hardware, **errors(rows)}
            for (model, hardware), rows in rows_by_group.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        errors_by_model = {}
        for model in sorted({row["model"] for row in self.rows}):
            errors_by_model[model] = errors([row for row in self.rows if row["model"] == model])
        return {
            "leave_out": self.leave_out,
            **errors(self.rows),
            "models": errors_by_model,
            "groups": self.groups,
            "rows": self.rows,
            "caching": caching_figures(self.caching_rows) if self.caching_rows else None,
        }


def validate(
    *paths: str | Path,
    model: str | None = None,
    hardware: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    leave_out: str | None = None,
    progress: Progress = silent,
) -> ValidationResult:
    """Simulate the measured runs in the files, and report the errors of the predictions.

    By default the hardware profiles are used as they are. `leave_out` fits them again from the
    priors, without the measurement that is being predicted:

    - `tensor_parallel` or `model`: the fit sees only the runs on the same accelerator that have
      another tensor parallelism, or another model.
    - `study`: the fit sees all step-time runs, and the caching studies of other fleets.

    Without paths, each published study is predicted by the stored fit that left its fleet out.
    """
    if not paths:
        if model or hardware or overrides or leave_out not in (None, "study"):
            raise InputError(
                "the published studies are run as they are; name a file, or remove the other "
                "options"
            )
        return _validate_published_studies(progress)
    if leave_out is not None and leave_out not in _LEAVE_OUT_CHOICES:
        hint = suggest(leave_out, _LEAVE_OUT_CHOICES)
        raise InputError(f"leave_out: cannot leave out '{leave_out}'; {hint}")

    runs, arms = read_runs_and_arms(paths, Setup(model, hardware, overrides or {}))
    if leave_out is None:
        return _validate_profiles(runs, arms, progress)
    if leave_out == "study" and arms:
        caching_rows = Runner(progress=progress).drive(_unseen_studies(arms, runs))
        return ValidationResult(rows=[], leave_out=leave_out, caching_rows=caching_rows)
    if leave_out != "study" and not arms:
        predictions = joined(unseen_runs(group, leave_out) for group in by_hardware(runs))
        return ValidationResult(Runner(progress=progress).drive(predictions), leave_out)
    raise InputError(
        "leave_out: `study` is for files of caching studies, and the others are for step-time "
        "runs alone"
    )


def _validate_published_studies(progress: Progress) -> ValidationResult:
    arms = read_arms(published_studies(), overrides={})
    caching_rows = Runner(progress=progress).drive(predict_by_fleet(arms, left_out_constants()))
    return ValidationResult(rows=[], leave_out="study", caching_rows=caching_rows)


def _validate_profiles(
    runs: list[MeasuredRun], arms: list[Arm], progress: Progress
) -> ValidationResult:
    report_run_done = Tally(progress, len(runs))
    rows = []
    for run in runs:
        rows.append(compare(Replay(run, run.scenario.hardware.performance)))
        report_run_done()
    caching_rows = Runner(progress=progress).drive(predict_all(arms, constants=None))
    return ValidationResult(rows, leave_out=None, caching_rows=caching_rows)


def read_runs_and_arms(
    paths: Sequence[str | Path], setup: Setup
) -> tuple[list[MeasuredRun], list[Arm]]:
    """Return the step-time runs in the files, and the arms of their caching studies."""
    study_paths = [path for path in paths if is_study_file(path)]
    run_paths = [path for path in paths if not is_study_file(path)]
    runs = []
    if run_paths or not study_paths:  # with no file at all, the reader raises the error
        runs = read_measurements(run_paths, setup)

    overrides = {}
    if setup.model:
        overrides["model"] = setup.model
    if setup.hardware:
        overrides["hardware"] = setup.hardware
    return runs, read_arms(study_paths, {**overrides, **setup.overrides})


def compare(replay: Replay) -> Row:
    """Return the measured and the predicted figures of a step-time run, side by side."""
    run = replay.run
    ttft_error = None
    if run.ttft_s and run.ttft_comparable:
        ttft_error = _relative_error(replay.ttft_s, run.ttft_s)
    row = run.labels | {
        "measured_ttft_s": run.ttft_s,
        "predicted_ttft_s": replay.ttft_s,
        "ttft_error": ttft_error,
        "measured_tpot_s": run.tpot_s,
        "predicted_tpot_s": replay.tpot_s if run.tpot_s else None,
        "tpot_error": _relative_error(replay.tpot_s, run.tpot_s),
        "measured_output_tokens_per_s": run.output_tokens_per_s,
        "predicted_output_tokens_per_s": replay.output_tokens_per_s,
        "throughput_error": _relative_error(replay.output_tokens_per_s, run.output_tokens_per_s),
    }
    if run.requests:
        ttfts_s, e2es_s = np.array(run.requests).T
        row["requests"] = {
            "measured_ttft_s": ttfts_s.tolist(),
            "predicted_ttft_s": replay.ttfts_s.tolist(),
            "median_ttft_error": float(np.median(np.abs(replay.ttfts_s / ttfts_s - 1))),
            "median_e2e_error": float(np.median(np.abs(replay.e2es_s / e2es_s - 1))),
        }
    return row


def _relative_error(predicted: float, measured: float | None) -> float | None:
    if not measured:
        return None  # there is nothing to divide by
    return predicted / measured - 1


def errors(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the median and the worst absolute error of each figure."""
    doubted_rows = [row for row in rows if row["doubt"]]
    summary: dict[str, Any] = {"runs": len(rows), "doubted": len(doubted_rows)}
    for key in ERROR_KEYS:
        absolute_errors = trusted_errors(rows, key)
        if absolute_errors:
            summary[key] = {"median": median(absolute_errors), "worst": max(absolute_errors)}
        else:
            summary[key] = {"median": None, "worst": None}
    return summary


def trusted_errors(rows: Sequence[Row], key: str) -> list[float]:
    """Return the absolute errors under one of `ERROR_KEYS`, leaving out runs with a `doubt`."""
    return [abs(row[key]) for row in rows if row[key] is not None and not row["doubt"]]


def unseen_runs(
    runs: list[MeasuredRun], *keys: str, unfitted: Sequence[MeasuredRun] = ()
) -> Study[list[Row]]:
    """Cross-validate step-time runs on one accelerator.

    The runs are grouped by their labels under `keys`, and each group is predicted by a fit to the
    other groups. The runs in `unfitted` are predicted too, but no fit sees them.
    """
    priors = from_priors(runs[0].scenario.hardware.performance)
    # `from_priors` keeps this constant, but its value may come from the runs that are held out.
    priors = priors.model_copy(update={"current_expert_gain": None})
    groups = defaultdict(list)
    for run in runs:
        labels = run.labels
        groups[tuple(labels[key] for key in keys)].append(run)

    folds = []
    for held_out in groups.values():
        excluded_ids = {id(run) for run in [*held_out, *unfitted]}
        training_runs = [run for run in runs if id(run) not in excluded_ids]
        folds.append(call(_fit_and_predict, training_runs, held_out, priors))
    return (yield from joined(folds))


def _fit_and_predict(
    training_runs: list[MeasuredRun], held_out: list[MeasuredRun], priors: Performance
) -> list[Row]:
    performance = fit(training_runs, priors).performance
    return [compare(Replay(run, performance)) for run in held_out]


def _unseen_studies(arms: list[Arm], runs: list[MeasuredRun]) -> Study[list[CachingRow]]:
    """Cross-validate caching studies, leaving out one fleet at a time."""
    start = yield from starting_constants(arms, runs, afresh=True)
    linearizations = yield from linearize(arms, runs, start)
    constants_by_fleet = fits_without_each_fleet(arms, start, linearizations)
    return (yield from predict_by_fleet(arms, constants_by_fleet))


def fits_without_each_fleet(
    arms: list[Arm], start: Constants, linearizations: list[Linearization]
) -> dict[str, Constants]:
    """Return, for each fleet, its constants as fitted to all the other measurements."""
    constants_by_fleet = {}
    for fleet in dict.fromkeys(arm.fleet for arm in arms):
        training_figures = [figure for figure in linearizations if figure.fleet != fleet]
        fitted = start.changed(solve(training_figures, start))
        fleet_arms = [arm for arm in arms if arm.fleet == fleet]
        constants_by_fleet[fleet] = fitted.used_by(fleet_arms)
    return constants_by_fleet


def predict_all(arms: Sequence[Arm], constants: Constants | None) -> Study[list[CachingRow]]:
    """Predict every arm with the same constants, or with None its scenario's own."""
    return predict_by_fleet(arms, {arm.fleet: constants for arm in arms})


def predict_by_fleet(
    arms: Sequence[Arm], constants_by_fleet: Mapping[str, Constants | None]
) -> Study[list[CachingRow]]:
    """Predict each arm with its fleet's constants, or with None its scenario's own."""
    predictions = []
    for arm in arms:
        constants = constants_by_fleet[arm.fleet]
        scenario = constants.in_scenario(arm.scenario) if constants else arm.scenario
        predictions.append(predict(arm, scenario))
    rows = yield from joined(predictions)
    add_speedups(rows)
    return rows
