"""Simulate the arms of caching studies, and compare the predictions with the measurements.

An arm is one set-up of a study, such as "with a DRAM tier". A study's first arm is its baseline,
and the speed-up of every other arm is relative to it. `caching_runs.py` reads the arms.

The type `Study` is not a caching study. It is a generator whose `yield from` asks the runner for a
simulation and waits for the result.
"""

from typing import cast

from typing_extensions import TypedDict

from sim.decision.calibration.caching_runs import Arm, Figures
from sim.decision.runner.study import Study, simulate
from sim.errors import BadKey
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.objective import WIN_MARGIN
from sim.simulator.metrics.types import Metrics

# If two measured arms differ by more than this share, the winner did not win by chance.
_CLEAR_DIFFERENCE = 0.15
# A TTFT above this share of a stage's duration shows a backlog, so the fleet was saturated.
_SATURATED_TTFT_SHARE = 0.1


class Comparison(TypedDict):
    measured: float
    predicted: float
    error: float  # predicted / measured - 1


class CachingRow(TypedDict):
    """One arm over one stage of its benchmark. A figure is None where it was not measured."""

    study: str
    source: str
    kind: str  # what the study compares: tiers, routers or other
    arm: str
    stage: int | None  # None for the whole run
    hardware: str
    connector: str | None  # None for an arm without tiers
    saturated: bool  # whether the fleet limited the throughput, and not the arrival rate
    ttft_statistic: str | None  # mean, p90 or p50: the first of these that was measured
    ttft_s: Comparison | None
    output_tokens_per_s: Comparison | None
    speedup: Comparison | None  # the baseline's TTFT divided by this arm's
    throughput_gain: Comparison | None  # this arm's throughput divided by the baseline's
    # Whether the prediction picks the measured winner. None unless the arms differed clearly.
    winner_right: bool | None


def connector_name(connector: ConnectorSpec) -> str:
    """Return the name of the connector's product, even if a scenario changed its settings."""
    return connector.name.removesuffix(" (changed)")


def predict(arm: Arm, scenario: Scenario) -> Study[list[CachingRow]]:
    """Simulate an arm as `scenario`, and return a row for each measured stage.

    The rows have no speed-ups yet. `add_speedups` adds those.
    """
    try:
        outcome = yield from simulate(scenario, scenario.policies[0])
    except BadKey as error:
        key = ".".join(map(str, error.path))
        raise arm.document.error((), f"{key}: {error}") from None
    rows = []
    for stage, measured in arm.figures.items():
        predicted = _stage_metrics(arm, stage, outcome.metrics)
        rows.append(_row(arm, stage, measured, predicted))
    return rows


def _stage_metrics(arm: Arm, stage: int | None, whole_run: Metrics) -> Metrics:
    if stage is None:
        return whole_run
    stages = whole_run.get("stages", [])
    metrics = stages[stage - 1] if stage <= len(stages) else None
    if metrics is None:
        problem = f"the scenario's workload has no measured stage {stage}"
        raise arm.document.error(("stages",), problem)
    return metrics


def _row(arm: Arm, stage: int | None, measured: Figures, predicted: Metrics) -> CachingRow:
    statistic, ttft = _compare_ttft(measured, predicted)
    measured_ttft_s = ttft["measured"] if ttft else 0
    had_backlog = measured_ttft_s > _SATURATED_TTFT_SHARE * predicted["duration_s"]
    cache = arm.scenario.cache
    return {
        "study": arm.study,
        "source": arm.source,
        "kind": arm.kind,
        "arm": arm.name,
        "stage": stage,
        "hardware": arm.scenario.hardware.name,
        "connector": connector_name(cache.connector_in_use) if cache.tiers else None,
        "saturated": had_backlog or not _arrives_at_a_rate(arm, stage),
        "ttft_statistic": statistic,
        "ttft_s": ttft,
        "output_tokens_per_s": _compare_throughput(measured, predicted),
        "speedup": None,
        "throughput_gain": None,
        "winner_right": None,
    }


