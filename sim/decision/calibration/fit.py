"""Fit the step-time constants of one accelerator to measured runs.

This is a robust least-squares fit with a log-normal prior on each constant. The solver works on
z-scores. A constant's z-score is log(value / starting value) over its prior's `log_std`. Only the
constants that the runs "determine" are changed: those about which they say more than the prior.

The solver does not work on runs, but on their "recordings", which predict a run quickly under
other constants (see `replay.py`).
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.replay import Recording, record
from sim.inputs.spec.hardware import Performance

Floats = NDArray[np.float64]


class Prior(NamedTuple):
    """What is expected of a constant before any measurement."""

    value: float
    log_std: float  # the standard deviation of the constant's logarithm


# The keys are fields of `Performance`.
PRIORS = {
    "linear_flops_share": Prior(0.7, 0.2),
    "narrow_flops_share": Prior(0.6, 0.25),
    "linear_bandwidth_share": Prior(0.85, 0.15),
    "attention_flops_share": Prior(0.55, 0.5),
    "attention_bandwidth_share": Prior(0.85, 0.2),
    "narrow_attention_bandwidth_share": Prior(0.7, 0.3),
    "narrow_expert_share": Prior(0.5, 0.5),
    "wide_expert_share": Prior(0.7, 0.4),
    "fp4_expert_share": Prior(0.5, 0.5),
    "current_expert_gain": Prior(1.5, 0.5),
    "expert_spread": Prior(0.7, 0.3),
    "elementwise_passes": Prior(20, 0.7),
    "allreduce_bandwidth_share": Prior(0.6, 0.35),
    "allreduce_s": Prior(4e-6, 0.7),
    "layer_s": Prior(50e-6, 0.7),
    "expert_layer_s": Prior(20e-6, 0.7),
    "extra_kernels_s": Prior(30e-6, 0.7),
    "all_to_all_s": Prior(6e-6, 0.7),
    "launch_s": Prior(400e-6, 0.7),
    "sequence_s": Prior(10e-6, 1.0),
    "request_s": Prior(15e-3, 0.7),
    "tokenize_s": Prior(2e-6, 1.0),
}
# The fit has a round for each of these multiples of the runs' noise. Errors beyond that multiple
# count as outliers. The first rounds are lenient, because until the constants have moved, even
# sound runs have large errors.
_OUTLIER_SCALES = (4, 2, 1)
# The finite-difference step in a constant's logarithm. It is wide enough to pass over the small
# jumps in the engine's results, and is taken downwards because a share cannot exceed 1.
_LOG_STEP = 0.02
_MAX_FLOPS_SHARE = 0.85  # an assumption: kernels do not sustain more of a data sheet's peak
BOUND_CLEARANCE = 1e-9  # the solver must start strictly inside its bounds


@dataclass(frozen=True)
class Fit:
    performance: Performance
    fitted: list[str]  # the names of the constants that the runs determined


def from_priors(performance: Performance) -> Performance:
    """Reset the constants to their priors. An optional one is unset until a run determines it."""
    values: dict[str, float | None] = {}
    for name, prior in PRIORS.items():
        is_required = Performance.model_fields[name].is_required()
        values[name] = prior.value if is_required else None
    # The gain of newer expert kernels is kept, since it belongs to the software and not the chip.
    values["current_expert_gain"] = performance.current_expert_gain
    return performance.model_copy(update=values)


def by_hardware(runs: Sequence[MeasuredRun]) -> list[list[MeasuredRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.scenario.hardware.name].append(run)
    return list(groups.values())


def fit(runs: Sequence[MeasuredRun], start: Performance) -> Fit:
    """Fit with the priors centred on `start`. Undetermined constants keep their values from it."""
    trusted_runs = [run for run in runs if not run.doubt]
    result = Fit(start, fitted=[])
    if not trusted_runs:
        return result
    for outlier_scale in _OUTLIER_SCALES:
        # A recording is accurate only near the constants that it was made with.
        recordings = [record(run, result.performance) for run in trusted_runs]
        result = _fit_recordings(recordings, start, result.performance, outlier_scale)
    return result


class _ZScale:
    """Converts between the values of some constants and their z-scores."""

    def __init__(self, start: Performance, names: list[str]) -> None:
        self._start = start
        self._names = names
        self._centres = self._values_in(start)
        self._ceilings = np.maximum([_ceiling(name) for name in names], self._centres)
        self.log_stds = np.array([PRIORS[name].log_std for name in names])

    def _values_in(self, performance: Performance) -> Floats:
        """Return the constants' values, with the prior's value for any that is unset or zero."""
        return np.array([getattr(performance, name) or PRIORS[name].value for name in self._names])

    def z_scores(self, performance: Performance) -> Floats:
        return np.asarray(np.log(self._values_in(performance) / self._centres) / self.log_stds)

    def max_z_scores(self) -> Floats:
        return np.asarray(np.log(self._ceilings / self._centres) / self.log_stds)

    def performance(self, z_scores: Floats) -> Performance:
        values = np.minimum(self._centres * np.exp(z_scores * self.log_stds), self._ceilings)
        return self._start.model_copy(update=dict(zip(self._names, values.tolist(), strict=True)))


def _fit_recordings(
    recordings: Sequence[Recording], start: Performance, guess: Performance, outlier_scale: float
) -> Fit:
    """Make one round of the fit. The priors are centred on `start`.

    The solver begins at `guess`, which is the result of the previous round.
    """
    names = _determined_constants(recordings, start, guess)
    if not names:
        return Fit(start, fitted=[])
    scale = _ZScale(start, names)

    def residuals(z_scores: Floats) -> Floats:
        errors = _scaled_errors(recordings, scale.performance(z_scores))
        run_residuals = outlier_scale * cauchy_residuals(errors / outlier_scale)
        return np.concatenate((run_residuals, z_scores))  # the z-scores are the priors' residuals

    max_z_scores = scale.max_z_scores()
    first_z_scores = np.minimum(scale.z_scores(guess), max_z_scores - BOUND_CLEARANCE)
    solution = least_squares(
        residuals,
        first_z_scores,
        jac=lambda z_scores: _jacobian(residuals, z_scores, scale.log_stds),
        bounds=(-np.inf, max_z_scores),
        ftol=1e-3,
        max_nfev=20,
    )
    best = scale.performance(solution.x)
    rounded = {name: to_three_digits(getattr(best, name)) for name in names}
    return Fit(start.model_copy(update=rounded), names)


def _determined_constants(
    recordings: Sequence[Recording], start: Performance, guess: Performance
) -> list[str]:
    names = list(PRIORS)
    scale = _ZScale(start, names)

    def errors(z_scores: Floats) -> Floats:
        return _scaled_errors(recordings, scale.performance(z_scores))

    jacobian = _jacobian(errors, scale.z_scores(guess), scale.log_stds)
    return [names[column] for column in determined_columns(jacobian)]


def _ceiling(name: str) -> float:
    if name.endswith("_flops_share"):
        return _MAX_FLOPS_SHARE
    if is_share(name):
        return 1.0
    return math.inf


def is_share(name: str) -> bool:
    """Return whether this constant, of an accelerator or a connector, lies between 0 and 1."""
    return name.endswith(("_share", "_spread", "_stall"))


def to_three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def cauchy_residuals(errors: Floats) -> Floats:
    """Return residuals whose squares are a Cauchy loss, under which outliers count for little."""
    return np.asarray(np.sign(errors) * np.sqrt(2 * np.log1p(errors**2)))


def errors_and_slopes(
    runs: Sequence[MeasuredRun], performance: Performance
) -> tuple[Floats, Floats]:
    """Return the runs' scaled errors, and their derivatives by the logarithm of each constant.

    The derivatives have a row for each error, and a column for each entry of `PRIORS`.
    """
    recordings = [record(run, performance) for run in runs if not run.doubt]
    errors = _scaled_errors(recordings, performance)
    columns = []
    for name in PRIORS:
        value = getattr(performance, name)
        if value:  # a constant that is unset or zero cannot be lowered, so its slopes are 0
            value /= math.exp(_LOG_STEP)
        lowered_errors = _scaled_errors(recordings, performance.model_copy(update={name: value}))
        columns.append((errors - lowered_errors) / _LOG_STEP)
    return errors, np.column_stack(columns)


def _scaled_errors(recordings: Sequence[Recording], performance: Performance) -> Floats:
    """Return log(predicted / measured) for every measured figure, in units of its run's noise."""
    errors = []
    for recording in recordings:
        for ratio in recording.ratios(performance):
            errors.append(math.log(ratio) / recording.run.noise)
    return np.array(errors)


