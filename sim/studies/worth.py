"""Whether caching pays: each set-up's bill over the requests that it sustains."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sim.experiment.study import Study, simulate, together
from sim.measure.money import HOURS_PER_MONTH, rebuying
from sim.measure.types import Metrics
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier
from sim.studies.baselines import tiers_of, with_tiers, without_tier
from sim.studies.capacity import Capacity, CapacitySearch
from sim.studies.offered import OfferedLoad
from sim.studies.verdict import MARGIN

MONTH_S = HOURS_PER_MONTH * 3600


@dataclass(frozen=True)
class Cost:
    """The scenario's fleet, as busy as one policy can keep it."""

    requests_per_s: float  # 0 if it never meets the SLO
    error: float
    metrics: Metrics  # of a run at about that rate
    capacity: Capacity | None = None  # None in a closed loop or a batch, whose own run is as busy as it gets

    @classmethod
    def at_capacity(cls, capacity: Capacity) -> "Cost":
        return cls(capacity.requests_per_s, capacity.error, capacity.nearest.metrics, capacity)

    @classmethod
    def as_run(cls, metrics: Metrics) -> "Cost":
        return cls(metrics["requests_per_s"], MARGIN / math.sqrt(2), metrics)

    @property
    def usd_per_request(self) -> float:
        return self.metrics["usd_per_hour"] / 3600 / self.requests_per_s if self.requests_per_s else math.inf

    def to_beat(self, other: "Cost") -> float:
        """Return what a request must cost here to be cheaper than there by more than the error of the two."""
        return other.usd_per_request / (1 + math.hypot(self.error, other.error))

    def beats(self, other: "Cost") -> bool:
        return self.usd_per_request < self.to_beat(other)


# Gives the cost of a policy. A similar one's, where there is one, tells a search where to start.
Pricer = Callable[[Policy, Cost | None], Study[Cost]]


def capacity_pricer(scenario: Scenario, load: OfferedLoad, *, with_curves: bool) -> Pricer:
    def price(policy: Policy, similar: Cost | None) -> Study[Cost]:
        near = similar.capacity.rate if similar and similar.capacity else None
        capacity = yield from CapacitySearch(scenario, policy, load).run(near=near, with_curve=with_curves)
        return Cost.at_capacity(capacity)

    return price


def run_pricer(scenario: Scenario) -> Pricer:
    def price(policy: Policy, similar: Cost | None) -> Study[Cost]:
        return Cost.as_run((yield from simulate(scenario, policy)).metrics)

    return price


@dataclass(frozen=True)
class TierWorth:
    policy: Policy  # the cheapest that has the tier
    cost: Cost
    without: Cost
    breakeven_usd_per_gb_month: float | None  # None where nothing meets the SLO without it


@dataclass(frozen=True)
class Worth:
    """Names are those of policies, and None where no such policy ran."""

    costs: dict[str, Cost]
    uncached: str | None
    hbm: str | None
    tiered: str | None  # the cheapest that has a tier
    cheapest: str | None
    pays: bool | None
    tiers_pay: bool | None
    tiers: dict[str, TierWorth]


def find_worth(scenario: Scenario, price: Pricer, known: dict[str, Cost] | None = None) -> Study[Worth]:
    """`known` has the costs of the scenario's policies, where their runs have been made already."""
    policies = {policy.name: policy for policy in scenario.policies}
    costs = known or dict(zip(policies, (yield from together(price(p, None) for p in policies.values())), strict=True))

    def cheapest_of(chosen: Iterable[Policy]) -> str | None:
        """The one that is listed first keeps the title unless it is beaten."""
        cheapest = None
        for name in (policy.name for policy in chosen):
            cheapest = name if cheapest is None or costs[name].beats(costs[cheapest]) else cheapest
        return cheapest

    def cost_of(policy: Policy) -> Study[Cost]:
        same = (name for name, other in policies.items() if scenario.only(other) == scenario.only(policy))
        return costs[name] if (name := next(same, None)) else (yield from price(policy, None))

    uncached = cheapest_of(policy for policy in policies.values() if not policy.caches)
    hbm = cheapest_of(policy for policy in policies.values() if policy.kind == "hbm")
    tierless = cheapest_of(p for p in policies.values() if p.caches and not tiers_of(scenario, p))
    tiered = cheapest_of(policy for policy in policies.values() if tiers_of(scenario, policy))
    baselines = [costs[name] for name in (uncached, hbm) if name]

    def tier_worth(name: str) -> Study[TierWorth]:
        policy = policies[cheapest_of(p for p in policies.values() if name in tiers_of(scenario, p)) or ""]
        lacking = without_tier(scenario, policy, name)
        cost, without = costs[policy.name], (yield from cost_of(lacking))
        rivals = [without, *([] if tiers_of(scenario, lacking) else baselines)]
        return TierWorth(policy, cost, without, _breakeven(name, tiers_of(scenario, policy)[name], cost, rivals))

    names = list(dict.fromkeys(name for policy in policies.values() for name in tiers_of(scenario, policy)))
    tiers = dict(zip(names, (yield from together(map(tier_worth, names))), strict=True))
    bare = (yield from cost_of(with_tiers(scenario, policies[tiered], {}))) if tiered else None

    # The simpler set-up keeps the title unless it is beaten.
    cheapest = None
    for name in filter(None, (uncached, hbm, tierless, tiered)):
        if costs[name].requests_per_s and (cheapest is None or costs[name].beats(costs[cheapest])):
            cheapest = name
    cached = [costs[name] for name, policy in policies.items() if policy.caches]
    can_say = cheapest is not None and not any(c.capacity and c.capacity.above is None for c in baselines)
    pays = any(cost.beats(costs[uncached]) for cost in cached) if can_say and uncached and cached else None
    tiers_pay = all(costs[tiered].beats(c) for c in (*baselines, bare)) if can_say and hbm and tiered and bare else None
    return Worth(costs, uncached, hbm, tiered, cheapest, pays, tiers_pay, tiers)


def _breakeven(name: str, tier: Tier, cost: Cost, rivals: list[Cost]) -> float | None:
    """Return the highest price of a tier at which the set-up still beats every rival, or 0 if it never does."""
    bill = cost.metrics["tiers"][name]
    billed_gb = bill["capacity_bytes"] / 1e9 * rebuying(bill["lifetime_years"])
    usd_per_request = min(map(cost.to_beat, rivals))
    if not billed_gb or math.isinf(usd_per_request):
        return None
    own_usd = billed_gb * tier.usd_per_gb_month + (tier.usd_per_month or 0)
    rest_usd = cost.metrics["usd_per_hour"] * HOURS_PER_MONTH - own_usd
    return max(0.0, (usd_per_request * cost.requests_per_s * MONTH_S - rest_usd) / billed_gb)
