"""The settings that matter most, as controls. Each stands for one key of the scenario."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sim.errors import KeyPath
from sim.inputs.spec import catalog
from sim.inputs.spec.distribution import Distribution
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import ROUTER_NAMES
from sim.inputs.spec.tier import Cache
from sim.interfaces.explorer.editing import NONE
from sim.interfaces.wording.words import capitalized, tier_name
from sim.units import BANDWIDTH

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
MORE = "More settings"  # the group that is folded away
_OWN = "as in the YAML"
_PLACES = {"replica": "for each replica", "node": "for each node", "cluster": "for the fleet"}


class Control(NamedTuple):
    group: str
    label: str
    key: str
    value: str
    choices: Sequence[str] = ()
    spread: dict[str, Any] | None = None  # the distribution whose mean it shows


def controls(scenario: Scenario) -> list[Control]:
    slo = scenario.slo.to_dict()
    return [
        *_fleet(scenario),
        *_traffic(scenario),
        *_cache(scenario),
        Control("SLO", "Time to first token", "slo.ttft", slo["ttft"]),
        Control("SLO", "Time per output token", "slo.tpot", slo["tpot"]),
        *_more(scenario),
    ]


def _fleet(scenario: Scenario) -> Iterator[Control]:
    hardware = scenario.hardware
    yield _choice("Fleet", "Model", "model", scenario.model.name, catalog.names(catalog.MODELS))
    yield _choice(
        "Fleet", "Accelerator or instance", "hardware", hardware.name, catalog.hardware_names()
    )
    yield Control(
        "Fleet", "Tensor parallel", "serving.tensor_parallel", str(scenario.serving.tensor_parallel)
    )
    if hardware.price.whole_nodes:
        node_usd = hardware.price.usd_per_hour * hardware.accelerators_per_node
        yield Control("Fleet", "$ a node-hour", "hardware.price.usd_per_node_hour", _text(node_usd))
    else:
        yield Control(
            "Fleet",
            "$ an accelerator-hour",
            "hardware.price.usd_per_hour",
            _text(hardware.price.usd_per_hour),
        )


def _more(scenario: Scenario) -> Iterator[Control]:
    serving, written = scenario.serving, flattened(scenario.document.data)

    def named(label: str, key: str, shelf: str) -> Control:
        is_own = any(path.startswith(f"{key}.") for path in written)
        value = written.get(key) or written.get(f"{key}.base") or (_OWN if is_own else NONE)
        return _choice(MORE, label, key, value, [NONE, *catalog.names(shelf)])

    yield Control(MORE, "Confidence", "slo.confidence", _text(scenario.slo.confidence))
    yield Control(MORE, "Replicas today", "serving.replicas", str(serving.replicas))
    yield _choice(MORE, "Router", "serving.routing", serving.routing.kind, ROUTER_NAMES)
    yield _choice(MORE, "KV type", "serving.kv_dtype", serving.kv_dtype, ("bf16", "fp8"))
    yield _choice(
        MORE, "Weights' type", "serving.weight_dtype", serving.weight_dtype, ("bf16", "fp8", "int4")
    )
    at, cache = _cache_with_tiers(scenario)
    if cache.tiers:
        yield _choice(
            MORE,
            "Connector",
            f"{at}.connector",
            cache.connector_in_use.name,
            catalog.names(catalog.CONNECTORS),
        )
    yield named("Shared store", f"{at}.tiers.remote", catalog.STORES)
    if getattr(scenario.workload, "rate", None):
        yield named("Daily profile", "workload.profile", catalog.PROFILES)
    scaling = serving.autoscaling
    yield Control(
        MORE,
        "Autoscale up to",
        "serving.autoscaling.max_replicas",
        str(scaling.max_replicas) if scaling else "",
    )
    if scaling and scaling.target.running:
        yield Control(
            MORE,
            "Running on each replica",
            "serving.autoscaling.target.running",
            _text(scaling.target.running),
        )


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
    for name, tier in cache.tiers.items():
        group, key = (
            f"{capitalized(tier_name(name, tier))}, {_PLACES[tier.scope]}",
            f"{at}.tiers.{name}",
        )
        written = tier.to_dict()
        yield Control(group, "Size", f"{key}.capacity", written["capacity"])
        yield Control(
            group,
            "Read speed",
            f"{key}.read_bandwidth",
            written.get("read_bandwidth") or BANDWIDTH.short(tier.read_bytes_per_s),
        )
        if tier.usd_per_month is None:
            yield Control(
                group, "$ a GB-month", f"{key}.usd_per_gb_month", _text(tier.usd_per_gb_month)
            )
        else:
            yield Control(group, "$ a month", f"{key}.usd_per_month", _text(tier.usd_per_month))


def _cache_with_tiers(scenario: Scenario) -> tuple[str, Cache]:
    """Return the key and the cache of the scenario's tiers, or else those of the first policy that
    brings its own.
    """
    keys = ["cache", *(f"policies.{i}.cache" for i in range(len(scenario.policies)))]
    return next(
        (pair for pair in zip(keys, scenario.caches, strict=True) if pair[1].tiers),
        ("cache", scenario.cache),
    )


def _traffic(scenario: Scenario) -> Iterator[Control]:
    workload, written = scenario.workload, scenario.workload.to_dict()
    arrivals = {"chat": "Conversations", "agent": "Tasks"}.get(workload.kind, "Requests")
    labels = {
        "rate": f"{arrivals} a second",
        "concurrency": f"{arrivals} at once",
        "users": "Users",
    }
    for key, label in (
        labels | _TRAFFIC[workload.kind] | {"output_tokens": "Answer length"}
    ).items():
        if isinstance(written.get(key), dict):
            spread: Distribution[Any] = getattr(workload, key)
            unit = " s" if key.endswith("_time") else ""
            yield Control(
                "Traffic",
                f"{label} (mean)",
                f"workload.{key}",
                _text(spread.typical) + unit,
                (),
                written[key],
            )
        elif key in written:
            yield Control("Traffic", label, f"workload.{key}", _text(written[key]))
    for position, part in enumerate(written.get("parts", ())):
        if "rate" in part:
            key = f"workload.parts.{position}.rate"
            yield Control(
                "Traffic", f"Rate of part {position + 1}, {part['kind']}", key, _text(part["rate"])
            )


def flattened(data: Any, at: KeyPath = ()) -> dict[str, str]:
    """Return what a scenario says by dotted key, so that the page can tell how two differ."""
    if isinstance(data, list) and any(isinstance(item, dict) for item in data):
        data = dict(enumerate(data))
    if not isinstance(data, dict):
        return {
            ".".join(map(str, at)): ", ".join(map(_text, data))
            if isinstance(data, list)
            else _text(data)
        }
    return {
        key: text
        for name, value in data.items()
        for key, text in flattened(value, (*at, name)).items()
    }
