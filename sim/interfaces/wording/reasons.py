"""Why the verdict is what it is, from the counters of the runs that it rests on.

The weightiest come first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sim.decision.sizing.findings import Findings
from sim.decision.sizing.obstacles import Obstacle
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.traces.replay import NO_PREFIXES
from sim.interfaces.wording.changes import other_free_changes
from sim.interfaces.wording.purchase import breakeven_prices, purchase_reasons
from sim.interfaces.wording.words import capitalized, tier_name
from sim.simulator.metrics.money import RATED_YEARS
from sim.simulator.metrics.objective import MARGIN
from sim.simulator.metrics.slo_margin import JAMMED, carries_loads
from sim.simulator.metrics.types import Metrics, Policies, TrafficFacts
from sim.simulator.physics.ledger import pool_ledgers
from sim.simulator.physics.lone_request import LoneRequest
from sim.simulator.physics.storage import file_s
from sim.simulator.physics.topology import Topology
from sim.units import BANDWIDTH, DURATION, SIZE, three_digits

_LITTLE = 0.1  # a share of prompt tokens that is hardly worth a cache
_MOST = 0.9  # of the possible hits
_NEARLY = 1.25  # times HBM, up to which a working set nearly fits


@dataclass(frozen=True)
class _Runs:
    """The runs that the reasons are read from: those of the options, or else those of the
    scenario's own fleet.
    """

    traffic: TrafficFacts
    policies: Policies
    hbm: Metrics | None
    hbm_bytes: float  # of all of that run's replicas
    tiered: Metrics | None
    setup: Scenario  # of that run's policy alone

    def name(self, tier: str) -> str:
        return capitalized(tier_name(tier, self.setup.cache.tiers[tier]))


def reasons(findings: Findings) -> list[str]:
    if findings.obstacle in (Obstacle.MISMATCH, Obstacle.COLD_TIER):
        return []
    if not findings.has_verdict:
        return [NO_PREFIXES]
    runs = _runs_of_options(findings) or _runs_at_load(findings)
    has_reuse = runs.traffic["ideal_hit_rate"] >= _LITTLE
    troubles = [*_overload(runs), *_idle_replicas(findings), *_lossy(runs), *_little_reuse(runs)]
    load_or_recompute = list(_breakeven(runs)) if has_reuse else []
    slow_files = list(_slow_files(runs))
    bottlenecks = [*slow_files, *_jammed_link(runs, explained=bool(slow_files)), *_writes(runs)]
    reuse = _reuse(findings, runs) if has_reuse else []

    if findings.sizing is None:
        return [
            *troubles,
            *load_or_recompute,
            *bottlenecks,
            *reuse,
            *breakeven_prices(findings.tier_values),
            *_wasted(runs),
            *_set_by_arrivals(findings),
        ]
    about_money = purchase_reasons(findings.sizing, findings.tier_values)
    return [
        *load_or_recompute,
        *troubles,
        *other_free_changes(findings.sizing),
        *about_money[:2],
        *bottlenecks,
        *reuse[:1],
        *about_money[2:],
        *reuse[1:],
        *_wasted(runs),
    ]


def _reuse(findings: Findings, runs: _Runs) -> list[str]:
    """Where sizes were searched, advice on size comes from the search alone."""
    values = findings.tier_values.values()
    searched_sizes = findings.sizing or any(len(value.by_size) > 1 for value in values)
    too_small = [] if searched_sizes else [*_duplicates_hbm(runs), *_too_small(runs)]
    return [*_working_set(runs), *_copies(runs), *too_small, *_declined(runs)]


def _idle_replicas(findings: Findings) -> Iterator[str]:
    """Idle replicas do no harm on the smallest fleet that is allowed."""
    if findings.sizing and (option := findings.sizing.decision.recommended):
        scenario = option.candidate.scenario
        outcome = option.outcome
        if option.candidate.replicas == option.space.smallest_fleet:
            return
    else:
        scenario = findings.scenario
        outcome = findings.at_load.outcomes[findings.at_load.ranking.best]
    if idle := outcome.summary["idle_replicas"]:
        yield (
            f"The router `{scenario.serving.routing.kind}` leaves {idle} of the "
            f"{scenario.serving.replicas} replicas idle."
        )


def _hbm_bytes(scenario: Scenario) -> float:
    return pool_ledgers(scenario)[0].capacity_bytes * scenario.serving.entry_replicas


def _runs_of_options(findings: Findings) -> _Runs | None:
    decision = findings.decision
    if decision is None or (option := decision.recommended) is None:
        return None
    tiered = decision.with_tiers or decision.with_unread_tiers
    if tiered is None and findings.scenario.tier_names:
        return None  # no option shows what the tiers do
    if tiered is None and option.candidate.policy.loads:
        tiered = option
    hbm = decision.cheapest(
        each for each in decision.eligible if each.candidate.policy.kind == "hbm"
    )
    if findings.sizing and tiered:  # hit rates compare only on equal fleets
        hbm = findings.sizing.same_fleet_without_tiers(tiered)
    return _Runs(
        findings.at_load.traffic,
        {each.name: each.outcome.metrics for each in (option, tiered) if each},
        hbm.outcome.metrics if hbm else None,
        _hbm_bytes((tiered or hbm or option).candidate.scenario),
        tiered.outcome.metrics if tiered else None,
        (tiered or option).candidate.scenario,
    )


def _runs_at_load(findings: Findings) -> _Runs:
    """The policy that loaded most shows best what the tiers can supply."""
    at_load = findings.at_load
    scenario = at_load.scenario
    loaders = [policy for policy in scenario.policies if policy.loads]
    loader = max(
        loaders, key=lambda policy: at_load.policies[policy.name]["hit_rate"], default=None
    )
    return _Runs(
        at_load.traffic,
        at_load.policies,
        at_load.policies[at_load.ranking.hbm] if at_load.ranking.hbm else None,
        _hbm_bytes(scenario),
        at_load.outcomes[loader.name].metrics if loader else None,
        scenario.only(loader or scenario.policies[0]),
    )


def _overload(runs: _Runs) -> Iterator[str]:
    rates = [
        f"'{name}' {three_digits(m['requests_per_s'])}"
        for name, m in runs.policies.items()
        if m["overloaded"]
    ]
    if rates:
        yield (
            "The system is overloaded: the queue grows without bound, so latency only reflects the "
            f"length of the run. Compare requests served a second: {', '.join(rates)}."
        )


def _lossy(runs: _Runs) -> Iterator[str]:
    for name, metrics in runs.policies.items():
        if lossy := metrics["lossy_share"]:
            yield (
                f"'{name}' serves {lossy:.0%} of prompt tokens lossy; the effect on quality is not "
                "simulated."
            )


def _little_reuse(runs: _Runs) -> Iterator[str]:
    if (ideal := runs.traffic["ideal_hit_rate"]) < _LITTLE:
        yield f"There is little reuse: an unlimited cache would hit {ideal:.1%} of prompt tokens."


def _working_set(runs: _Runs) -> Iterator[str]:
    ideal = runs.traffic["ideal_hit_rate"]
    working_set_bytes = runs.traffic["working_set_bytes"]
    sizes = f"{SIZE.short(working_set_bytes)} against {SIZE.short(runs.hbm_bytes)}"
    found = []
    if runs.hbm:
        found.append(f"{runs.hbm['hit_rate']:.0%} hit in HBM alone")
    if runs.tiered and runs.setup.cache.tiers:
        found.append(f"{runs.tiered['hit_rate']:.0%} {'' if runs.hbm else 'hit '}with a tier")
    hits = ", ".join([f"{ideal:.0%} of prompt tokens are reusable", *found])
    misses_much = runs.hbm is not None and runs.hbm["hit_rate"] < _MOST * ideal
    ratio = working_set_bytes / runs.hbm_bytes
    if ratio > _NEARLY or (ratio > 1 and (misses_much or runs.hbm is None)):
        yield f"The working set outgrows HBM ({sizes}): {hits}."
    elif misses_much:
        yield (
            f"HBM is as large as the working set ({sizes}), but running requests take its room or "
            f"the routing scatters each prefix over the replicas: {hits}."
        )
    elif runs.hbm and runs.tiered and _is_swamped(runs.hbm, runs.tiered):
        yield (
            f"HBM is about as large as the working set ({sizes}), yet its misses are enough to "
            f"swamp it: {hits}."
        )
    else:
        yield f"The working set {'fits' if ratio <= 1 else 'nearly fits'} in HBM ({sizes}): {hits}."


def _is_swamped(hbm: Metrics, tiered: Metrics) -> bool:
    return (hbm["overloaded"] and not tiered["overloaded"]) or hbm["slo_attainment"] < tiered[
        "slo_attainment"
    ] / 2


def _kv_room_bytes(runs: _Runs, name: str) -> float:
    """Return the KV that all instances of a tier hold, after compression and the copies that its
    connector keeps.
    """
    assert runs.tiered
    return runs.tiered["tiers"][name]["capacity_bytes"] / Topology(runs.setup).room_share(name)


def _duplicates_hbm(runs: _Runs) -> Iterator[str]:
    cache = runs.setup.cache
    for name, tier in cache.tiers.items():
        if (
            runs.tiered is None
            or tier.is_unlimited
            or tier.writes_back
            or name in cache.residual_tiers
        ):
            continue
        supplied = runs.tiered["tokens"][name] / runs.tiered["tokens"]["prompt"]
        if supplied < MARGIN and (room_bytes := _kv_room_bytes(runs, name)) <= runs.hbm_bytes:
            yield (
                f"{runs.name(name)} only duplicates HBM: it is written through and, with room for "
                f"{SIZE.short(room_bytes)} of KV, no larger. Make it larger or exclusive."
            )


def _too_small(runs: _Runs) -> Iterator[str]:
    cache = runs.setup.cache
    if runs.tiered is None or not cache.tiers:
        return
    used = runs.tiered["tiers"]
    lost = runs.tiered["missed_tokens"]["not_held"] / runs.tiered["tokens"]["prompt"]
    fill = min(
        used[name]["fullest_bytes"] / (tier.capacity_bytes or math.inf)
        for name, tier in cache.tiers.items()
    )
    if (
        fill <= _MOST * cache.connector_in_use.high_watermark
        or lost <= (1 - _MOST) * runs.traffic["ideal_hit_rate"]
    ):
        return
    holding = {name: tier for name, tier in cache.tiers.items() if name not in cache.residual_tiers}
    room_bytes = sum(_kv_room_bytes(runs, name) for name in holding)
    sizes = (
        f"room for {SIZE.short(room_bytes)} of KV against "
        f"{SIZE.short(runs.traffic['working_set_bytes'])}"
    )
    if room_bytes < runs.traffic["working_set_bytes"]:
        yield (
            f"The tier is too small for the working set ({sizes}): {lost:.0%} of prompt tokens "
            "were evicted early."
        )
    elif runs.setup.serving.fleet_replicas > 1 and any(
        tier.scope != "cluster" for tier in holding.values()
    ):
        yield (
            f"The tiers together are as large as the working set ({sizes}), but a replica reaches "
            f"only its own: {lost:.0%} of prompt tokens were not held where they were reused."
        )


def _copies(runs: _Runs) -> Iterator[str]:
    topology = Topology(runs.setup)
    for name in runs.setup.cache.tiers if runs.tiered else ():
        if (copies := topology.stored_copies(name)) > 1 and runs.tiered:
            bought = SIZE.short(runs.tiered["tiers"][name]["capacity_bytes"])
            yield (
                f"{runs.name(name)} of {bought} in all has room for "
                f"{SIZE.short(_kv_room_bytes(runs, name))} of KV, because each rank keeps a copy "
                f"({copies:.3g} in all)."
            )


def _breakeven(runs: _Runs) -> Iterator[str]:
    """Set loading a typical prefix against recomputing it, on an idle replica."""
    idle = LoneRequest(runs.setup)
    tokens = runs.traffic["typical_prefix_tokens"]
    breakeven_bytes_per_s = idle.tie_bytes_per_s(tokens)
    if breakeven_bytes_per_s is None:
        return
    recompute_s = idle.recompute_s(tokens)
    loads_s = {name: idle.load_s(name, tokens) for name in idle.tiers}
    times = [f"{DURATION.short(recompute_s)} to recompute"]
    for name, load_s in loads_s.items():
        source = tier_name(name, runs.setup.cache.tiers[name])
        rate = BANDWIDTH.short(idle.bytes_per_s(name))
        times.append(f"{DURATION.short(load_s)} to load from {source} ({rate})")
    text = (
        f"A typical prefix of {tokens:,} tokens takes {' and '.join(times)}; the break-even "
        f"bandwidth is {BANDWIDTH.short(breakeven_bytes_per_s)}"
    )
    if loads_s and min(loads_s.values()) > recompute_s:
        text += ", so the link is the bottleneck"
    yield f"{text}."


def _slow_files(runs: _Runs) -> Iterator[str]:
    """Say why a tier of files is slower than its stated rate, where that makes it slower than
    recomputing.
    """
    cache, tokens = runs.setup.cache, runs.traffic["typical_prefix_tokens"]
    idle, topology = LoneRequest(runs.setup), Topology(runs.setup)
    for name in idle.tiers if runs.tiered and idle.reusable(tokens) else ():
        tier, rate = cache.tiers[name], topology.access(name, "in").transfer_bytes_per_s
        if rate < _MOST * tier.read_bytes_per_s and idle.load_s(name, tokens) > idle.recompute_s(
            tokens
        ):
            file_bytes = topology.file_bytes(name)
            files_matter = file_s(tier, cache.connector_in_use) > file_bytes / tier.read_bytes_per_s
            advice = (
                "A larger cache.connector.chunk_tokens makes fewer files, and "
                if files_matter
                else ""
            )
            yield (
                f"A load from {tier_name(name, tier)} is slower than recomputing: of "
                f"{BANDWIDTH.short(tier.read_bytes_per_s)} it gets {BANDWIDTH.short(rate)}, as the "
                f"connector reads its files of {SIZE.short(file_bytes)} one after another. "
                f"{advice}`kvworth probe --disk FOLDER` measures yours."
            )


def _jammed_link(runs: _Runs, *, explained: bool) -> Iterator[str]:
    """Where slow loads are `explained` already, only a link that is full is worth a word."""
    if runs.tiered is None or not (busy := runs.tiered["link_busy"]):
        return
    busiest = max(busy, key=busy.__getitem__)
    inward = max(filter(carries_loads, busy), key=busy.__getitem__, default=None)
    load_s = runs.tiered["ttft_split_s"]["load"]
    load_share = load_s / runs.tiered["ttft_s"]["mean"]
    if inward and ((load_share > 1 / 2 and not explained) or busy[inward] > JAMMED):
        yield (
            f"The link is the bottleneck: a request waits {DURATION.short(load_s)} for loads, "
            f"{load_share:.0%} of its TTFT, and '{inward}' is busy {busy[inward]:.1%} of the time."
        )
    elif busy[busiest] > JAMMED:
        yield f"Outgoing KV is the bottleneck: '{busiest}' is busy {busy[busiest]:.0%} of the time."


def _declined(runs: _Runs) -> Iterator[str]:
    for name, metrics in runs.policies.items():
        declined = metrics["missed_tokens"]["declined"] / metrics["tokens"]["prompt"]
        if declined > MARGIN:
            yield (
                f"'{name}' chose to recompute {declined:.0%} of prompt tokens that it could have "
                "loaded."
            )


def _writes(runs: _Runs) -> Iterator[str]:
    for name, tier in (runs.tiered["tiers"] if runs.tiered else {}).items():
        written = tier["written_bytes"]
        if written and not tier["read_bytes"]:
            yield (
                f"{runs.name(name)} is written ({SIZE.short(written)}) and never read, so it can "
                "only cost."
            )
        if dropped := tier["dropped_bytes"]:
            fills_host = (
                runs.setup.cache.staging_tier and runs.setup.cache.tiers[name].backlog_s is None
            )
            yield (
                f"{runs.name(name)} cannot keep up with writes: {tier['dropped_stores']:,} stores, "
                f"{dropped / (dropped + written):.0%} of the bytes, were dropped."
                + (
                    " What it has yet to write fills host memory, which then takes no more either."
                    if fills_host
                    else ""
                )
            )
        if (years := tier["lifetime_years"]) and years < RATED_YEARS:
            life = f"{years:.1f} years" if years >= 1 else f"{years * 365:.3g} days"
            by_size = runs.setup.cache.tiers[name].usd_per_gb_month
            cost = (
                "the cost counts that"
                if by_size
                else "its price is not by size, so new ones are not counted"
            )
            yield f"At this write rate the drives of '{name}' wear out in {life}; {cost}."


def _wasted(runs: _Runs) -> Iterator[str]:
    for name, metrics in runs.policies.items():
        if wasted := metrics["prefetch"]["wasted_bytes"]:
            share = wasted / metrics["prefetch"]["bytes"]
            yield (
                f"'{name}' wasted {share:.0%} of what it prefetched: it was not in HBM when its "
                "request ran."
            )


def _set_by_arrivals(findings: Findings) -> Iterator[str]:
    at_load = findings.at_load
    keeps_up = at_load.traffic["open_loop"] and not any(
        each["overloaded"] for each in at_load.policies.values()
    )
    if keeps_up and findings.scenario.objective != "ttft":
        yield (
            "Every policy keeps up with the arrivals, so on this fixed fleet they set throughput "
            "and cost. Sizing the fleet finds how many accelerators caching saves."
        )
