"""Fit KV connectors, together with the accelerators that they ran on, to caching studies.

A caching study is too slow to simulate inside a solver, and too noisy for fine derivatives. So the
fit has three steps:

1. `starting_constants` fits the accelerators to any step-time runs.
2. `linearize` simulates each study once with those constants, and once more with each constant
   lowered. That makes each error a linear function of the constants' logarithms.
3. `solve` fits the constants to those linear functions.

Which simulations are made does not depend on what a study measured. So a study whose
linearizations are left out of `solve` is truly held out.

An "arm" is one set-up of a study, and a "figure" is one measured number, such as a mean TTFT. A
"step-time run" is a single serving benchmark, which says nothing about connectors.

The type `Study` is not a caching study. It is a generator whose `yield from` asks the runner for
simulations or other work, and waits for the results.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from sim.decision.calibration.caching import CachingRow, add_speedups, connector_name, predict
from sim.decision.calibration.caching_runs import Arm
from sim.decision.calibration.constants import CONNECTOR_PRIORS, Constant, Constants
from sim.decision.calibration.fit import (
    BOUND_CLEARANCE,
    PRIORS,
    Floats,
    by_hardware,
    cauchy_residuals,
    determined_columns,
    errors_and_slopes,
    fit,
    from_priors,
    is_share,
    to_three_digits,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.runner.study import Study, call, joined, together
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.hardware import Hardware, Performance
from sim.inputs.spec.scenario import Scenario

# The step-time constants that matter most for the long prompts and full batches of caching studies.
_HARDWARE_CONSTANTS = (
    "linear_flops_share",
    "attention_flops_share",
    "linear_bandwidth_share",
    "attention_bandwidth_share",
)
# The finite-difference step in a constant's logarithm. It grows in proportion for a constant whose
# prior is wider than `_WIDE_LOG_STD`.
_LOG_STEP = 0.15
_WIDE_LOG_STD = 0.4
_NOISE = 0.1  # the expected relative error of a TTFT or a throughput
_GAIN_NOISE = 0.03  # of the ratio of two arms' throughputs, which ran on the same machine
# A source weighs at most as much as this many figures, since more stages add little information.
_MAX_FIGURES_PER_SOURCE = 8
# If a figure's relative change is more than this multiple of a constant's, the figure is at a
# tipping point, such as the onset of overload. No linear function describes it, so it is left out.
_MAX_SLOPE = 4


def hardware_profiles(arms: Sequence[Arm], runs: Sequence[MeasuredRun]) -> dict[str, Hardware]:
    """Return the profile of each accelerator, from the first run or arm that uses it."""
    scenarios = [run.scenario for run in runs] + [arm.scenario for arm in arms]
    profiles: dict[str, Hardware] = {}
    for scenario in scenarios:
        profiles.setdefault(scenario.hardware.name, scenario.hardware)
    return profiles


def starting_constants(
    arms: Sequence[Arm], runs: Sequence[MeasuredRun], *, afresh: bool
) -> Study[Constants]:
    """Fit the accelerators to the step-time runs, starting from the priors if `afresh`."""
    profiles = hardware_profiles(arms, runs)
    hardware = {name: profile.performance for name, profile in profiles.items()}
    connectors = {}
    for arm in reversed(arms):  # so that the first arm with each connector supplies it
        connector = arm.scenario.cache.connector_in_use
        if not connector.is_ideal:
            connectors[connector_name(connector)] = connector
    if afresh:
        hardware = {name: from_priors(performance) for name, performance in hardware.items()}
        connectors = {name: _with_prior_costs(connector) for name, connector in connectors.items()}

    runs_by_name = _by_hardware_name(runs)
    fits = yield from together(
        call(fit, group, hardware[name]) for name, group in runs_by_name.items()
    )
    for name, result in zip(runs_by_name, fits, strict=True):
        hardware[name] = result.performance
    return Constants(hardware, connectors)


def _by_hardware_name(runs: Sequence[MeasuredRun]) -> dict[str, list[MeasuredRun]]:
    return {group[0].scenario.hardware.name: group for group in by_hardware(runs)}


def _costs_of(connector: ConnectorSpec) -> list[str]:
    """Return the names of the fittable costs that this connector has."""
    return [name for name in CONNECTOR_PRIORS if getattr(connector, name)]


def _with_prior_costs(connector: ConnectorSpec) -> ConnectorSpec:
    priors = {name: CONNECTOR_PRIORS[name].value for name in _costs_of(connector)}
    return connector.model_copy(update=priors)


@dataclass(frozen=True)
class Linearization:
    """The error of one measured figure, as a linear function of the constants' logarithms."""

    # The study's publication, and the machines that it ran on. Both are None for a step-time run.
    source: str | None
    fleet: str | None
    error: float  # log(predicted / measured) at the starting constants, in units of the noise
    slopes: dict[Constant, float]  # the error's derivative by the logarithm of each constant

    @property
    def is_of_caching_study(self) -> bool:
        return bool(self.source)


