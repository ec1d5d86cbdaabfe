"""Export the configuration that makes a real router behave like the simulated one.

The plug-ins and their parameters are those of llm-d-router of August 2026, and the flags are those
of Dynamo 1.6 and sglang-router 0.3.
"""

import math
import shlex
from typing import Any

import yaml

from sim.inputs.deploy.launch import Extras
from sim.inputs.spec.routers import (
    AffinityOptions,
    DynamoOptions,
    FlowControlled,
    Indexed,
    LlmDOptions,
    SglangOptions,
)
from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.cache_size import own_tier_tokens
from sim.simulator.physics.ledger import pool_ledgers

ENDPOINT_PICKER = "endpoint-picker.yaml"
ROUTER_SCRIPT = "router.sh"
ROUTER_FILES = (ENDPOINT_PICKER, ROUTER_SCRIPT)

_INDEX_BLOCK_TOKENS = 64  # the smallest that llm-d's approximate index takes
_APPROXIMATE_INDEX = "approx-prefix-cache-producer"
_PRECISE_INDEX = "precise-prefix-cache-producer"
_INDEX_NAME_PARAMETER = "prefixMatchInfoProducerName"  # names the index that a plug-in reads

Plugin = dict[str, Any]


def write_router(scenario: Scenario, extras: Extras) -> None:
    """Add the file of a scenario's router, unless that router needs no configuration."""
    routing = scenario.serving.routing
    if routing.kind == "llm_d":
        _write_llm_d(LlmDOptions.model_validate(routing.options), scenario, extras)
    elif routing.kind == "llm_d_affinity":
        _write_affinity(AffinityOptions.model_validate(routing.options), scenario, extras)
    elif routing.kind == "dynamo":
        _write_dynamo(DynamoOptions.model_validate(routing.options), scenario, extras)
    elif routing.kind == "sglang":
        _write_sglang(SglangOptions.model_validate(routing.options), extras)


def _write_llm_d(options: LlmDOptions, scenario: Scenario, extras: Extras) -> None:
    if not options.model_dump(exclude_defaults=True):
        extras.notes.append("The router is llm-d's, as its default chart configures it.")
        return
    plugins = [
        _index_plugin(options, options.index_tokens),
        _plugin_using_index("prefix-cache-scorer", options),
        {"type": "queue-scorer"},
        {"type": "kv-cache-utilization-scorer"},
    ]
    weights: dict[str, float | None] = {
        "prefix-cache-scorer": options.prefix,
        "queue-scorer": options.queue,
        "kv-cache-utilization-scorer": options.kv,
    }
    tier_tokens = _indexed_tier_tokens(options, scenario)
    if tier_tokens:
        # A second index has the size of the tier. The two prefix scorers share the weight.
        reads_tier_index = {_INDEX_NAME_PARAMETER: "tier-index"}
        plugins += [
            {"name": "tier-index", **_index_plugin(options, tier_tokens)},
            {"name": "tier-scorer", "type": "prefix-cache-scorer", "parameters": reads_tier_index},
        ]
        weights["prefix-cache-scorer"] = options.prefix / 2
        weights["tier-scorer"] = options.prefix / 2
    if options.no_hit:
        plugins.append(_plugin_using_index("no-hit-lru-scorer", options))
        weights["no-hit-lru-scorer"] = options.no_hit
    _write_endpoint_picker(plugins, weights, options, scenario, extras)


def _write_affinity(options: AffinityOptions, scenario: Scenario, extras: Extras) -> None:
    """Write the configuration of `llm_d_affinity`: a prefix filter, then a token-load scorer."""
    index_tokens = options.index_tokens
    tier_tokens = _indexed_tier_tokens(options, scenario)
    prefill_ledger, _ = pool_ledgers(scenario)
    hbm_tokens = prefill_ledger.capacity_tokens
    # This router has only one index, so the index takes the size of the tier if that is larger.
    if tier_tokens > hbm_tokens:
        index_tokens = tier_tokens
    # In llm-d, a limit of 0 means no limit.
    max_penalty_ms = 0 if math.isinf(options.max_wait_s) else 1000 * options.max_wait_s
    affinity = {
        "affinityThreshold": options.threshold,
        "maxTTFTPenaltyMs": max_penalty_ms,
        "peakPrefillThroughput": options.prefill_tokens_per_s,
    }
    plugins = [
        _index_plugin(options, index_tokens),
        _plugin_using_index("inflight-load-producer", options),
        _plugin_using_index("prefix-cache-affinity-filter", options, **affinity),
        {"type": "token-load-scorer"},
    ]
    weights: dict[str, float | None] = {
        "prefix-cache-affinity-filter": None,
        "token-load-scorer": 1,
    }
    _write_endpoint_picker(plugins, weights, options, scenario, extras)