def _comparison(measured: float, predicted: float) -> Comparison:
    return {"measured": measured, "predicted": predicted, "error": predicted / measured - 1}


def _compare_ttft(measured: Figures, predicted: Metrics) -> tuple[str | None, Comparison | None]:
    """Return the name of the first TTFT statistic that was measured, and its comparison."""
    measured_s = {"mean": measured.ttft_s, "p90": measured.ttft_p90_s, "p50": measured.ttft_p50_s}
    predicted_s = cast("dict[str, float]", predicted["ttft_s"])
    for statistic, ttft_s in measured_s.items():
        if ttft_s:
            return statistic, _comparison(ttft_s, predicted_s[statistic])
    return None, None


def _compare_throughput(measured: Figures, predicted: Metrics) -> Comparison | None:
    predicted_tokens_per_s = predicted["output_tokens_per_s"]
    measured_tokens_per_s = measured.output_tokens_per_s
    if not measured_tokens_per_s and measured.duration_s:
        # Only the duration was measured, so take the number of tokens from the simulation.
        output_tokens = predicted_tokens_per_s * predicted["duration_s"]
        measured_tokens_per_s = output_tokens / measured.duration_s
    if not measured_tokens_per_s:
        return None
    return _comparison(measured_tokens_per_s, predicted_tokens_per_s)


def _arrives_at_a_rate(arm: Arm, stage: int | None) -> bool:
    """Return whether the benchmark sent requests at a set rate, however fast they were answered."""
    workload = arm.scenario.workload
    if getattr(workload, "max_in_flight", None):
        return False
    stages = getattr(workload, "stages", None)
    load = stages[stage - 1] if stages and stage else workload
    return bool(getattr(load, "rate", None))


def add_speedups(rows: list[CachingRow]) -> None:
    """Compare each row, in place, with the same stage of its study's first arm."""
    first_arm_by_study: dict[str, str] = {}
    baselines = {}
    for row in rows:
        first_arm = first_arm_by_study.setdefault(row["study"], row["arm"])
        if row["arm"] == first_arm:
            baselines[row["study"], row["stage"]] = row

    for row in rows:
        baseline = baselines.get((row["study"], row["stage"]))
        if baseline is None or baseline is row:
            continue
        # Two arms without a tier, such as a miss and a hit in HBM, say nothing about tiers.
        neither_has_a_tier = row["connector"] is None and baseline["connector"] is None
        if row["kind"] == "tiers" and neither_has_a_tier:
            continue
        if row["ttft_statistic"] == baseline["ttft_statistic"]:
            row["speedup"] = _ratio(baseline["ttft_s"], row["ttft_s"])
        row["throughput_gain"] = _ratio(row["output_tokens_per_s"], baseline["output_tokens_per_s"])
        row["winner_right"] = _predicts_winner(gain_of(row))


def gain_of(row: CachingRow) -> Comparison | None:
    """Return the ratio that decides whether an arm beat its baseline. Above 1, the arm won."""
    return row["speedup"] or row["throughput_gain"]


def _predicts_winner(gain: Comparison | None) -> bool | None:
    """Return None without a clear measured winner. A predicted tie counts as wrong."""
    if gain is None:
        return None
    winning_ratio = max(gain["measured"], 1 / gain["measured"])
    if winning_ratio <= 1 + _CLEAR_DIFFERENCE:
        return None
    if gain["measured"] > 1:
        return gain["predicted"] > 1 + WIN_MARGIN
    return gain["predicted"] < 1 - WIN_MARGIN


def _ratio(numerator: Comparison | None, denominator: Comparison | None) -> Comparison | None:
    if numerator is None or denominator is None:
        return None
    return _comparison(
        measured=numerator["measured"] / denominator["measured"],
        predicted=numerator["predicted"] / denominator["predicted"],
    )
