"""Fitting connectors, and the accelerators under them, to caching runs.

A caching run is too slow to search over and too rough to differentiate finely. So each is run once
with the starting constants and once with each of them moved, and the fit is to the linearization
that those runs give, on logarithmic scales. That does not depend on what was measured, so a fit
that leaves a study out has seen nothing of it.
"""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.decision.calibration.caching import CachingRow, connector_name, predict, with_speedups
from sim.decision.calibration.caching_runs import Arm
from sim.decision.calibration.fit import (
    PRIORS,
    Floats,
    by_hardware,
    determined,
    fit,
    from_priors,
    is_share,
    linearized,
    robust,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.runner.study import Study, call, together
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.hardware import Hardware, Performance
from sim.inputs.spec.scenario import Scenario

# For each cost of a connector: what is expected where the connector has it at all, and the
# deviation of its logarithm.
# HiSim (alibaba/tair-kvcache) measured SGLang's copies at 85% of the link.
CONNECTOR_PRIORS: dict[str, tuple[float, float]] = {
    "lookup_token_s": (0.3e-6, 1.0),
    "load_s": (5e-3, 1.0),
    "load_share": (0.85, 0.2),
    "store_share": (0.85, 0.2),
    "store_stall": (0.1, 1.0),
}
# The step-time constants that long prompts and full batches bring out. The others follow the
# step-time runs alone.
_HARDWARE_CONSTANTS = (
    "linear_flops_share",
    "attention_flops_share",
    "linear_bandwidth_share",
    "attention_bandwidth_share",
)
_STEP = 0.15  # in the logarithm of a constant, for each 0.4 of its deviation
_NOISE = 0.1  # of a figure from a whole benchmark, as a share
_GAIN_NOISE = 0.03  # of the ratio of two arms' throughputs, which ran on the same machine
_MOST_WEIGHT = 8  # in figures: a source with many stages says little more than one with few
# A figure that moves more than this many times as much as a constant is at a cliff, and says
# nothing.
_STEEPEST = 4


class Constant(NamedTuple):
    owner: str  # the name of an accelerator or a connector
    name: str

    @property
    def prior(self) -> tuple[float, float]:
        return CONNECTOR_PRIORS.get(self.name) or PRIORS[self.name]


@dataclass(frozen=True)
class Constants:
    hardware: dict[str, Performance]
    connectors: dict[str, ConnectorSpec]

    def __getitem__(self, constant: Constant) -> float:
        owners = self.connectors if constant.name in CONNECTOR_PRIORS else self.hardware
        return float(getattr(owners[constant.owner], constant.name) or constant.prior[0])

    def changed(self, values: Mapping[Constant, float]) -> "Constants":
        def update(owner: str, names: Container[str]) -> dict[str, float]:
            return {
                each.name: value
                for each, value in values.items()
                if each.owner == owner and each.name in names
            }

        return Constants(
            {
                name: spec.model_copy(update=update(name, PRIORS))
                for name, spec in self.hardware.items()
            },
            {
                name: spec.model_copy(update=update(name, CONNECTOR_PRIORS))
                for name, spec in self.connectors.items()
            },
        )

    def used_by(self, arms: Sequence[Arm]) -> "Constants":
        hardware = {arm.scenario.hardware.name for arm in arms}
        connectors = {connector_name(arm.scenario.cache.connector_in_use) for arm in arms}
        return Constants(
            {name: each for name, each in self.hardware.items() if name in hardware},
            {name: each for name, each in self.connectors.items() if name in connectors},
        )

    def in_scenario(self, scenario: Scenario) -> Scenario:
        """A time that the scenario has set to zero, as for a measurement inside the server, stays
        so.
        """
        hardware, cache = scenario.hardware, scenario.cache
        zeros = {name: 0.0 for name in PRIORS if getattr(hardware.performance, name) == 0}
        performance = self.hardware[hardware.name].model_copy(update=zeros)
        if cache.connector and (fitted := self.connectors.get(connector_name(cache.connector))):
            costs = {name: getattr(fitted, name) for name in CONNECTOR_PRIORS}
            cache = cache.model_copy(update={"connector": cache.connector.model_copy(update=costs)})
        return scenario.tuned(
            hardware=hardware.model_copy(update={"performance": performance}), cache=cache
        )


def profiles_of(arms: Sequence[Arm], runs: Sequence[MeasuredRun]) -> dict[str, Hardware]:
    """Return each accelerator's profile as the first run on it has it."""
    profiles = [*(run.scenario.hardware for run in runs), *(arm.scenario.hardware for arm in arms)]
    return {
        name: next(p for p in profiles if p.name == name)
        for name in dict.fromkeys(p.name for p in profiles)
    }


def starting_constants(
    arms: Sequence[Arm], runs: Sequence[MeasuredRun], *, afresh: bool
) -> Study[Constants]:
    """Take the profiles' and the connectors' own, or `afresh` the priors, and fit them to any
    step-time runs.
    """
    hardware = {name: profile.performance for name, profile in profiles_of(arms, runs).items()}
    connectors = {
        connector_name(c): c
        for arm in reversed(arms)
        if not (c := arm.scenario.cache.connector_in_use).is_ideal
    }
    if afresh:
        hardware = {name: from_priors(performance) for name, performance in hardware.items()}
        connectors = {
            name: spec.model_copy(
                update={
                    key: value for key, (value, _) in CONNECTOR_PRIORS.items() if getattr(spec, key)
                }
            )
            for name, spec in connectors.items()
        }
    groups = by_hardware(runs)
    fits = yield from together(
        call(fit, group, hardware[group[0].scenario.hardware.name]) for group in groups
    )
    fitted = {
        group[0].scenario.hardware.name: each.performance
        for group, each in zip(groups, fits, strict=True)
    }
    return Constants(hardware | fitted, connectors)


@dataclass(frozen=True)
class Linearization:
    """One figure's error in units of its noise, and how that changes with the logarithm of each
    constant.
    """

    source: str | None  # None for a step-time run
    fleet: str | None
    error: float
    slopes: dict[Constant, float]


def _is_lone(scenario: Scenario) -> bool:
    """Return whether requests come one at a time.

    Only then does the time outside the engine show in TTFT.
    """
    loads = getattr(scenario.workload, "stages", None) or [scenario.workload]
    return all(getattr(load, "concurrency", None) == 1 for load in loads)


def _constants_of(arm: Arm) -> list[Constant]:
    scenario, connector = arm.scenario, arm.scenario.cache.connector_in_use
    names = list(_HARDWARE_CONSTANTS)
    if scenario.serving.tensor_parallel > 1 and not scenario.hardware.interconnect:
        names.append("allreduce_bandwidth_share")
    if _is_lone(scenario):
        names += [
            name
            for name in ("request_s", "tokenize_s")
            if getattr(scenario.hardware.performance, name)
        ]
    costs = (
        []
        if connector.is_ideal
        else [name for name in CONNECTOR_PRIORS if getattr(connector, name)]
    )
    return [
        *(Constant(scenario.hardware.name, n) for n in names),
        *(Constant(connector_name(connector), n) for n in costs),
    ]


def _log_errors(rows: list[CachingRow]) -> list[tuple[str, float, float]]:
    """Return each figure's source, the logarithm of predicted over measured, and its noise."""
    errors = []
    for row in with_speedups([row.copy() for row in rows]):
        throughputs = [(row["output_tokens_per_s"], _NOISE), (row["throughput_gain"], _GAIN_NOISE)]
        figures = [(row["ttft_s"], _NOISE), *(throughputs if row["saturated"] else ())]
        errors += [
            (row["source"], math.log1p(figure["error"]), noise)
            for figure, noise in figures
            if figure
        ]
    return errors


def _linearize_study(arms: list[Arm], start: Constants) -> Study[list[Linearization]]:
    def errors_with(constants: Constants) -> Study[list[CachingRow]]:
        parts = yield from together(
            predict(arm, constants.in_scenario(arm.scenario)) for arm in arms
        )
        return [row for part in parts for row in part]

    constants = list(dict.fromkeys(constant for arm in arms for constant in _constants_of(arm)))
    steps = [_STEP * max(1.0, constant.prior[1] / 0.4) for constant in constants]
    moved = [
        start.changed({each: start[each] / math.exp(step)})
        for each, step in zip(constants, steps, strict=True)
    ]
    here, *elsewhere = yield from together(map(errors_with, [start, *moved]))
    for rows in elsewhere:  # so that the same figures count in each
        for row, first in zip(rows, here, strict=True):
            row["saturated"] = first["saturated"]
    linearizations = []
    for (source, error, noise), *others in zip(*map(_log_errors, [here, *elsewhere]), strict=True):
        slopes = [(error - other[1]) / step for other, step in zip(others, steps, strict=True)]
        if max(map(abs, slopes)) <= _STEEPEST:
            by_constant = dict(zip(constants, np.divide(slopes, noise).tolist(), strict=True))
            linearizations.append(Linearization(source, arms[0].fleet, error / noise, by_constant))
    return linearizations


def _linearize_steps(runs: list[MeasuredRun], performance: Performance) -> list[Linearization]:
    owner, (errors, slopes) = runs[0].scenario.hardware.name, linearized(runs, performance)
    constants = [Constant(owner, name) for name in PRIORS]
    return [
        Linearization(None, None, error, dict(zip(constants, row, strict=True)))
        for error, row in zip(errors.tolist(), slopes.tolist(), strict=True)
    ]


def linearize(
    arms: Sequence[Arm], runs: Sequence[MeasuredRun], start: Constants
) -> Study[list[Linearization]]:
    arms = [arm for arm in arms if arm.is_fitted]
    studies = [
        [arm for arm in arms if arm.study == name]
        for name in dict.fromkeys(arm.study for arm in arms)
    ]
    used = {arm.scenario.hardware.name for arm in arms}
    groups = {
        name: group
        for group in by_hardware(runs)
        if (name := group[0].scenario.hardware.name) in used
    }
    parts = yield from together(
        [
            *(_linearize_study(study, start) for study in studies),
            *(
                call(_linearize_steps, group, start.hardware[name])
                for name, group in groups.items()
            ),
        ]
    )
    return [linearization for part in parts for linearization in part]


def solve(linearizations: Sequence[Linearization], start: Constants) -> dict[Constant, float]:
    """Return the constants that the runs determine, by a Cauchy loss with log-normal priors around
    `start`.
    """
    from scipy.optimize import least_squares

    # The linearization holds only near the point where it was made. So the step-time runs move no
    # further constants but the experts' shares, which multiply one that the caching runs move.
    moved = [
        c
        for each in linearizations
        for c in each.slopes
        if each.source or c.name.endswith("_expert_share")
    ]
    constants = list(dict.fromkeys(moved))
    if not constants:
        return {}
    sizes = Counter(each.source for each in linearizations)
    weights = np.sqrt(
        [min(1, _MOST_WEIGHT / sizes[each.source]) if each.source else 1 for each in linearizations]
    )
    spreads = np.array([constant.prior[1] for constant in constants])
    slopes = (
        np.array(
            [[each.slopes.get(constant, 0) for constant in constants] for each in linearizations]
        )
        * spreads
    )
    errors = np.array([each.error for each in linearizations])
    free = determined(slopes * weights[:, None])
    if not free:
        return {}

    def residuals(z: Floats) -> Floats:
        return np.concatenate((weights * robust(errors + slopes[:, free] @ z), z))

    chosen = [constants[i] for i in free]
    ceilings = [
        -math.log(start[each]) if is_share(each.name) else np.inf for each in chosen
    ] / spreads[free]
    best = (
        least_squares(residuals, np.minimum(0, ceilings - 1e-9), bounds=(-np.inf, ceilings)).x
        * spreads[free]
    )
    return {
        each: float(f"{start[each] * math.exp(z):.3g}")
        for each, z in zip(chosen, best, strict=True)
    }
