"""What a run says in money: its table of capacities, and the first page of its report."""

from sim.report.view import NONE, Brief, Table, dollars, number, size
from sim.studies.baselines import tiers_of
from sim.studies.money_text import usd
from sim.studies.money_types import CapacityFigures, PolicyCapacity, TierValue
from sim.studies.run import RunResult

LOAD_CURVES, TIER_SIZES = "load_curves.png", "tier_sizes.png"


def _money(value: float | None) -> str:
    return NONE if value is None else usd(value)


def capacity_table(capacity: CapacityFigures) -> Table:
    def sustained(figures: PolicyCapacity) -> str:
        if not figures["max_rate"]:
            return "none"
        rate = number(figures["max_requests_per_s"])
        return f"{rate} +/- {figures['error']:.0%}" if figures["limited_by"] else f"over {rate}"

    rows = [
        [
            name,
            figures["limited_by"] or NONE,
            sustained(figures),
            _money(figures["usd_per_million_requests"]),
            NONE if figures["accelerators"] is None else number(round(figures["accelerators"], 2)),
            _money(figures["usd_per_month"]),
            number(figures["replicas"]),
        ]
        for name, figures in capacity["policies"].items()
    ]
    header = ["policy", "limited by", "max req/s", "$/M req", "accelerators", "a month", "replicas"]
    copies = ", with copies of the trace overlaid" if capacity["scaled_by"] == "copies" else ""
    title = f"What the fleet sustains within the SLO{copies}, and what {number(capacity['requests_per_s'])} req/s take:"
    return Table(header, rows, title, 2)


def size_tables(values: dict[str, TierValue]) -> list[Table]:
    return [
        Table(
            ["size", "saves a month", "+/-"],
            [
                [
                    size(point["capacity_bytes"]),
                    dollars(point["saves_usd_per_month"]),
                    dollars(point["error_usd_per_month"]),
                ]
                for point in value["sizes"][1:]
            ],
            f"What '{name}' saves after its price, by the size of one instance:",
            0,
        )
        for name, value in values.items()
        if "sizes" in value
    ]


def brief(result: RunResult, latencies: Table) -> Brief | None:
    """`latencies` stands in for the capacities in a closed loop or a batch. Without a cost there is no such page."""
    cheapest, capacity = result.verdict.cheapest, result.capacity
    if cheapest is None:
        return None
    caveats = [result.details["confidence"]["text"]]
    if capacity and not all(figures["steady"] for figures in capacity["policies"].values()):
        caveats.append("Some runs of the search had not settled; see the warnings.")
    return Brief(
        _recommendation(result, cheapest),
        _saving(result, cheapest),
        capacity_table(capacity) if capacity else latencies,
        LOAD_CURVES if capacity else "ttft.png",
        [assumption["text"] for assumption in result.details["assumptions"]],
        caveats,
    )


def _recommendation(result: RunResult, cheapest: str) -> str:
    policy = next(policy for policy in result.scenario.policies if policy.name == cheapest)
    tiers, values = tiers_of(result.scenario, policy), result.details["tier_values"]
    if not tiers:
        no_tier = ", and buy no tier" if values else ""
        return f"Keep KV in the accelerators' own memory{no_tier}." if policy.caches else "Do not cache KV."
    purchases = []
    for name, tier in tiers.items():
        knee = values[name].get("knee_bytes") if values[name]["policy"] == cheapest else None
        each = "" if tier.scope == "cluster" else f" a {tier.scope}"
        text = f"{size(tier.capacity_bytes)} of '{name}'{each}"
        if knee is not None and knee != tier.capacity_bytes:
            better = "would save more still" if knee > tier.capacity_bytes else "would do as well"
            text += f"; {size(knee) if knee else 'none'} {better}"
        purchases.append(text)
    return f"Cache KV with policy '{cheapest}', on {', and on '.join(purchases)}."


def _saving(result: RunResult, cheapest: str) -> str:
    capacity = result.capacity
    if capacity:
        costs, unit = {name: figures["usd_per_month"] for name, figures in capacity["policies"].items()}, "a month"
    else:
        costs = {name: figures["usd_per_million_requests"] for name, figures in result.policies.items()}
        unit = "a million requests"
    own = costs[cheapest] or 0.0
    baselines = [(p, costs[p.name]) for p in result.scenario.policies if not p.loads and p.name != cheapest]
    savings = [
        f"{usd(cost - own)} {unit} ({1 - own / cost:.0%}) against {'HBM alone' if policy.caches else 'no cache'}"
        for policy, cost in baselines
        if cost and cost > own
    ]
    return f"It saves {', and '.join(savings)}." if savings else f"This traffic costs {usd(own)} {unit}."