class _LogError(NamedTuple):
    source: str
    value: float  # log(predicted / measured)
    noise: float


def linearize(
    arms: Sequence[Arm], runs: Sequence[MeasuredRun], start: Constants
) -> Study[list[Linearization]]:
    """Linearize the caching studies, and the step-time runs on the same accelerators."""
    fitted_arms = [arm for arm in arms if arm.is_fitted]
    arms_by_study = defaultdict(list)
    for arm in fitted_arms:
        arms_by_study[arm.study].append(arm)
    jobs = [_linearize_study(study_arms, start) for study_arms in arms_by_study.values()]

    hardware_names = {arm.scenario.hardware.name for arm in fitted_arms}
    for name, group in _by_hardware_name(runs).items():
        if name in hardware_names:
            jobs.append(call(_linearize_step_time_runs, group, start.hardware[name]))
    return (yield from joined(jobs))


def _linearize_study(arms: list[Arm], start: Constants) -> Study[list[Linearization]]:
    """Predict one study's arms with `start`, and again with each constant lowered in turn."""

    def predict_with(constants: Constants) -> Study[list[CachingRow]]:
        return joined(predict(arm, constants.in_scenario(arm.scenario)) for arm in arms)

    log_steps = _log_steps(arms)
    lowered_constants = [
        start.changed({constant: start[constant] / math.exp(log_step)})
        for constant, log_step in log_steps.items()
    ]
    start_rows, *lowered_predictions = yield from together(
        predict_with(constants) for constants in [start, *lowered_constants]
    )

    lowered_errors = {}
    for constant, rows in zip(log_steps, lowered_predictions, strict=True):
        # Saturation decides which figures count, and each prediction must count the same ones.
        for row, start_row in zip(rows, start_rows, strict=True):
            row["saturated"] = start_row["saturated"]
        lowered_errors[constant] = _log_errors(rows)

    linearizations = []
    for figure_index, error in enumerate(_log_errors(start_rows)):
        slopes = {}
        for constant, log_step in log_steps.items():
            lowered_error = lowered_errors[constant][figure_index]
            slopes[constant] = (error.value - lowered_error.value) / log_step
        steepest_slope = max(abs(slope) for slope in slopes.values())
        if steepest_slope <= _MAX_SLOPE:
            linearizations.append(_in_units_of_noise(error, slopes, arms[0].fleet))
    return linearizations


def _log_steps(arms: list[Arm]) -> dict[Constant, float]:
    """Return how far to lower the logarithm of each constant that the arms may determine."""
    log_steps = {}
    for arm in arms:
        for constant in _relevant_constants(arm):
            log_steps[constant] = _LOG_STEP * max(1.0, constant.prior.log_std / _WIDE_LOG_STD)
    return log_steps


def _in_units_of_noise(
    error: _LogError, slopes: dict[Constant, float], fleet: str
) -> Linearization:
    scaled_slopes = {constant: slope / error.noise for constant, slope in slopes.items()}
    return Linearization(error.source, fleet, error.value / error.noise, scaled_slopes)


def _relevant_constants(arm: Arm) -> list[Constant]:
    """Return the constants that an arm's figures may determine."""
    scenario = arm.scenario
    hardware = scenario.hardware
    names = list(_HARDWARE_CONSTANTS)
    if scenario.serving.tensor_parallel > 1 and not hardware.interconnect:
        names.append("allreduce_bandwidth_share")
    # The time outside the engine shows in TTFT only if requests do not queue.
    if _sends_one_at_a_time(scenario):
        overheads = ("request_s", "tokenize_s")
        names += [name for name in overheads if getattr(hardware.performance, name)]
    constants = [Constant(hardware.name, name) for name in names]

    connector = scenario.cache.connector_in_use
    if not connector.is_ideal:
        constants += [Constant(connector_name(connector), name) for name in _costs_of(connector)]
    return constants


def _sends_one_at_a_time(scenario: Scenario) -> bool:
    stages = getattr(scenario.workload, "stages", None) or [scenario.workload]
    return all(getattr(stage, "concurrency", None) == 1 for stage in stages)


