"""The `calibrate` command: fit hardware profiles and KV connectors to measurements.

There are two kinds of measurement. A "step-time run" is one serving benchmark. A "caching study"
measures one workload in several set-ups, its "arms".

The type `Study` is not a caching study. It is a generator whose `yield from` asks the runner for
simulations or other work, and waits for the results.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sim.decision.calibration import fit
from sim.decision.calibration.caching_runs import Arm
from sim.decision.calibration.constants import CONNECTOR_PRIORS, Constant
from sim.decision.calibration.joint_fit import (
    hardware_profiles,
    linearize,
    solve,
    starting_constants,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.replay import Replay
from sim.decision.calibration.run_builder import Setup
from sim.decision.calibration.scoreboard import caching_errors
from sim.decision.calibration.validate import (
    ERROR_KEYS,
    Row,
    compare,
    errors,
    predict_all,
    read_runs_and_arms,
    trusted_errors,
)
from sim.decision.runner.progress import Progress, silent
from sim.decision.runner.runner import Runner
from sim.decision.runner.study import Study, call, together
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.hardware import Hardware, Performance

# A profile's `compute_error` is this percentile of the errors that are left after the fit.
_ERROR_PERCENTILE = 80
# Those errors understate the error on new runs, so `compute_error` has a floor. With enough runs
# the floor is `_MIN_COMPUTE_ERROR`, and with fewer it is the error that the profile stated before.
_MIN_RUNS_TO_LOWER_ERROR = 10
_MIN_COMPUTE_ERROR = 0.05


@dataclass
class CalibrationResult:
    profiles: list[dict[str, Any]]
    connectors: list[dict[str, Any]] = field(default_factory=list)
    caching: dict[str, Any] | None = None  # the errors on the caching studies, before and after

    def to_dict(self) -> dict[str, Any]:
        return {"profiles": self.profiles, "connectors": self.connectors, "caching": self.caching}


def calibrate(
    *paths: str | Path,
    model: str | None = None,
    hardware: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    from_priors: bool = False,
    progress: Progress = silent,
) -> CalibrationResult:
    """Fit a profile for each accelerator and each connector that the files measure.

    The fit starts from their present constants, or with `from_priors` from generic values.
    """
    runs, arms = read_runs_and_arms(paths, Setup(model, hardware, overrides or {}))
    file_names = ", ".join(Path(path).name for path in paths)
    return Runner(progress=progress).drive(_calibrate(runs, arms, from_priors, file_names))


def _calibrate(
    runs: list[MeasuredRun], arms: list[Arm], from_priors: bool, file_names: str
) -> Study[CalibrationResult]:
    # With no runs, nothing is fitted, so these constants give the errors before the fit.
    unfitted = yield from starting_constants(arms, runs=[], afresh=from_priors)
    # Fit to the step-time runs first, and then refine the result with the caching studies.
    start = yield from starting_constants(arms, runs, afresh=from_priors)
    linearizations = yield from linearize(arms, runs, start)
    fitted_values = solve(linearizations, start)
    fitted = start.changed(fitted_values)

    report_jobs = []
    for name, hardware in hardware_profiles(arms, runs).items():
        hardware_runs = [run for run in runs if run.scenario.hardware.name == name]
        before = hardware.performance
        if from_priors:
            before = fit.from_priors(before)
        after = fitted.hardware[name]
        job = call(_hardware_report, hardware, hardware_runs, before, after, file_names)
        report_jobs.append(job)
    hardware_reports = yield from together(report_jobs)
    if not arms:
        return CalibrationResult(hardware_reports)

    rows_before, rows_after = yield from together(
        [predict_all(arms, unfitted), predict_all(arms, fitted)]
    )
    caching = {"before": caching_errors(rows_before), "after": caching_errors(rows_after)}
    connector_reports = [
        _connector_report(name, connector, fitted_values, file_names)
        for name, connector in fitted.connectors.items()
    ]
    return CalibrationResult(hardware_reports, connector_reports, caching)


def _hardware_report(
    hardware: Hardware,
    runs: list[MeasuredRun],
    start: Performance,
    fitted: Performance,
    file_names: str,
) -> dict[str, Any]:
    """Return the fitted profile, its errors before and after, and which constants were fitted."""
    rows_before = [compare(Replay(run, start)) for run in runs]
    rows_after = [compare(Replay(run, fitted)) for run in runs]
    performance = fitted.model_copy(
        update={
            "compute_error": _compute_error(rows_after, start),
            "source": f"fitted by `calibrate` to {file_names}; bandwidth_error: assumption",
        }
    )
    # `checked` holds errors that were measured with the old constants, so it no longer applies.
    profile = hardware.model_copy(update={"performance": performance, "checked": None})

    fitted_keys = []
    undetermined_keys = []
    for name in fit.PRIORS:
        yaml_key = Performance.model_fields[name].alias or name
        if getattr(fitted, name) != getattr(start, name):
            fitted_keys.append(yaml_key)
        elif getattr(start, name) is not None:
            undetermined_keys.append(yaml_key)
    return {
        "hardware": hardware.name,
        "before": errors(rows_before),
        "after": errors(rows_after),
        "fitted": fitted_keys,
        "undetermined": undetermined_keys,
        "start": start.to_dict(),
        "profile": profile.to_dict(),
    }


def _compute_error(rows: list[Row], start: Performance) -> float:
    """Return the relative error of step times that the fitted profile should state."""
    absolute_errors = []
    for key in ERROR_KEYS:
        absolute_errors += trusted_errors(rows, key)
    observed_error = 0.0
    if absolute_errors:
        observed_error = float(np.percentile(absolute_errors, _ERROR_PERCENTILE))
    floor = _MIN_COMPUTE_ERROR if len(rows) >= _MIN_RUNS_TO_LOWER_ERROR else start.compute_error
    return round(min(1.0, max(floor, observed_error)), 2)


def _connector_report(
    name: str, connector: ConnectorSpec, fitted_values: Mapping[Constant, float], file_names: str
) -> dict[str, Any]:
    """Return the fitted connector, and which of its costs the studies determined."""
    fitted_keys = []
    undetermined_keys = []
    for cost in CONNECTOR_PRIORS:
        if not getattr(connector, cost):
            continue  # this connector does not have the cost
        yaml_key = ConnectorSpec.model_fields[cost].alias or cost
        if Constant(name, cost) in fitted_values:
            fitted_keys.append(yaml_key)
        else:
            undetermined_keys.append(yaml_key)
    source = f"{connector.source}; costs fitted by `calibrate` to {file_names}"
    profile = connector.model_copy(update={"name": name, "error": None, "source": source})
    return {
        "connector": name,
        "fitted": fitted_keys,
        "undetermined": undetermined_keys,
        "profile": profile.to_dict(),
    }
