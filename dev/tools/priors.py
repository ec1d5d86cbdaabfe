"""The constants of an accelerator that nobody has measured, and how well that rule does on those
that somebody has.
"""

from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean, median

from sim.decision.calibration.fit import PRIORS
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.replay import Replay
from sim.decision.calibration.validate import ERROR_KEYS, compare
from sim.decision.runner.study import Study, call, together
from sim.inputs.spec.hardware import Performance

UNCHECKED = {
    "a100-40gb": "a100-80gb",
    "b300": "b200",
    "gh200": "h200",
    "h100-pcie": "h100-sxm",
    "rtx-5090": "rtx-4090",
    "tpu-v5e": "tpu-v6e",
    "tpu-v5p": "tpu-v6e",
}
# The GPUs with step-time runs of their own, and the relative that each would have been given
# without them.
MEASURED = {
    "a100-80gb": "h100-sxm",
    "b200": "h200",
    "h100-sxm": "h200",
    "h200": "h100-sxm",
    "mi300x": "h200",
    "mi355x": "b200",
    "rtx-4090": "l40s",
    "rtx-pro-6000": "l40s",
}
_TPUS = ("tpu-v6e", "tpu-v7")
_MOST_RUNS = 30


def _combined(each: list[Performance], middle: Callable[[Iterable[float]], float]) -> Performance:
    stated = {name: list(filter(None, (getattr(one, name) for one in each))) for name in PRIORS}
    return each[0].model_copy(
        update={name: float(f"{middle(values):.3g}") for name, values in stated.items() if values}
    )


def typical(fitted: Mapping[str, Performance], names: Iterable[str]) -> Performance:
    return _combined([fitted[name] for name in names if name in fitted], median)


def prior(name: str, relative: str, fitted: Mapping[str, Performance]) -> Performance:
    """Return constants halfway between the relative's and the median of all others, on a
    logarithmic scale.
    """
    others = [other for other in (_TPUS if name.startswith("tpu") else MEASURED) if other != name]
    return _combined([fitted[relative], typical(fitted, others)], geometric_mean)


def _median_error(runs: list[MeasuredRun], performance: Performance) -> float:
    rows = [compare(Replay(run, performance)) for run in runs]
    return float(
        median(abs(row[key]) for row in rows for key in ERROR_KEYS if row[key] is not None)
    )


def with_each_card_left_out(
    runs: list[MeasuredRun], fitted: Mapping[str, Performance]
) -> Study[dict[str, list[float]]]:
    """Return each measured GPU's median error with its relative's constants, and with the prior."""

    def errors(name: str, relative: str) -> Study[list[float]]:
        own = [
            run
            for run in runs
            if run.scenario.hardware.name == name and not run.scenario.serving.prefill
        ]
        sample = own[:: 1 + len(own) // _MOST_RUNS]
        return together(
            call(_median_error, sample, each)
            for each in (fitted[relative], prior(name, relative, fitted))
        )

    return dict(
        zip(
            MEASURED, (yield from together(errors(*pair) for pair in MEASURED.items())), strict=True
        )
    )