def _indexed_tier_tokens(options: Indexed, scenario: Scenario) -> int:
    """Return the tokens in a replica's tier, or 0 if the index is not sized by the tier."""
    if not options.tier_index or options.index_tokens or options.index == "precise":
        return 0
    return own_tier_tokens(scenario)


def _index_plugin(options: Indexed, tokens: int | None) -> Plugin:
    """Return the prefix index. Without `tokens`, an approximate index sizes itself to HBM."""
    if options.index == "precise":
        return {"type": _PRECISE_INDEX}
    parameters: dict[str, Any] = {"maxPrefixTokensToMatch": options.match_tokens}
    if tokens:
        parameters["autoTune"] = False
        parameters["blockSizeTokens"] = _INDEX_BLOCK_TOKENS
        parameters["lruCapacityPerServer"] = math.ceil(tokens / _INDEX_BLOCK_TOKENS)
    return {"type": _APPROXIMATE_INDEX, "parameters": parameters}


def _plugin_using_index(kind: str, options: Indexed, **parameters: Any) -> Plugin:
    """Return a plug-in that reads the prefix index. By default it reads the approximate one."""
    if options.index == "precise":
        parameters[_INDEX_NAME_PARAMETER] = _PRECISE_INDEX
    if not parameters:
        return {"type": kind}
    return {"type": kind, "parameters": parameters}


def _write_endpoint_picker(
    plugins: list[Plugin],
    weights: dict[str, float | None],
    options: FlowControlled,
    scenario: Scenario,
    extras: Extras,
) -> None:
    """Write llm-d's EndpointPickerConfig.

    `weights` lists the plug-ins that choose a replica, in order. A filter's weight is None, and a
    scorer whose weight is 0 is left out.
    """
    references: list[Plugin] = []
    for name, weight in weights.items():
        if weight is None:
            references.append({"pluginRef": name})
        elif weight:
            references.append({"pluginRef": name, "weight": weight})
    config: dict[str, Any] = {"apiVersion": "llm-d.ai/v1alpha1", "kind": "EndpointPickerConfig"}
    if options.flow_control:
        timeout_s = 0 if math.isinf(options.queue_timeout_s) else options.queue_timeout_s
        config["featureGates"] = ["flowControl"]
        config["flowControl"] = {"defaultRequestTTL": f"{timeout_s:g}s"}
    config["plugins"] = plugins
    config["schedulingProfiles"] = [{"name": "default", "plugins": references}]
    extras.files[ENDPOINT_PICKER] = yaml.safe_dump(config, sort_keys=False)

    extras.notes.append(f"Give llm-d's endpoint picker {ENDPOINT_PICKER} as its configuration.")
    if options.index == "precise":
        extras.notes.append(
            "A precise index also needs a `token-producer`, and engines that publish KV events "
            "(--kv-events-config). Add both with your own addresses."
        )
    if scenario.serving.prefilling_replicas:
        extras.notes.append(
            f"The profile in {ENDPOINT_PICKER} is for the prefill pool. Add llm-d's plug-ins for "
            "disaggregation to it."
        )


def _write_dynamo(options: DynamoOptions, scenario: Scenario, extras: Extras) -> None:
    words = ["python", "-m", "dynamo.frontend", "--router-mode", "kv"]
    flags = {
        "prefill_scale": "--router-prefill-load-scale",
        "host_credit": "--router-host-cache-hit-weight",
        "disk_credit": "--router-disk-cache-hit-weight",
    }
    for key, value in options.model_dump(exclude_defaults=True).items():
        words += [flags[key], f"{value:g}"]
    extras.files[ROUTER_SCRIPT] = f"{shlex.join(words)}\n"
    extras.notes.append(
        f"Start the router with {ROUTER_SCRIPT}. Give the engine's flags to Dynamo's worker (such "
        "as `python -m dynamo.vllm`), and let it publish KV events (--kv-events-config)."
    )
    if scenario.cache.tiers:
        extras.notes.append(
            "The figures assume that the router sees what the tiers hold. vLLM's own offloading "
            "needs `self_describing_kv_events` in its settings for that. If your connector "
            "publishes no events, simulate it with host_credit: 0 and disk_credit: 0 in "
            "serving.routing."
        )


def _write_sglang(options: SglangOptions, extras: Extras) -> None:
    words = ["python", "-m", "sglang_router.launch_router", "--policy", "cache_aware"]
    flags = {
        "threshold": "--cache-threshold",
        "balance_requests": "--balance-abs-threshold",
        "balance_ratio": "--balance-rel-threshold",
    }
    changed = options.model_dump(exclude_defaults=True)
    if not changed:
        extras.notes.append("The router is SGLang's, with its default policy, `cache_aware`.")
        return
    for key, value in changed.items():
        words += [flags[key], str(value)]
    extras.files[ROUTER_SCRIPT] = f"{shlex.join(words)}\n"
    extras.notes.append(f"Start the router with {ROUTER_SCRIPT}, and add your --worker-urls.")
