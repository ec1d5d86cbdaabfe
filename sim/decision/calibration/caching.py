"""Caching runs, predicted against measured: each arm, and its speed-up over its study's first
arm.
"""

from typing import cast

from typing_extensions import TypedDict

from sim.decision.calibration.caching_runs import Arm, Figures
from sim.decision.runner.study import Study, simulate
from sim.errors import BadKey
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.objective import MARGIN
from sim.simulator.metrics.types import Metrics

CLEAR_DIFFERENCE = 0.15  # between two arms, beyond which the measured winner is no matter of chance
_BACKED_UP = 0.1  # of a stage's duration: a mean TTFT above this means that the fleet was saturated


class Compared(TypedDict):
    measured: float
    predicted: float
    error: float


class CachingRow(TypedDict):
    """One arm over one stage. A figure is None where it was not measured."""

    study: str
    source: str
    kind: str  # what the study compares: tiers, routers or other
    arm: str
    stage: int | None
    hardware: str
    connector: str | None
    saturated: bool
    ttft_statistic: str | None  # mean, p90 or p50: the first of these that was measured
    ttft_s: Compared | None
    output_tokens_per_s: Compared | None
    speedup: Compared | None  # the first arm's TTFT over this one's
    throughput_gain: Compared | None
    winner_right: bool | None  # None unless the measured arms differ clearly


def connector_name(connector: ConnectorSpec) -> str:
    """A product is the same product with another chunk size or timeout."""
    return connector.name.removesuffix(" (changed)")


def _compared(measured: float, predicted: float) -> Compared:
    return {"measured": measured, "predicted": predicted, "error": predicted / measured - 1}


def predict(arm: Arm, scenario: Scenario | None = None) -> Study[list[CachingRow]]:
    """Run an arm, by default as its own scenario.

    Its rows are not yet set against another arm's.
    """
    scenario = scenario or arm.scenario
    try:
        metrics = (yield from simulate(scenario, scenario.policies[0])).metrics
    except BadKey as error:
        raise arm.document.error((), f"{'.'.join(map(str, error.path))}: {error}") from None
    stages = metrics.get("stages", [])
    rows = []
    for stage, figures in arm.figures.items():
        part = metrics if stage is None else stages[stage - 1] if stage <= len(stages) else None
        if part is None:
            raise arm.document.error(
                ("stages",), f"the scenario's workload has no measured stage {stage}"
            )
        rows.append(_row(arm, stage, figures, part))
    return rows


def _row(arm: Arm, stage: int | None, figures: Figures, metrics: Metrics) -> CachingRow:
    statistics = {"mean": figures.ttft_s, "p90": figures.ttft_p90_s, "p50": figures.ttft_p50_s}
    statistic, ttft_s = next(
        ((name, value) for name, value in statistics.items() if value), (None, None)
    )
    rate, tokens = (
        metrics["output_tokens_per_s"],
        metrics["output_tokens_per_s"] * metrics["duration_s"],
    )
    measured_rate = figures.output_tokens_per_s or (
        figures.duration_s and tokens / figures.duration_s
    )
    spec, cache = arm.scenario.workload, arm.scenario.cache
    stages = getattr(spec, "stages", None)
    load = stages[stage - 1] if stages and stage else spec
    paced = getattr(load, "rate", None) and not getattr(spec, "max_in_flight", None)
    return {
        "study": arm.study,
        "source": arm.source,
        "kind": arm.kind,
        "arm": arm.name,
        "stage": stage,
        "hardware": arm.scenario.hardware.name,
        "connector": connector_name(cache.connector_in_use) if cache.tiers else None,
        "saturated": not paced or (ttft_s or 0) > _BACKED_UP * metrics["duration_s"],
        "ttft_statistic": statistic,
        "ttft_s": _compared(ttft_s, cast("dict[str, float]", metrics["ttft_s"])[statistic or ""])
        if ttft_s
        else None,
        "output_tokens_per_s": _compared(measured_rate, rate) if measured_rate else None,
        "speedup": None,
        "throughput_gain": None,
        "winner_right": None,
    }


def with_speedups(rows: list[CachingRow]) -> list[CachingRow]:
    """Set each row against that of its study's first arm for the same stage."""
    first_arms = {row["study"]: row["arm"] for row in reversed(rows)}
    baselines = {
        (row["study"], row["stage"]): row for row in rows if row["arm"] == first_arms[row["study"]]
    }
    for row in rows:
        baseline = baselines.get((row["study"], row["stage"]))
        # Among tiers, an arm without any, such as a hit in HBM, checks TTFT but is no verdict on a
        # tier.
        has_no_tier = row["kind"] == "tiers" and row["connector"] is None
        if baseline is None or baseline is row or (has_no_tier and baseline["connector"] is None):
            continue
        if row["ttft_statistic"] == baseline["ttft_statistic"]:
            row["speedup"] = _ratio(baseline["ttft_s"], row["ttft_s"])
        row["throughput_gain"] = _ratio(row["output_tokens_per_s"], baseline["output_tokens_per_s"])
        gain = row["speedup"] or row["throughput_gain"]
        if gain and max(gain["measured"], 1 / gain["measured"]) > 1 + CLEAR_DIFFERENCE:
            # A predicted tie picks no winner, and so is not right.
            row["winner_right"] = (
                gain["predicted"] > 1 + MARGIN
                if gain["measured"] > 1
                else gain["predicted"] < 1 - MARGIN
            )
    return rows


def _ratio(above: Compared | None, below: Compared | None) -> Compared | None:
    if above is None or below is None:
        return None
    return _compared(above["measured"] / below["measured"], above["predicted"] / below["predicted"])
