"""Why the verdict is what it is, from the run's counters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sim.measure.strain import JAMMED, carries_loads
from sim.measure.types import Metrics
from sim.physics.lone_request import LoneRequest
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier
from sim.studies.verdict import MARGIN, Ranking
from sim.studies.worth import Worth
from sim.units import BANDWIDTH, DURATION, SIZE, three_digits

_LITTLE = 0.1  # a share of prompt tokens that is hardly worth a cache
_MOST = 0.9  # of the possible hits
_NEARLY = 1.25  # times HBM, up to which a working set nearly fits


@dataclass(frozen=True)
class Evidence:
    scenario: Scenario
    policies: dict[str, Metrics]
    ranking: Ranking
    worth: Worth | None
    ideal_hit_rate: float
    working_set_bytes: int  # an LRU of this size gets 90% of the possible hits
    hbm_bytes: int  # all replicas together
    typical_prefix_tokens: int

    @property
    def loader(self) -> Policy | None:
        """The policy that shows best what the tiers can supply: the one that loaded most."""
        loading = [policy for policy in self.scenario.policies if policy.loads]
        return max(loading, key=lambda policy: self.policies[policy.name]["hit_rate"], default=None)

    @property
    def tiered(self) -> Metrics | None:
        return self.policies[self.loader.name] if self.loader else None

    @property
    def setup(self) -> Scenario:
        return self.scenario.only(self.loader) if self.loader else self.scenario


def reasons(evidence: Evidence) -> list[str]:
    rules = [_overload, _reuse]
    if evidence.ideal_hit_rate >= _LITTLE:
        rules += [_working_set, _tier_size, _breakeven, _links, _choices]
    return [text for rule in (*rules, _writes, _side_effects, _objective) for text in rule(evidence)]


def _overload(evidence: Evidence) -> Iterator[str]:
    rates = [
        f"'{name}' {three_digits(f['requests_per_s'])}" for name, f in evidence.policies.items() if f["overloaded"]
    ]
    if rates:
        yield (
            "The system is overloaded: the queue grows without bound, so latency only reflects the length of the "
            f"run. Compare requests served a second: {', '.join(rates)}."
        )


def _reuse(evidence: Evidence) -> Iterator[str]:
    if evidence.ideal_hit_rate < _LITTLE:
        yield f"There is little reuse: an unlimited cache would hit {evidence.ideal_hit_rate:.1%} of prompt tokens."


def _working_set(evidence: Evidence) -> Iterator[str]:
    ideal, ranking = evidence.ideal_hit_rate, evidence.ranking
    sizes = f"{SIZE.short(evidence.working_set_bytes)} against {SIZE.short(evidence.hbm_bytes)} of KV memory"
    hit_rate = evidence.policies[ranking.hbm]["hit_rate"] if ranking.hbm else None
    hits = f"{ideal:.0%} of prompt tokens are reusable"
    if hit_rate is not None:
        hits += f", and HBM alone hits {hit_rate:.0%}"
    ratio = evidence.working_set_bytes / evidence.hbm_bytes
    if ratio > _NEARLY or (ratio > 1 and (hit_rate or 0) < _MOST * ideal):
        yield f"The working set outgrows HBM ({sizes}): {hits}."
    elif hit_rate is not None and hit_rate < _MOST * ideal:
        yield (
            f"HBM is as large as the working set ({sizes}), but running requests take its room or the routing "
            f"scatters each prefix over the replicas: {hits}."
        )
    elif (
        ranking.hbm and ranking.tiered and _collapses(evidence.policies[ranking.hbm], evidence.policies[ranking.tiered])
    ):
        yield f"HBM is about as large as the working set ({sizes}), yet its misses are enough to swamp it: {hits}."
    else:
        rest = "a tier has little to add"
        if ranking.tiers_worth_it:
            rest = "the few misses are long enough to matter"
        elif evidence.worth and evidence.worth.tiers_pay:
            rest = "a tier adds little at this load, and pays at the higher one that the fleet can carry"
        yield f"The working set {'fits' if ratio <= 1 else 'nearly fits'} in HBM ({sizes}): {hits}; {rest}."


def _collapses(hbm: Metrics, tiered: Metrics) -> bool:
    return (hbm["overloaded"] and not tiered["overloaded"]) or hbm["slo_attainment"] < tiered["slo_attainment"] / 2


def _tier_size(evidence: Evidence) -> Iterator[str]:
    metrics, cache = evidence.tiered, evidence.setup.cache
    if metrics is None or not cache.tiers:
        return
    prompt, tiers = metrics["tokens"]["prompt"], metrics["tiers"]
    for name, spec in cache.tiers.items():
        served, capacity = metrics["tokens"][name] / prompt, tiers[name]["capacity_bytes"]
        small = math.isfinite(spec.capacity_bytes) and capacity * _ratio(spec) <= evidence.hbm_bytes
        if served >= MARGIN:
            yield f"'{name}' supplies {served:.0%} of prompt tokens, for a hit rate of {metrics['hit_rate']:.0%}."
        elif small and not spec.writes_back and name not in cache.residual_tiers:
            yield (
                f"'{name}' only duplicates HBM: it is written through and, at {SIZE.short(capacity)}, no larger. "
                "Make it larger or exclusive."
            )
    lost = metrics["missed_tokens"]["not_held"] / prompt
    full = all(
        math.isfinite(spec.capacity_bytes) and tiers[name]["fullest_bytes"] > _MOST * spec.capacity_bytes
        for name, spec in cache.tiers.items()
    )
    if not full or lost <= (1 - _MOST) * evidence.ideal_hit_rate:
        return
    holding = {name: spec for name, spec in cache.tiers.items() if name not in cache.residual_tiers}
    room_bytes = sum(tiers[name]["capacity_bytes"] * _ratio(spec) for name, spec in holding.items())
    sizes = f"room for {SIZE.short(room_bytes)} of KV against {SIZE.short(evidence.working_set_bytes)}"
    if room_bytes < evidence.working_set_bytes:
        yield f"The tier is too small for the working set ({sizes}): {lost:.0%} of prompt tokens were evicted early."
    elif evidence.scenario.serving.fleet_replicas > 1 and any(spec.scope != "cluster" for spec in holding.values()):
        yield (
            f"The tiers together are as large as the working set ({sizes}), but a replica reaches only its own: "
            f"{lost:.0%} of prompt tokens were not held where they were reused."
        )


def _ratio(tier: Tier) -> float:
    return tier.compression.ratio if tier.compression else 1


def _breakeven(evidence: Evidence) -> Iterator[str]:
    idle, tokens = LoneRequest(evidence.setup), evidence.typical_prefix_tokens
    tie = idle.tie_bytes_per_s(tokens)
    if tie is None:
        return
    recompute_s, loads_s = idle.recompute_s(tokens), {name: idle.load_s(name, tokens) for name in idle.tiers}
    text = (
        f"On an idle replica a typical prefix ({tokens:,} tokens) takes {DURATION.short(recompute_s)} to recompute, "
        f"so the break-even bandwidth is {BANDWIDTH.short(tie)}"
    )
    offers = [f"'{n}' gives {BANDWIDTH.short(idle.bytes_per_s(n))} ({DURATION.short(s)})" for n, s in loads_s.items()]
    slow = ": the link is the bottleneck" if loads_s and min(loads_s.values()) > recompute_s else ""
    yield f"{'; '.join([text, *offers])}{slow}."


def _links(evidence: Evidence) -> Iterator[str]:
    metrics = evidence.tiered
    if metrics is None or not (busy := metrics["link_busy"]):
        return
    inward = [name for name in busy if carries_loads(name)]
    busiest, busiest_in = max(busy, key=busy.__getitem__), max(inward, key=busy.__getitem__, default=None)
    load_s, ttft_s = metrics["ttft_split_s"]["load"], metrics["ttft_s"]["mean"]
    if busiest_in and (load_s > ttft_s / 2 or busy[busiest_in] > JAMMED):
        yield (
            f"The link is the bottleneck: a request waits {DURATION.short(load_s)} for loads, {load_s / ttft_s:.0%} of "
            f"its TTFT, and '{busiest_in}' is busy {busy[busiest_in]:.1%} of the time."
        )
    elif busy[busiest] > JAMMED:
        yield f"Outgoing KV is the bottleneck: '{busiest}' is busy {busy[busiest]:.0%} of the time."
    else:
        yield f"No link is crowded: the busiest, '{busiest}', is busy {busy[busiest]:.1%} of the time."


def _choices(evidence: Evidence) -> Iterator[str]:
    for name, metrics in evidence.policies.items():
        declined = metrics["missed_tokens"]["declined"] / metrics["tokens"]["prompt"]
        if declined > MARGIN:
            yield f"'{name}' chose to recompute {declined:.0%} of prompt tokens that it could have loaded."


def _writes(evidence: Evidence) -> Iterator[str]:
    for name, tier in (evidence.tiered["tiers"] if evidence.tiered else {}).items():
        written, dropped = tier["written_bytes"], tier["dropped_bytes"]
        if written and not tier["read_bytes"]:
            yield f"'{name}' is written ({SIZE.short(written)}) and never read, so it can only cost."
        if dropped:
            yield (
                f"'{name}' cannot keep up with writes: {tier['dropped_stores']:,} stores, "
                f"{dropped / (dropped + written):.0%} of the bytes, were dropped."
            )
        if years := tier["lifetime_years"]:
            life = (
                f"{years:,.0f} years"
                if years >= 10
                else f"{years:.1f} years"
                if years >= 1
                else f"{years * 365:.3g} days"
            )
            by_size = evidence.setup.cache.tiers[name].usd_per_gb_month
            cost = "the cost counts that" if by_size else "its price is not by size, so new ones are not counted"
            yield f"At this write rate the drives of '{name}' wear out in {life}; {cost}."


def _side_effects(evidence: Evidence) -> Iterator[str]:
    for name, metrics in evidence.policies.items():
        if lossy := metrics["lossy_share"]:
            yield f"'{name}' serves {lossy:.0%} of prompt tokens lossy; the effect on quality is not simulated."
        if wasted := metrics["prefetch"]["wasted_bytes"]:
            share = wasted / metrics["prefetch"]["bytes"]
            yield f"'{name}' wasted {share:.0%} of what it prefetched: it was not in HBM when its request ran."


def _objective(evidence: Evidence) -> Iterator[str]:
    scenario = evidence.scenario
    arrivals_set_it = scenario.workload.kind != "batch" and not getattr(scenario.workload, "concurrency", None)
    if (
        scenario.objective != "ttft"
        and arrivals_set_it
        and evidence.worth is None
        and not any(f["overloaded"] for f in evidence.policies.values())
    ):
        yield (
            "Every policy keeps up with the arrivals, so on this fixed fleet they set throughput and cost. "
            "The search for capacity finds how many accelerators caching saves."
        )
