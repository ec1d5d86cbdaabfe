"""Hardware profiles fitted to measured runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sim.decision.calibration import fit as fitting
from sim.decision.calibration.caching_runs import Arm
from sim.decision.calibration.joint_fit import (
    CONNECTOR_PRIORS,
    Constant,
    linearize,
    profiles_of,
    solve,
    starting_constants,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.measurements import Setup
from sim.decision.calibration.replay import Replay
from sim.decision.calibration.scoreboard import caching_errors
from sim.decision.calibration.validate import ERROR_KEYS, compare, errors, predict_all, read_all
from sim.decision.runner.progress import Progress, silent
from sim.decision.runner.runner import Runner
from sim.decision.runner.study import Study, call, together
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.hardware import Hardware, Performance

# A profile's compute error is what 80% of its runs stay within. With few runs that is only the
# fit's own residue, so it is never put below this.
_ERROR_QUANTILE = 80
_LEAST_ERROR = 0.05
_ENOUGH_RUNS = 10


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
    """A profile for each accelerator and connector in the files, starting from its constants or
    `from_priors`.
    """
    runs, arms = read_all(paths, Setup(model, hardware, overrides or {}))
    origin = ", ".join(Path(path).name for path in paths)
    return Runner(progress=progress).drive(_calibrate(runs, arms, from_priors, origin))


def _calibrate(
    runs: list[MeasuredRun], arms: list[Arm], afresh: bool, origin: str
) -> Study[CalibrationResult]:
    own = yield from starting_constants(arms, [], afresh=afresh)
    start = yield from starting_constants(arms, runs, afresh=afresh)
    values = solve((yield from linearize(arms, runs, start)), start)
    fitted = start.changed(values)
    profiles = profiles_of(arms, runs)
    entries = []
    for name, hardware in profiles.items():
        its_runs = [run for run in runs if run.scenario.hardware.name == name]
        before = fitting.from_priors(hardware.performance) if afresh else hardware.performance
        entries.append(call(_profile, hardware, its_runs, before, fitted.hardware[name], origin))
    result = CalibrationResult((yield from together(entries)))
    if arms:
        rows = yield from together([predict_all(arms, own), predict_all(arms, fitted)])
        result.caching = dict(zip(("before", "after"), map(caching_errors, rows), strict=True))
        result.connectors = [
            _connector(name, spec, values, origin) for name, spec in fitted.connectors.items()
        ]
    return result


def _profile(
    hardware: Hardware,
    runs: list[MeasuredRun],
    start: Performance,
    fitted: Performance,
    origin: str,
) -> dict[str, Any]:
    before, after = (
        [compare(Replay(run, constants)) for run in runs] for constants in (start, fitted)
    )
    sizes = [
        abs(row[key])
        for row in after
        for key in ERROR_KEYS
        if row[key] is not None and not row["doubt"]
    ]
    least = _LEAST_ERROR if len(runs) >= _ENOUGH_RUNS else start.compute_error
    stated = {
        "compute_error": round(
            min(1.0, max(least, float(np.percentile(sizes or 0, _ERROR_QUANTILE)))), 2
        ),
        "source": f"fitted by `calibrate` to {origin}; bandwidth_error: assumption",
    }
    keys = {name: Performance.model_fields[name].alias or name for name in fitting.PRIORS}
    moved = [name for name in keys if getattr(fitted, name) != getattr(start, name)]
    # The errors that were measured for each kind of model were those of other constants.
    profile = hardware.model_copy(
        update={"performance": fitted.model_copy(update=stated), "checked": None}
    )
    return {
        "hardware": hardware.name,
        "before": errors(before),
        "after": errors(after),
        "fitted": [keys[name] for name in moved],
        "undetermined": [
            key
            for name, key in keys.items()
            if name not in moved and getattr(start, name) is not None
        ],
        "start": start.to_dict(),
        "profile": profile.to_dict(),
    }


def _connector(
    name: str, spec: ConnectorSpec, values: Mapping[Constant, float], origin: str
) -> dict[str, Any]:
    keys = {
        cost: ConnectorSpec.model_fields[cost].alias or cost
        for cost in CONNECTOR_PRIORS
        if getattr(spec, cost)
    }
    stated = {
        "name": name,
        "error": None,
        "source": f"{spec.source}; costs fitted by `calibrate` to {origin}",
    }
    return {
        "connector": name,
        "fitted": [key for cost, key in keys.items() if Constant(name, cost) in values],
        "undetermined": [key for cost, key in keys.items() if Constant(name, cost) not in values],
        "profile": spec.model_copy(update=stated).to_dict(),
    }
