"""The settings that matter most, as controls. Each stands for one key of the scenario."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sim.errors import KeyPath
from sim.spec import catalog
from sim.spec.distribution import Distribution
from sim.spec.scenario import Scenario
from sim.spec.tier import Cache

# What most decides the reuse in each kind of workload.
_TRAFFIC = {
    "shared_prefix": {"prefixes": "Different prefixes", "prefix_tokens": "Prefix length"},
    "chat": {"turns": "Turns", "think_time": "Think time"},
    "batch": {"items": "Items", "core_tokens": "Core length"},
    "rag": {"documents": "Documents", "document_tokens": "Document length"},
    "agent": {"steps": "Steps", "tool_time": "Tool time"},
    "trace": {"copies": "Copies of the trace"},
    "mix": {},
}
_PLACES = {"replica": "for each replica", "node": "for each node", "cluster": "for the fleet"}


class Control(NamedTuple):
    group: str
    label: str
    key: str
    value: str
    choices: Sequence[str] = ()


def controls(scenario: Scenario) -> list[Control]:
    serving, slo, price = scenario.serving, scenario.slo.to_dict(), scenario.hardware.price.usd_per_hour
    return [
        _choice("Fleet", "Model", "model", scenario.model.name, catalog.names(catalog.MODELS)),
        _choice("Fleet", "Accelerator", "hardware", scenario.hardware.name, catalog.hardware_names()),
        Control("Fleet", "Replicas", "serving.replicas", str(serving.replicas)),
        Control("Fleet", "Tensor parallel", "serving.tensor_parallel", str(serving.tensor_parallel)),
        _choice("Fleet", "KV type", "serving.kv_dtype", serving.kv_dtype, ("bf16", "fp8")),
        Control("Fleet", "$ an accelerator-hour", "hardware.price.usd_per_hour", _text(price)),
        *_cache(scenario),
        *_traffic(scenario),
        Control("SLO", "Time to first token", "slo.ttft", slo["ttft"]),
        Control("SLO", "Time per output token", "slo.tpot", slo["tpot"]),
    ]


def _choice(group: str, label: str, key: str, value: str, choices: Sequence[str]) -> Control:
    return Control(group, label, key, value, choices if value in choices else [value, *choices])


def _text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _cache(scenario: Scenario) -> Iterator[Control]:
    """Without a tier there is only a size to fill in, which adds one."""
    at, cache = _cache_with_tiers(scenario)
    if not cache.tiers:
        yield Control("Tier", "Add host memory", "cache.tiers.dram.capacity", "")
        return
    connector = cache.connector_in_use.name
    for position, (name, tier) in enumerate(cache.tiers.items()):
        group, key, written = f"Tier '{name}', {_PLACES[tier.scope]}", f"{at}.tiers.{name}", tier.to_dict()
        yield Control(group, "Size", f"{key}.capacity", written["capacity"])
        yield Control(group, "Read speed", f"{key}.read_bandwidth", written["read_bandwidth"])
        if tier.usd_per_month is None:
            yield Control(group, "$ a GB-month", f"{key}.usd_per_gb_month", _text(tier.usd_per_gb_month))
        else:
            yield Control(group, "$ a month", f"{key}.usd_per_month", _text(tier.usd_per_month))
        if not position:
            yield _choice(group, "Connector", f"{at}.connector", connector, catalog.names(catalog.CONNECTORS))


def _cache_with_tiers(scenario: Scenario) -> tuple[str, Cache]:
    """Return the key and the cache of the scenario's tiers, or else those of the first policy that brings its own."""
    keys = ["cache", *(f"policies.{i}.cache" for i in range(len(scenario.policies)))]
    return next((pair for pair in zip(keys, scenario.caches, strict=True) if pair[1].tiers), ("cache", scenario.cache))


def _traffic(scenario: Scenario) -> Iterator[Control]:
    workload, written = scenario.workload, scenario.workload.to_dict()
    arrivals = {"chat": "Conversations", "agent": "Tasks"}.get(workload.kind, "Requests")
    labels = {"rate": f"{arrivals} a second", "concurrency": f"{arrivals} at once"}
    for key, label in (labels | _TRAFFIC[workload.kind] | {"output_tokens": "Answer length"}).items():
        if isinstance(written.get(key), dict):
            spread: Distribution[Any] = getattr(workload, key)
            unit = " s" if key.endswith("_time") else ""
            yield Control("Traffic", f"{label} (mean)", f"workload.{key}", _text(spread.typical) + unit)
        elif key in written:
            yield Control("Traffic", label, f"workload.{key}", _text(written[key]))
    for position, part in enumerate(written.get("parts", ())):
        if "rate" in part:
            key = f"workload.parts.{position}.rate"
            yield Control("Traffic", f"Rate of part {position + 1}, {part['kind']}", key, _text(part["rate"]))


def flattened(data: Any, at: KeyPath = ()) -> dict[str, str]:
    """Return what a scenario says by dotted key, so that the page can tell how two differ."""
    if isinstance(data, list) and any(isinstance(item, dict) for item in data):
        data = dict(enumerate(data))
    if not isinstance(data, dict):
        return {".".join(map(str, at)): ", ".join(map(_text, data)) if isinstance(data, list) else _text(data)}
    return {key: text for name, value in data.items() for key, text in flattened(value, (*at, name)).items()}
