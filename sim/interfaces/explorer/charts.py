"""The points of the page's charts, each with the sentence that reads it off."""

from collections.abc import Iterator
from typing import Any, Literal

from sim.decision.fleet_tests.offered_load import OfferedLoad
from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.staircase import SHOWN_TRAFFIC, Step
from sim.inputs.spec.scenario import Slo
from sim.interfaces.commands.json_types import CapacityJson, TierValueJson
from sim.interfaces.commands.run import RunResult
from sim.interfaces.report.plots.load_curves import SHOWN_RATIO
from sim.interfaces.report.plots.style import OTHER_COLOURS, policy_colours
from sim.interfaces.report.view import dollars, number, seconds, share, size
from sim.interfaces.wording.words import counted

Chart = dict[str, Any]


def charts(result: RunResult) -> list[Chart]:
    sizing = result.findings.sizing
    found = list(_staircase(sizing)) if sizing else []
    if sizing and result.capacity:
        found += _load_curves(result.capacity, result.scenario.slo, sizing.load)
    for name, value in (result.tier_values or {}).items():
        found += _savings(name, value)
    return found


def _traffic_mark(load: OfferedLoad) -> dict[str, Any]:
    return {
        "at": load.requests_per_s,
        "label": "the peak, on a fixed fleet" if load.over_time else "this traffic",
    }


def _staircase(sizing: Sizing) -> Iterator[Chart]:
    colours = policy_colours(sizing.decision.options)
    requests_per_s = sizing.load.requests_per_s

    def point(name: str, step: Step) -> dict[str, Any]:
        fleet = counted(step.replicas, "replica")
        reach = (
            f"up to {number(step.requests_per_s)} req/s, "
            f"{'simulated' if step.simulated else 'inferred'}"
        )
        return {
            "x": min(step.requests_per_s, SHOWN_TRAFFIC * requests_per_s),
            "y": step.usd_per_month,
            "inferred": not step.simulated,
            "text": f"{name}: {dollars(step.usd_per_month)} a month on {fleet}, {reach}",
        }

    series = [
        {
            "name": name,
            "colour": colours[name],
            "stairs": True,
            "points": [point(name, step) for step in steps],
        }
        for name, steps in sizing.staircases.items()
    ]
    if series:
        yield {
            "id": "staircase",
            "title": "The bill as traffic grows; dotted is inferred",
            "x": {"unit": "count", "log": False, "from_zero": True, "label": "requests a second"},
            "y": {"unit": "dollars", "log": False, "from_zero": True},
            "x_mark": _traffic_mark(sizing.load),
            "y_mark": None,
            "series": series,
        }


def _load_curves(capacity: CapacityJson, slo: Slo, load: OfferedLoad) -> Iterator[Chart]:
    curves = {name: figures["curve"] for name, figures in capacity["policies"].items()}
    colours = policy_colours(curves)
    limits: list[tuple[str, Literal["ttft_s", "tpot_s"], float]] = [
        ("Time to first token", "ttft_s", slo.ttft_s),
        ("Time per output token", "tpot_s", slo.tpot_s),
    ]
    for title, key, limit_s in limits:
        latencies = [point[key] for curve in curves.values() for point in curve]
        if not limit_s or not all(latencies):  # a logarithmic axis has no zero
            continue
        top_s = SHOWN_RATIO * max(limit_s, min(latencies))
        series = [
            {
                "name": name,
                "colour": colours[name],
                "points": [
                    {
                        "x": point["requests_per_s"],
                        "y": min(point[key], top_s),
                        "clipped": point[key] > top_s or point["overloaded"],
                        "text": (
                            f"{name}: {seconds(point[key])} at {number(point['requests_per_s'])} "
                            "req/s, "
                        )
                        + (
                            "overloaded"
                            if point["overloaded"]
                            else f"{share(point['slo_attainment'])} in the SLO"
                        ),
                    }
                    for point in curve
                ],
            }
            for name, curve in curves.items()
        ]
        yield {
            "id": key,
            "title": f"{title}, for {slo.attainment:.0%} of requests",
            "x": {"unit": "count", "log": True, "label": "requests a second"},
            "y": {"unit": "seconds", "log": True},
            "x_mark": _traffic_mark(load),
            "y_mark": {"at": limit_s, "label": "SLO"},
            "series": series,
        }


def _savings(name: str, value: TierValueJson) -> Iterator[Chart]:
    points = [
        {
            "x": point["capacity_bytes"],
            "y": point["saves_usd_per_month"],
            "error": point["error_usd_per_month"] if point["capacity_bytes"] else 0,
            "text": (
                f"{size(point['capacity_bytes'])} saves {dollars(point['saves_usd_per_month'])} a "
                "month"
            )
            if point["capacity_bytes"]
            else "Without the tier",
        }
        for point in value.get("sizes", ())
        if point["capacity_bytes"] is not None and point["saves_usd_per_month"] is not None
    ]
    if len(points) > 2:
        yield {
            "id": f"sizes of {name}",
            "title": f"What '{name}' saves a month, after its price",
            "x": {"unit": "bytes", "log": False, "label": "size of one instance"},
            "y": {"unit": "dollars", "log": False},
            "x_mark": {"at": value["knee_bytes"], "label": "the knee"}
            if value["knee_bytes"]
            else None,
            "y_mark": None,
            "series": [{"name": value["policy"], "colour": OTHER_COLOURS[0], "points": points}],
        }
