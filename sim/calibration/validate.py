"""Predicted against measured."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from sim.calibration.fit import fit, from_priors
from sim.calibration.measurements import Measured, Setup, read_measurements
from sim.calibration.replay import Replay
from sim.errors import InputError, suggest
from sim.experiment.progress import Progress, Tally, silent
from sim.experiment.runner import Runner
from sim.experiment.study import call, together

Row = dict[str, Any]
LEAVE_OUT = ("tensor_parallel", "model")


@dataclass
class ValidationResult:
    rows: list[Row]
    leave_out: str | None

    @property
    def groups(self) -> list[dict[str, Any]]:
        """The errors of each model on each accelerator."""
        grouped = defaultdict(list)
        for row in self.rows:
            grouped[row["model"], row["hardware"]].append(row)
        return [{"model": model, "hardware": on, **errors(rows)} for (model, on), rows in grouped.items()]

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
        }


def compare(replay: Replay) -> Row:
    run = replay.run
    row = run.labels | {
        "measured_ttft_s": run.ttft_s,
        "predicted_ttft_s": replay.ttft_s,
        "ttft_error": replay.ttft_s / run.ttft_s - 1 if run.ttft_comparable else None,
        "measured_tpot_s": run.tpot_s,
        "predicted_tpot_s": replay.tpot_s,
        "tpot_error": replay.tpot_s / run.tpot_s - 1,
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
    summary: dict[str, Any] = {"runs": len(rows)}
    for key in ("ttft_error", "tpot_error"):
        sizes = [abs(row[key]) for row in rows if row[key] is not None]
        summary[key] = {"median": median(sizes) if sizes else None, "worst": max(sizes, default=None)}
    return summary


def by_hardware(runs: Sequence[Measured]) -> list[list[Measured]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.scenario.hardware.name].append(run)
    return list(grouped.values())


def validate(
    *paths: str | Path,
    model: str | None = None,
    hardware: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    leave_out: str | None = None,
    progress: Progress = silent,
) -> ValidationResult:
    """Replay measured runs in the engine with the profiles as they are.

    With `leave_out` (`tensor_parallel` or `model`) each run is instead predicted by constants fitted afresh, from
    the priors, to the runs on its accelerator that differ from it in that.
    """
    if leave_out not in (None, *LEAVE_OUT):
        raise InputError(f"leave_out: cannot leave out '{leave_out}'; {suggest(leave_out, LEAVE_OUT)}")
    runs = read_measurements(paths, Setup(model, hardware, overrides or {}))
    tally, rows = Tally(progress, len(runs)), []
    if leave_out is None:
        for run in runs:
            rows.append(compare(Replay(run, run.scenario.hardware.performance)))
            tally()
        return ValidationResult(rows, None)
    groups = Runner(progress=progress).drive(together(call(_unseen, group, leave_out) for group in by_hardware(runs)))
    return ValidationResult([row for group in groups for row in group], leave_out)


def _unseen(runs: list[Measured], key: str) -> list[Row]:
    priors = from_priors(runs[0].scenario.hardware.performance)
    values = [run.labels[key] for run in runs]
    rows = []
    for value in dict.fromkeys(values):
        seen = [run for run, its in zip(runs, values, strict=True) if its != value]
        constants = fit(seen, priors).performance if seen else priors
        rows += [compare(Replay(run, constants)) for run, its in zip(runs, values, strict=True) if its == value]
    return rows
