"""Hardware profiles fitted to measured runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim.calibration import fit as fitting
from sim.calibration.measurements import Measured, Setup, read_measurements
from sim.calibration.replay import Replay
from sim.calibration.validate import by_hardware, compare, errors
from sim.experiment.progress import Progress, silent
from sim.experiment.runner import Runner
from sim.experiment.study import call, together
from sim.spec.hardware import Performance

# A profile's compute error is what 80% of its runs stay within. With few runs that is only the fit's own
# residue, so it is never put below this.
_ERROR_QUANTILE = 80
_LEAST_ERROR = 0.05
_ENOUGH_RUNS = 10


@dataclass
class CalibrationResult:
    profiles: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return {"profiles": self.profiles}


def calibrate(
    *paths: str | Path,
    model: str | None = None,
    hardware: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    from_priors: bool = False,
    progress: Progress = silent,
) -> CalibrationResult:
    """A profile for each accelerator in the files, starting from its constants or `from_priors`."""
    groups = by_hardware(read_measurements(paths, Setup(model, hardware, overrides or {})))
    origin = ", ".join(Path(path).name for path in paths)
    fits = together(call(_calibrate, group, from_priors, origin) for group in groups)
    return CalibrationResult(Runner(progress=progress).drive(fits))


def _calibrate(runs: list[Measured], from_priors: bool, origin: str) -> dict[str, Any]:
    hardware = runs[0].scenario.hardware
    start = fitting.from_priors(hardware.performance) if from_priors else hardware.performance
    result = fitting.fit(runs, start)
    before, after = ([compare(Replay(run, constants)) for run in runs] for constants in (start, result.performance))
    sizes = [abs(row[key]) for row in after for key in ("ttft_error", "tpot_error") if row[key] is not None]
    least = _LEAST_ERROR if len(runs) >= _ENOUGH_RUNS else start.compute_error
    stated = {
        "compute_error": round(min(1.0, max(least, float(np.percentile(sizes, _ERROR_QUANTILE)))), 2),
        "source": f"fitted by `calibrate` to {origin}; bandwidth_error: assumption",
    }
    performance = result.performance.model_copy(update=stated)
    keys = {name: Performance.model_fields[name].alias or name for name in fitting.PRIORS}
    return {
        "hardware": hardware.name,
        "before": errors(before),
        "after": errors(after),
        "fitted": [keys[name] for name in result.fitted],
        "undetermined": [key for name, key in keys.items() if name not in result.fitted],
        "start": start.to_dict(),
        "profile": hardware.model_copy(update={"performance": performance}).to_dict(),
    }