def _jacobian(function: Callable[[Floats], Floats], z_scores: Floats, log_stds: Floats) -> Floats:
    """Return the derivatives of `function` by each z-score, from backward differences."""
    values = function(z_scores)
    columns = []
    for index, step in enumerate(_LOG_STEP / log_stds):
        lowered = z_scores.copy()
        lowered[index] -= step
        columns.append((values - function(lowered)) / step)
    return np.column_stack(columns)


def determined_columns(jacobian: Floats) -> list[int]:
    """Return the columns of the constants about which the runs say more than the priors do.

    "Information" is Fisher information, the inverse of a variance. The Jacobian is by z-scores, so
    a prior carries an information of 1. The constants are chosen greedily, and each choice removes
    the information that it explains from the others. So if two constants have the same effect on
    the runs, the second gets little credit for it.

    For example, with the Jacobian [[3, 2]] the two constants have an information of 9 and 4. The
    first is chosen. That leaves the second with 4 - 6 * 6 / (1 + 9) = 0.4, which is less than 1.
    """
    information = jacobian.T @ jacobian
    all_columns = set(range(len(information)))
    chosen: list[int] = []
    while len(chosen) < len(all_columns):
        remaining = all_columns - set(chosen)
        best = max(remaining, key=lambda column: information[column, column])
        if information[best, best] < 1:
            break
        chosen.append(best)
        # A Schur complement. The 1 is the information of the chosen constant's prior.
        explained = np.outer(information[best], information[best]) / (1 + information[best, best])
        information = information - explained
    return sorted(chosen)
