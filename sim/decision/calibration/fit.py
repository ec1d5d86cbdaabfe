"""Fitting the step-time constants of one accelerator to measured runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.replay import Recording, record
from sim.inputs.spec.hardware import Performance

Floats = NDArray[np.float64]

# What is expected of any accelerator before a measurement: a value, and the deviation of its
# logarithm.
PRIORS: dict[str, tuple[float, float]] = {
    "linear_flops_share": (0.7, 0.2),
    "narrow_flops_share": (0.6, 0.25),
    "linear_bandwidth_share": (0.85, 0.15),
    "attention_flops_share": (0.55, 0.5),
    "attention_bandwidth_share": (0.85, 0.2),
    "narrow_attention_bandwidth_share": (0.7, 0.3),
    "narrow_expert_share": (0.5, 0.5),
    "wide_expert_share": (0.7, 0.4),
    "fp4_expert_share": (0.5, 0.5),
    "current_expert_gain": (1.5, 0.5),
    "expert_spread": (0.7, 0.3),
    "elementwise_passes": (20, 0.7),
    "allreduce_bandwidth_share": (0.6, 0.35),
    "allreduce_s": (4e-6, 0.7),
    "layer_s": (50e-6, 0.7),
    "expert_layer_s": (20e-6, 0.7),
    "extra_kernels_s": (30e-6, 0.7),
    "all_to_all_s": (6e-6, 0.7),
    "launch_s": (400e-6, 0.7),
    "sequence_s": (10e-6, 1.0),
    "request_s": (15e-3, 0.7),
    "tokenize_s": (2e-6, 1.0),
}
# Each round records the runs in the engine and fits to the recordings, with their noise taken this
# many times over.
# A loss that forgives outliers from the start would give up on runs that are merely far from the
# priors.
_ROUNDS = (4, 2, 1)
_DIFFERENCE = 0.02
_MOST_FLOPS_SHARE = 0.85  # an assumption: kernels do not sustain more of a data sheet's peak


@dataclass(frozen=True)
class Fit:
    performance: Performance
    fitted: list[str]  # the other constants were left alone


def from_priors(like: Performance) -> Performance:
    """A constant that may be left unset stays so until a run determines it.

    The gain of newer kernels is kept, since it comes with the software and is no trait of the
    accelerator.
    """
    required = {name for name, field in Performance.model_fields.items() if field.is_required()}
    priors = {name: value if name in required else None for name, (value, _) in PRIORS.items()}
    return like.model_copy(update=priors | {"current_expert_gain": like.current_expert_gain})


def by_hardware(runs: Sequence[MeasuredRun]) -> list[list[MeasuredRun]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.scenario.hardware.name].append(run)
    return list(grouped.values())


def fit(runs: Sequence[MeasuredRun], start: Performance) -> Fit:
    """`start` is the centre of the prior, and gives the constants that the runs do not
    determine.
    """
    result = Fit(start, [])
    for blur in _ROUNDS if any(not run.doubt for run in runs) else ():
        replays = [record(run, result.performance) for run in runs if not run.doubt]
        result = _fit_recordings(replays, start, result.performance, blur)
    return result


def _fit_recordings(
    replays: Sequence[Recording], start: Performance, guess: Performance, blur: float
) -> Fit:
    names = list(PRIORS)
    centre = np.array([getattr(start, name) or PRIORS[name][0] for name in names])
    spread = np.array([deviation for _, deviation in PRIORS.values()])
    ceiling = np.maximum([_ceiling(name) for name in names], centre)

    def constants(free: list[int], z: Floats) -> Performance:
        values = np.minimum(centre[free] * np.exp(z * spread[free]), ceiling[free])
        return start.model_copy(
            update={names[i]: float(v) for i, v in zip(free, values, strict=True)}
        )

    everything = list(range(len(names)))
    at = (
        np.log(np.array([getattr(guess, name) or PRIORS[name][0] for name in names]) / centre)
        / spread
    )
    free = determined(_jacobian(lambda z: _errors(replays, constants(everything, z)), at, spread))
    if not free:
        return Fit(start, [])

    def residuals(z: Floats) -> Floats:
        return np.concatenate((blur * robust(_errors(replays, constants(free, z)) / blur), z))

    upper = np.log(ceiling[free] / centre[free]) / spread[free]
    best = least_squares(
        residuals,
        np.minimum(at[free], upper - 1e-9),
        jac=lambda z: _jacobian(residuals, z, spread[free]),
        bounds=(-np.inf, upper),
        ftol=1e-3,
        max_nfev=20,
    )
    rounded = {names[i]: float(f"{getattr(constants(free, best.x), names[i]):.3g}") for i in free}
    return Fit(start.model_copy(update=rounded), list(rounded))


def _ceiling(name: str) -> float:
    return (
        _MOST_FLOPS_SHARE if name.endswith("_flops_share") else 1.0 if is_share(name) else math.inf
    )


def is_share(name: str) -> bool:
    return name.endswith(("_share", "_spread", "_stall"))


def robust(errors: Floats) -> Floats:
    """Return residuals whose squares are a Cauchy loss."""
    return np.asarray(np.sign(errors) * np.sqrt(2 * np.log1p(errors**2)))


def linearized(runs: Sequence[MeasuredRun], performance: Performance) -> tuple[Floats, Floats]:
    """Return the runs' errors in units of their noise, and the slopes of those by the logarithm of
    each constant.
    """
    replays = [record(run, performance) for run in runs if not run.doubt]
    here, slopes = _errors(replays, performance), []
    for name in PRIORS:
        value = getattr(performance, name)
        lower = performance.model_copy(update={name: value and value / math.exp(_DIFFERENCE)})
        slopes.append((here - _errors(replays, lower)) / _DIFFERENCE)
    return here, np.column_stack(slopes)


def _errors(replays: Sequence[Recording], performance: Performance) -> Floats:
    return np.array(
        [
            math.log(ratio) / replay.run.noise
            for replay in replays
            for ratio in replay.ratios(performance)
        ]
    )


def _jacobian(function: Callable[[Floats], Floats], at: Floats, spread: Floats) -> Floats:
    """Downwards, since shares stop at 1, and in steps wide enough to pass over the engine's small
    jumps.
    """
    here = function(at)
    steps = np.diag(_DIFFERENCE / spread)
    return np.column_stack([(here - function(at - step)) / step[i] for i, step in enumerate(steps)])


def determined(jacobian: Floats) -> list[int]:
    """Constants of which the runs say more than the prior does, beyond what the others explain."""
    information = jacobian.T @ jacobian
    chosen: list[int] = []
    while len(chosen) < len(information):
        best = max(set(range(len(information))) - set(chosen), key=lambda i: information[i, i])
        if information[best, best] < 1:
            break
        chosen.append(best)
        information = information - np.outer(information[best], information[best]) / (
            1 + information[best, best]
        )
    return sorted(chosen)
