"""The workload of an imported scenario: a benchmark's own, one that fits the metrics, or else an
example.
"""

import numpy as np

from sim.inputs.deploy.counters import Traffic
from sim.inputs.deploy.draft import ASSUMED, Draft
from sim.inputs.deploy.flags import Given
from sim.inputs.spec.fields import MAX_REQUESTS
from sim.simulator.physics.kv import engine_layout
from sim.simulator.physics.ledger import pool_ledgers
from sim.simulator.physics.topology import Topology

_REQUESTS = 1000
_EXAMPLE = {"prefix_tokens": 6000, "suffix_tokens": 200, "output_tokens": 250}
_EXAMPLE_FILLS = 3  # times HBM
_LEAST_SHARE = 0.05
_MOST_SKEW = 3.0
_PATTERN = (
    "Metrics give the rate, the lengths and the hits, but not the pattern of reuse. Prompts are "
    "taken to share equal prefixes at random, as many as give the observed hits. What a larger "
    "cache would hit is unknown: for that, use a request log, as workload: {kind: trace, path: "
    "FILE}."
)


def set_benchmark_traffic(workload: Given, draft: Draft) -> None:
    for key, value in workload.value.items():
        draft.set(f"workload.{key}", workload._replace(value=value))


def set_example_traffic(longest_tokens: int | None, draft: Draft) -> None:
    scenario = draft.scenario()
    scale = min(
        1.0, (longest_tokens or scenario.model.context_tokens or 10**6) / sum(_EXAMPLE.values())
    )
    lengths = {key: max(1, int(tokens * scale)) for key, tokens in _EXAMPLE.items()}
    draft.assumed.append(
        "The traffic is only an example, with three times as many prefixes as HBM holds, and the "
        "verdict is no better than it. Import two metrics pages too, or use a request log, as "
        "workload: {kind: trace, path: FILE}."
    )
    prefixes = _EXAMPLE_FILLS * _held_in_hbm(lengths, draft)
    _set_workload(
        prefixes, lengths, ASSUMED, Given(0.5 * scenario.serving.entry_replicas, ASSUMED), draft
    )


def set_observed_traffic(traffic: Traffic, host_share: float, source: str, draft: Draft) -> None:
    """`host_share` is the share of the tiers' hits that host memory supplied."""
    hits, prompt = traffic["hit_rate"] or 0.0, max(1, round(traffic["prompt_tokens"]))
    prefix = min(round(prompt * hits), prompt - 1)
    output = max(1, round(traffic["output_tokens"]))
    lengths = {"prefix_tokens": prefix, "suffix_tokens": prompt - prefix, "output_tokens": output}
    draft.assumed.append(_PATTERN)
    # HBM keeps a prefix with the rest of its requests. Where a tier has hits, HBM holds only its
    # own share of them.
    held = _held_in_hbm(lengths, draft)
    hbm_share = max(1 - traffic["tier_hit_rate"] / hits, _LEAST_SHARE) if hits else 1.0
    evenly = held / hbm_share if traffic["tier_hit_rate"] else held / 10
    prefixes = (
        max(evenly, _prefixes_beyond_host(lengths, host_share, draft))
        if traffic["tier_hit_rate"]
        else evenly
    )
    _set_workload(prefixes, lengths, source, _rate(traffic, source, draft), draft)
    if prefixes > evenly and hbm_share > _LEAST_SHARE:
        draft.set(
            "workload.order",
            Given("zipf", "so that HBM has its observed hits though a lower tier is reached"),
        )
        draft.set(
            "workload.zipf_exponent",
            Given(_skew_for(hbm_share, held, draft.get("workload.prefixes")), ASSUMED),
        )


def _rate(traffic: Traffic, source: str, draft: Draft) -> Given:
    replicas = draft.scenario().serving.entry_replicas
    if not traffic["requests_per_s"]:
        draft.assumed.append(
            "The rate is a guess: give two pages of metrics, or --interval for the time that the "
            "counters cover."
        )
        return Given(0.5 * replicas, ASSUMED)
    if replicas > 1:
        draft.assumed.append(
            f"The metrics are those of one replica, and each of the {replicas} has the same "
            "traffic."
        )
    return Given(float(f"{traffic['requests_per_s'] * replicas:.4g}"), source)


def _held_in_hbm(lengths: dict[str, int], draft: Draft) -> float:
    scenario = draft.scenario()
    hbm_bytes = pool_ledgers(scenario)[0].capacity_bytes * scenario.serving.entry_replicas
    return hbm_bytes / engine_layout(scenario).bytes(sum(lengths.values()))


def _prefixes_beyond_host(lengths: dict[str, int], host_share: float, draft: Draft) -> float:
    """Return as many as leave host memory its share of the hits, if the lower tiers hold that
    many.
    """
    scenario = draft.scenario()
    topology, request_bytes = (
        Topology(scenario),
        engine_layout(scenario).bytes(sum(lengths.values())),
    )
    held = {
        name: tier.capacity_bytes
        * topology.instances(tier)
        / topology.room_share(name)
        / request_bytes
        for name, tier in scenario.cache.tiers.items()
    }
    if host_share == 1 or "dram" not in held or len(held) == 1:
        return 0.0
    return min(held["dram"] / max(host_share, _LEAST_SHARE), max(held.values()) / 2)


def _skew_for(hit_share: float, held: float, prefixes: int) -> float:
    """Return the Zipf exponent with which an LRU of `held` prefixes hits so often, by Che's
    approximation.
    """
    from scipy.optimize import brentq

    def excess_hits(exponent: float) -> float:
        weights = np.arange(1, prefixes + 1) ** -exponent
        weights /= weights.sum()
        log_age = brentq(lambda x: -np.expm1(-weights * np.exp(x)).sum() - held, -20, 100)
        return float(-(weights * np.expm1(-weights * np.exp(log_age))).sum()) - hit_share

    if held >= prefixes or excess_hits(0.0) >= 0:
        return 0.0
    return (
        _MOST_SKEW
        if excess_hits(_MOST_SKEW) <= 0
        else round(float(brentq(excess_hits, 0, _MOST_SKEW, xtol=0.005)), 2)
    )


def _set_workload(
    prefixes: float, lengths: dict[str, int], source: str, rate: Given, draft: Draft
) -> None:
    draft.set("workload.kind", Given("shared_prefix", ASSUMED))
    draft.set("workload.prefixes", Given(min(max(1, round(prefixes)), MAX_REQUESTS), ASSUMED))
    for key, tokens in lengths.items():
        draft.set(f"workload.{key}", Given(tokens, source))
    draft.set("workload.requests", Given(_REQUESTS, ASSUMED))
    draft.set("workload.rate", rate)
    draft.set("warmup", Given("auto", "measure once the caches have settled"))
