"""The tables of docs/keys.md, from the schema."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sim.inputs.spec.routers import ROUTER_OPTIONS
from sim.inputs.spec.schema import scenario_schema
from sim.inputs.spec.workload import Staged

Schema = dict[str, Any]

# The chapters, and in each the heading of every part of the schema.
CHAPTERS = {
    "The scenario": {
        "Scenario": "Top level",
        "Slo": "slo",
        "Policy": "A policy",
        "OwnCache": "A policy's cache",
        "Observed": "observed",
        "Deployed": "deployed",
    },
    "The fleet": {
        "Serving": "serving",
        "PrefillPool": "serving.prefill",
        "Speculative": "serving.speculative",
        "Autoscaling": "serving.autoscaling",
        "Target": "target",
        "RateLimit": "scale_up and scale_down",
        "Restarts": "serving.restarts",
        "EngineSpec": "An engine",
        "DeviceDefaults": "An engine's defaults",
        "LlmDOptions": "routing: llm_d",
        "AffinityOptions": "routing: llm_d_affinity",
        "DynamoOptions": "routing: dynamo",
        "SglangOptions": "routing: sglang",
    },
    "The cache": {
        "Cache": "cache",
        "Tier": "A tier",
        "Compression": "compression",
        "Residual": "residual",
        "WriteBuffer": "write_buffer",
        "Banks": "banks",
        "ConnectorSpec": "A connector",
    },
    "The traffic": {
        "Staged": "Arrivals",
        "Profile": "profile",
        "SharedPrefix": "kind: shared_prefix",
        "Chat": "kind: chat",
        "Rag": "kind: rag",
        "Agent": "kind: agent",
        "Batch": "kind: batch",
        "Mix": "kind: mix",
        "Trace": "kind: trace",
        "Columns": "columns",
        "Reuse": "reuse",
        "Stage": "A stage",
        "Counts": "A distribution",
    },
    "The model": {
        "Model": "model",
        "AttentionGroup": "A group of attention layers",
        "Indexer": "indexer",
        "Latent": "latent",
        "Experts": "experts",
        "Recurrent": "recurrent",
    },
    "The hardware": {
        "Hardware": "hardware",
        "Compute": "flops",
        "Hbm": "hbm",
        "Interconnect": "interconnect",
        "Pcie": "pcie",
        "HostMemory": "host_memory",
        "Nvme": "nvme",
        "Network": "network",
        "Remote": "remote",
        "Price": "price",
        "Performance": "performance",
        "Checked": "checked",
        "Measured": "A measured error",
    },
}
HEADINGS = {name: heading for chapter in CHAPTERS.values() for name, heading in chapter.items()}
_ARRIVALS = (
    "These keys say when requests come. Every kind but `batch` and `mix` takes them, and `trace` "
    "has no `stages`."
)
_UNITS = {"Counts": "count", "Durations": "duration"}
_TYPES = {"boolean": "true or false", "string": "text"}


def sections() -> dict[str, Schema]:
    """Return every part of a scenario, without the keys that another part explains."""
    schema = scenario_schema()
    found = {
        "Scenario": schema,
        **schema["$defs"],
        "Staged": Staged.model_json_schema() | {"description": _ARRIVALS},
    }
    found |= {options.__name__: options.model_json_schema() for options in ROUTER_OPTIONS.values()}
    del found["Durations"]
    found["Counts"]["description"] = "A count or a duration may vary from one request to the next."
    for name in set(CHAPTERS["The traffic"]) - {"Staged", "Stage"}:
        for key in ("kind", *Staged.model_fields):
            found[name]["properties"].pop(key, None)
    for name in CHAPTERS["The hardware"]:
        found[name]["properties"].pop("source", None)
    return found


def key_tables() -> str:
    return "\n".join(_lines(sections())) + "\n"


def _lines(found: dict[str, Schema]) -> Iterator[str]:
    for chapter, headings in CHAPTERS.items():
        yield f"\n## {chapter}"
        for name, heading in headings.items():
            section = found[name]
            yield f"\n### {heading}\n\n{' '.join(section['description'].split())}\n"
            yield "| key | meaning | takes | default |\n|---|---|---|---|"
            for key, field in section["properties"].items():
                default = "required" if key in section.get("required", ()) else _default(field)
                takes = "" if name == "Counts" and key != "dist" else _takes(field)
                yield f"| `{key}` | {field['description']} | {takes} | {default} |"


def _default(field: Schema) -> str:
    """A default that depends on other keys is in the description."""
    default = field.get("default")
    if default is None or "Default:" in field["description"]:
        return ""
    return (
        f"`{default:g}`"
        if type(default) is float
        else "`" + json.dumps(default).replace('"', "") + "`"
    )


def _takes(field: Schema) -> str:
    nested, options = json.dumps(field), [field, *field.get("anyOf", ())]
    links = [_link(name) for name in dict.fromkeys(re.findall(r"#/\$defs/(\w+)", nested))]
    words = [
        word
        for part in options
        for word in part.get("enum", [part["const"]] if "const" in part else [])
    ]
    named = [
        *links,
        *(f"`{word}`" for word in words),
        *re.findall(r'"\$comment": "([^"]+)"', nested),
    ]
    return ", ".join(
        named or [_TYPES[part["type"]] for part in options if str(part.get("type")) in _TYPES]
    )


def _link(name: str) -> str:
    if name in _UNITS:
        return f"{_UNITS[name]} or [distribution](#a-distribution)"
    anchor = re.sub(r"[^\w -]", "", HEADINGS[name].lower()).replace(" ", "-")
    return f"[{HEADINGS[name].removeprefix('kind: ').lower()}](#{anchor})"