def _log_errors(rows: list[CachingRow]) -> list[_LogError]:
    """Return the error of each measured figure that counts in the fit."""
    rows = [row.copy() for row in rows]
    add_speedups(rows)
    errors = []
    for row in rows:
        figures = [(row["ttft_s"], _NOISE)]
        if row["saturated"]:  # otherwise the arrival rate sets the throughput
            figures.append((row["output_tokens_per_s"], _NOISE))
            figures.append((row["throughput_gain"], _GAIN_NOISE))
        for comparison, noise in figures:
            if comparison:
                errors.append(_LogError(row["source"], math.log1p(comparison["error"]), noise))
    return errors


def _linearize_step_time_runs(
    runs: list[MeasuredRun], performance: Performance
) -> list[Linearization]:
    hardware_name = runs[0].scenario.hardware.name
    constants = [Constant(hardware_name, name) for name in PRIORS]
    errors, slopes = errors_and_slopes(runs, performance)
    linearizations = []
    for error, slope_row in zip(errors.tolist(), slopes.tolist(), strict=True):
        slopes_by_constant = dict(zip(constants, slope_row, strict=True))
        linearizations.append(
            Linearization(source=None, fleet=None, error=error, slopes=slopes_by_constant)
        )
    return linearizations


def solve(linearizations: Sequence[Linearization], start: Constants) -> dict[Constant, float]:
    """Return new values for the constants that the measurements determine.

    The solver works on z-scores: a constant's z-score is log(value / starting value) over its
    prior's `log_std`. It minimizes the squared z-scores, which keep the constants near `start`,
    plus a Cauchy loss of the errors, under which outliers count for little.
    """
    constants = _adjustable_constants(linearizations)
    if not constants:
        return {}
    weights = _weights(linearizations)
    errors = np.array([linearization.error for linearization in linearizations])
    log_stds = np.array([constant.prior.log_std for constant in constants])
    slope_rows = []
    for linearization in linearizations:
        slope_rows.append([linearization.slopes.get(constant, 0) for constant in constants])
    # The Jacobian has a row for each figure, and a column for each constant's z-score.
    jacobian = np.array(slope_rows) * log_stds

    # Keep only the constants about which the figures say more than the priors do.
    columns = determined_columns(jacobian * weights[:, None])
    if not columns:
        return {}
    constants = [constants[column] for column in columns]
    log_stds = log_stds[columns]
    jacobian = jacobian[:, columns]

    def residuals(z_scores: Floats) -> Floats:
        new_errors = errors + jacobian @ z_scores
        figure_residuals = weights * cauchy_residuals(new_errors)
        return np.concatenate((figure_residuals, z_scores))

    max_log_changes = np.array([_max_log_change(constant, start) for constant in constants])
    max_z_scores = max_log_changes / log_stds
    first_guess = np.minimum(0, max_z_scores - BOUND_CLEARANCE)
    solution = least_squares(residuals, first_guess, bounds=(-np.inf, max_z_scores))
    log_changes = solution.x * log_stds
    return {
        constant: to_three_digits(start[constant] * math.exp(log_change))
        for constant, log_change in zip(constants, log_changes, strict=True)
    }


def _adjustable_constants(linearizations: Sequence[Linearization]) -> list[Constant]:
    """Return the constants that the caching studies depend on, and the experts' shares.

    A linearization holds only near its starting point, so other constants of the step-time runs
    stay as they are. The experts' shares may move too, because they multiply an adjustable one.
    """
    constants = []
    for linearization in linearizations:
        for constant in linearization.slopes:
            is_expert_share = constant.name.endswith("_expert_share")
            is_adjustable = linearization.is_of_caching_study or is_expert_share
            if is_adjustable and constant not in constants:
                constants.append(constant)
    return constants


def _weights(linearizations: Sequence[Linearization]) -> Floats:
    """Return the factor for each residual, which is the square root of its weight in the loss."""
    figures_by_source = Counter(linearization.source for linearization in linearizations)
    weights = []
    for linearization in linearizations:
        if linearization.is_of_caching_study:
            figure_count = figures_by_source[linearization.source]
            weights.append(min(1, _MAX_FIGURES_PER_SOURCE / figure_count))
        else:
            weights.append(1)
    return np.asarray(np.sqrt(weights))


def _max_log_change(constant: Constant, start: Constants) -> float:
    if is_share(constant.name):
        return -math.log(start[constant])  # which takes the share to 1
    return math.inf
