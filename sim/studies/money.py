"""Costs of a request, turned into accelerators and dollars a month for the scenario's traffic."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sim.experiment.study import Study, together
from sim.measure.money import HOURS_PER_MONTH
from sim.measure.types import Policies, TrafficFacts
from sim.spec.scenario import Scenario
from sim.spec.workload import Trace, WorkloadSpec, endless_parts, is_benchmark
from sim.studies.money_types import CapacityFigures, PolicyCapacity, TierValue
from sim.studies.offered import LEAST_TRACE_REQUESTS, GeneratedLoad, OfferedLoad, offered_load
from sim.studies.tier_size import SizeCurve, size_curve
from sim.studies.worth import MONTH_S, Cost, Worth, capacity_pricer, find_worth, run_pricer
from sim.workload.build import build_workload

LONG_TRACE_REQUESTS = 5000
_MOST_EFFORT = 10


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


@dataclass(frozen=True)
class Money:
    scenario: Scenario
    worth: Worth
    load: OfferedLoad | None  # None for a closed loop or a batch
    sizes: dict[str, SizeCurve]

    @property
    def requests_per_month(self) -> float:
        """Traffic without a rate is taken to be what the fleet serves under the cheapest policy."""
        return MONTH_S * (self.load or self.worth.costs[self.worth.cheapest or ""]).requests_per_s

    def usd_per_month(self, cost: Cost) -> float:
        return cost.usd_per_request * self.requests_per_month

    def capacity_figures(self) -> CapacityFigures | None:
        if self.load is None:
            return None
        return {
            "rate": self.load.rate,
            "requests_per_s": self.load.requests_per_s,
            "scaled_by": "sessions" if isinstance(self.load, GeneratedLoad) else "copies",
            "policies": {name: self._policy_capacity(cost, self.load) for name, cost in self.worth.costs.items()},
            "tiers": self.tier_values(),
        }

    def _policy_capacity(self, cost: Cost, load: OfferedLoad) -> PolicyCapacity:
        capacity, serving = cost.capacity, self.scenario.serving
        assert capacity
        replicas = serving.replicas * load.rate / capacity.rate if capacity.rate else None
        return {
            "max_rate": capacity.rate,
            "max_requests_per_s": capacity.requests_per_s,
            "max_load_factor": capacity.rate / load.rate,
            "error": capacity.error,
            "limited_by": capacity.limited_by,
            "steady": not capacity.nearest.summary["unsettled"],
            "usd_per_million_requests": _finite(cost.usd_per_request * 1e6),
            "accelerators": replicas and replicas / serving.replicas * serving.fleet_accelerators,
            "replicas": math.ceil(replicas) if replicas else None,
            "usd_per_month": _finite(self.usd_per_month(cost)),
            "curve": [
                {
                    "rate": probe.rate,
                    "requests_per_s": probe.rate * load.requests_per_s / load.rate,
                    "ttft_s": probe.outcome.strain["ttft_s"],
                    "tpot_s": probe.outcome.strain["tpot_s"],
                    "slo_attainment": probe.outcome.metrics["slo_attainment"],
                    "overloaded": probe.outcome.metrics["overloaded"],
                }
                for probe in capacity.curve
            ],
        }

    def tier_values(self) -> dict[str, TierValue]:
        values: dict[str, TierValue] = {}
        for name, tier in self.worth.tiers.items():
            value = values[name] = {
                "policy": tier.policy.name,
                "usd_per_month": tier.cost.metrics["tiers"][name]["usd_per_hour"] * HOURS_PER_MONTH,
                "saves_usd_per_month": self._saving(tier.cost, tier.without),
                "breakeven_usd_per_gb_month": tier.breakeven_usd_per_gb_month,
            }
            if curve := self.sizes.get(name):
                value["knee_bytes"] = _finite(curve.knee_bytes)
                value["sizes"] = [
                    {
                        "capacity_bytes": _finite(size),
                        "saves_usd_per_month": self._saving(cost, tier.without),
                        "error_usd_per_month": _finite(self.usd_per_month(cost) * cost.error),
                    }
                    for size, cost in curve.costs.items()
                ]
        return values

    def _saving(self, cost: Cost, without: Cost) -> float | None:
        return _finite(self.usd_per_month(without) - self.usd_per_month(cost))


def find_money(
    scenario: Scenario,
    policies: Policies,
    traffic: TrafficFacts,
    search: bool | None,
    *,
    in_full: bool,
    before_sizes: Callable[[Money], None] | None = None,
) -> Study[Money | str]:
    """Return the answer in money, or why there is none. `in_full` adds the load curves and the tiers' other sizes.

    `search` says whether to search for an open loop's capacity. By default that is done unless it would take long.
    """
    load = None
    if _is_paced(scenario.workload):
        return "this benchmark sets its own pace; give the workload one rate, and no stages or max_in_flight"
    if not traffic["open_loop"] and _only_waits(scenario):
        return "the fleet idles while these sessions think; give the workload a rate or a concurrency"
    if not traffic["open_loop"]:
        price = run_pricer(scenario)
        worth = yield from find_worth(scenario, price, {name: Cost.as_run(each) for name, each in policies.items()})
    elif why_not := _why_not(scenario, traffic, search):
        return why_not
    else:
        load = offered_load(scenario)
        assert load
        if search is None and isinstance(load, GeneratedLoad) and load.effort(scenario) > _MOST_EFFORT:
            return "these sessions are too long to search unasked; --capacity does it"
        price = capacity_pricer(scenario, load, with_curves=in_full)
        worth = yield from find_worth(scenario, price)
    sized = [name for name, tier in worth.tiers.items() if tier.cost.requests_per_s] if in_full else []
    if sized and before_sizes:
        before_sizes(Money(scenario, worth, load, {}))
    curves = yield from together(size_curve(scenario, name, worth.tiers[name], price) for name in sized)
    return Money(scenario, worth, load, dict(zip(sized, curves, strict=True)))


def _is_paced(spec: WorkloadSpec) -> bool:
    """Return whether a benchmark sends at rates of its own, which leave the fleet idle whatever the policy."""
    if not is_benchmark(spec) or getattr(spec, "lockstep", False):
        return False
    return not all(part.concurrency for part in getattr(spec, "stages", None) or [spec])


def _only_waits(scenario: Scenario) -> bool:
    """Return whether a trace's sessions all start at once, and then last as long as their pauses."""
    spec = scenario.workload
    unpaced = isinstance(spec, Trace) and not spec.concurrency
    return unpaced and any(request.think_s for request in build_workload(spec, scenario.seed).requests)


def _why_not(scenario: Scenario, traffic: TrafficFacts, search: bool | None) -> str | None:
    if search is False:
        return "capacity was not searched; --capacity does it"
    if endless_parts(scenario.workload):
        return None
    if traffic["requests"] < LEAST_TRACE_REQUESTS:
        return f"a trace needs {LEAST_TRACE_REQUESTS} requests to show what a fleet sustains"
    if search is None and not traffic["reuse_known"]:
        return "the trace does not say what could be reused"
    if search is None and traffic["requests"] > LONG_TRACE_REQUESTS:
        return (
            f"capacity is not searched unasked on a trace of over {LONG_TRACE_REQUESTS:,} requests; --capacity does it"
        )
    return None
