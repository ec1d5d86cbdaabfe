"""Predicted against measured."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from sim.decision.calibration.caching import CachingRow, predict, with_speedups
from sim.decision.calibration.caching_runs import Arm, is_study_file, read_arms
from sim.decision.calibration.fit import by_hardware, fit, from_priors
from sim.decision.calibration.joint_fit import (
    Constants,
    Linearization,
    linearize,
    solve,
    starting_constants,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.measurements import Setup, read_measurements
from sim.decision.calibration.published import left_out_constants, published_studies
from sim.decision.calibration.replay import Replay
from sim.decision.calibration.scoreboard import caching_figures
from sim.decision.runner.progress import Progress, Tally, silent
from sim.decision.runner.runner import Runner
from sim.decision.runner.study import Study, call, together
from sim.errors import InputError, suggest
from sim.inputs.spec.hardware import Performance

Row = dict[str, Any]
ERROR_KEYS = ("ttft_error", "tpot_error", "throughput_error")
LEAVE_OUT = ("tensor_parallel", "model", "study")


@dataclass
class ValidationResult:
    rows: list[Row]
    leave_out: str | None
    caching_rows: list[CachingRow] = field(default_factory=list)

    @property
    def groups(self) -> list[dict[str, Any]]:
        """The errors of each model on each accelerator."""
        grouped = defaultdict(list)
        for row in self.rows:
            grouped[row["model"], row["hardware"]].append(row)
        return [
            {"model": model, "hardware": on, **errors(rows)}
            for (model, on), rows in grouped.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        models = {
            name: errors([r for r in self.rows if r["model"] == name])
            for name in sorted({r["model"] for r in self.rows})
        }
        return {
            "leave_out": self.leave_out,
            **errors(self.rows),
            "models": models,
            "groups": self.groups,
            "rows": self.rows,
            "caching": caching_figures(self.caching_rows) if self.caching_rows else None,
        }


def compare(replay: Replay) -> Row:
    run = replay.run
    row = run.labels | {
        "measured_ttft_s": run.ttft_s,
        "predicted_ttft_s": replay.ttft_s,
        "ttft_error": replay.ttft_s / run.ttft_s - 1
        if run.ttft_s and run.ttft_comparable
        else None,
        "measured_tpot_s": run.tpot_s,
        "predicted_tpot_s": run.tpot_s and replay.tpot_s,
        "tpot_error": run.tpot_s and replay.tpot_s / run.tpot_s - 1,
        "measured_output_tokens_per_s": run.output_tokens_per_s,
        "predicted_output_tokens_per_s": replay.output_tokens_per_s,
        "throughput_error": run.output_tokens_per_s
        and replay.output_tokens_per_s / run.output_tokens_per_s - 1,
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


def errors(rows: Sequence[Row]) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "runs": len(rows),
        "doubted": sum(bool(row["doubt"]) for row in rows),
    }
    for key in ERROR_KEYS:
        sizes = [abs(row[key]) for row in rows if row[key] is not None and not row["doubt"]]
        summary[key] = {
            "median": median(sizes) if sizes else None,
            "worst": max(sizes, default=None),
        }
    return summary


def validate(
    *paths: str | Path,
    model: str | None = None,
    hardware: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    leave_out: str | None = None,
    progress: Progress = silent,
) -> ValidationResult:
    """Replay measured runs in the engine with the profiles as they are.

    With `leave_out` (`tensor_parallel` or `model`) each run is instead predicted by constants
    fitted afresh, from the priors, to the runs on its accelerator that differ from it in that. With
    `study`, each caching study is predicted by accelerators and connectors fitted afresh to all
    other files and to the studies of other fleets.

    Without paths it runs the published studies, each with the stored constants of a fit that left
    its fleet out.
    """
    if not paths:
        if model or hardware or overrides or leave_out not in (None, "study"):
            raise InputError(
                "the published studies are run as they are; name a file, or remove the other "
                "options"
            )
        study = predict_by_fleet(read_arms(published_studies(), {}), left_out_constants())
        return ValidationResult([], "study", Runner(progress=progress).drive(study))
    if leave_out not in (None, *LEAVE_OUT):
        raise InputError(
            f"leave_out: cannot leave out '{leave_out}'; {suggest(leave_out, LEAVE_OUT)}"
        )
    runs, arms = read_all(paths, Setup(model, hardware, overrides or {}))
    if (leave_out == "study") != bool(arms) and leave_out:
        raise InputError(
            "leave_out: `study` is for files of caching studies, and the others are for step-time "
            "runs alone"
        )
    if leave_out == "study":
        return ValidationResult(
            [], leave_out, Runner(progress=progress).drive(unseen_studies(arms, runs))
        )
    tally, rows = Tally(progress, len(runs)), []
    if leave_out is None:
        for run in runs:
            rows.append(compare(Replay(run, run.scenario.hardware.performance)))
            tally()
        return ValidationResult(
            rows, None, Runner(progress=progress).drive(predict_all(arms, None))
        )
    groups = Runner(progress=progress).drive(
        together(unseen_runs(group, leave_out) for group in by_hardware(runs))
    )
    return ValidationResult([row for group in groups for row in group], leave_out)


def unseen_runs(
    runs: list[MeasuredRun], *keys: str, unfitted: Sequence[MeasuredRun] = ()
) -> Study[list[Row]]:
    """Predict each run by a fit to those that differ from it in the labels `keys`, and are not
    `unfitted`.
    """
    left_out = set(map(id, unfitted))
    priors = from_priors(runs[0].scenario.hardware.performance).model_copy(
        update={"current_expert_gain": None}
    )
    values = [tuple(labels[key] for key in keys) for labels in (run.labels for run in runs)]

    def unseen(value: Any) -> Study[list[Row]]:
        seen = [
            run
            for run, its in zip(runs, values, strict=True)
            if its != value and id(run) not in left_out
        ]
        return call(
            _predicted,
            seen,
            [run for run, its in zip(runs, values, strict=True) if its == value],
            priors,
        )

    parts = yield from together(map(unseen, dict.fromkeys(values)))
    return [row for part in parts for row in part]


def _predicted(
    seen: list[MeasuredRun], unseen: list[MeasuredRun], priors: Performance
) -> list[Row]:
    constants = fit(seen, priors).performance
    return [compare(Replay(run, constants)) for run in unseen]


def read_all(paths: Sequence[str | Path], setup: Setup) -> tuple[list[MeasuredRun], list[Arm]]:
    """Return the step-time runs of the files, and the arms of their caching studies."""
    tables, studies = (
        [path for path in paths if is_study_file(path) == kind] for kind in (False, True)
    )
    named = {
        key: value for key, value in (("model", setup.model), ("hardware", setup.hardware)) if value
    }
    return read_measurements(tables, setup) if tables or not studies else [], read_arms(
        studies, {**named, **setup.overrides}
    )


def predict_all(arms: Sequence[Arm], constants: Constants | None) -> Study[list[CachingRow]]:
    return predict_by_fleet(arms, {arm.fleet: constants for arm in arms})


def unseen_studies(arms: list[Arm], runs: list[MeasuredRun]) -> Study[list[CachingRow]]:
    start = yield from starting_constants(arms, runs, afresh=True)
    linearizations = yield from linearize(arms, runs, start)
    return (yield from predict_by_fleet(arms, fits_without_each_fleet(arms, start, linearizations)))


def fits_without_each_fleet(
    arms: list[Arm], start: Constants, linearizations: list[Linearization]
) -> dict[str, Constants]:
    def without(fleet: str) -> Constants:
        seen = [each for each in linearizations if each.fleet != fleet]
        return start.changed(solve(seen, start)).used_by(
            [arm for arm in arms if arm.fleet == fleet]
        )

    return {fleet: without(fleet) for fleet in dict.fromkeys(arm.fleet for arm in arms)}


def predict_by_fleet(
    arms: Sequence[Arm], constants: Mapping[str, Constants | None]
) -> Study[list[CachingRow]]:
    """A fleet whose constants are None keeps those of its profiles."""
    parts = yield from together(
        predict(arm, own.in_scenario(arm.scenario) if (own := constants[arm.fleet]) else None)
        for arm in arms
    )
    return with_speedups([row for part in parts for row in part])
