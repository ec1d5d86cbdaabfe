"""What the metrics give a scenario: its traffic, its tiers' rates, and the figures that it must
reproduce.
"""

from sim.inputs.deploy.counters import Counters, Traffic
from sim.inputs.deploy.draft import Draft
from sim.inputs.deploy.evidence import VLLM, Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.tier_rates import is_slower_than_host, set_observed_rates
from sim.inputs.deploy.traffic import set_benchmark_traffic, set_observed_traffic
from sim.simulator.physics.kv import stored_layout
from sim.units import BANDWIDTH, DURATION

# An assumption, where loads are slower than host memory and the series name no tier.
_HOST_SHARE = 0.25


def set_observed(
    counters: Counters, traffic: Traffic, policy: str, evidence: Evidence, draft: Draft
) -> None:
    scenario, source = draft.scenario(), counters.source
    serving = scenario.serving.entry
    loads = counters.loads(stored_layout(scenario.model, serving).token_bytes, serving.accelerators)
    host_share = loads.host_share
    if (
        host_share is None
        and len(scenario.cache.tiers) > 1
        and is_slower_than_host(loads, scenario)
    ):
        host_share = _HOST_SHARE
        draft.assumed.append(
            "Loads are slower than host memory is, so most of them come from the last tier."
        )
    if evidence.workload:
        set_benchmark_traffic(evidence.workload, draft)
    else:
        set_observed_traffic(traffic, 1.0 if host_share is None else host_share, source, draft)
    rates = set_observed_rates(loads, source, draft)
    if traffic["tier_hit_rate"] and not scenario.cache.tiers:
        evidence.unread.append(
            f"{source} show hits in a tier, and no file says which; import the launch command too"
        )
    times_s = {
        "ttft": traffic["ttft_s"],
        "queue_time": traffic["queue_s"],
        "load_time": loads.seconds / traffic["requests"],
    }
    figures = {
        "policy": policy,
        **{key: DURATION.short(seconds) for key, seconds in times_s.items() if seconds},
        "hit_rate": traffic["hit_rate"] and round(traffic["hit_rate"], 3),
        "tier_hit_rate": round(traffic["tier_hit_rate"], 3),
        "load_bandwidth": {name: BANDWIDTH.short(rate) for name, rate in rates.items()} or None,
    }
    for key, value in figures.items():
        draft.set(f"observed.{key}", None if value is None else Given(value, source))
    if evidence.product == VLLM:
        draft.set("observed.vllm_version", evidence.version)
