"""An inference-perf config as a workload."""

from typing import Any

from sim.errors import InputError, quoted
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.spec.workload import CONSTANT_BURSTINESS

_SHARED_PREFIX_KEYS = {
    "num_groups": "prefixes",
    "num_unique_system_prompts": "prefixes",
    "num_prompts_per_group": "prompts_per_prefix",
    "num_users_per_system_prompt": "prompts_per_prefix",
    "system_prompt_len": "prefix_tokens",
    "question_len": "suffix_tokens",
    "output_len": "output_tokens",
    "question_distribution": "suffix_tokens",
    "output_distribution": "output_tokens",
}
_DEFAULTS = {
    "prefixes": 10,
    "prompts_per_prefix": 10,
    "prefix_tokens": 100,
    "suffix_tokens": 50,
    "output_tokens": 50,
}


def read_load_config(config: dict[str, Any], file: str, evidence: Evidence) -> None:
    load, data = (_mapping(config.get(key), key, file) for key in ("load", "data"))
    workload = {"kind": "shared_prefix", **_content(data, file, evidence)}
    if not isinstance(load.get("stages"), list) or not load["stages"]:
        raise InputError(
            f"{file}: load.stages is missing; a sweep that finds its own rates cannot be imported"
        )
    stages = [_stage(_mapping(stage, "load.stages", file)) for stage in load["stages"]]
    if load.get("interval"):
        stages[1:] = [stage | {"pause": load["interval"]} for stage in stages[1:]]
    if load.get("type", "constant") == "constant" and any("rate" in stage for stage in stages):
        workload["burstiness"] = CONSTANT_BURSTINESS
    evidence.workload = Given(workload | {"stages": stages}, f"{file}: load and data")
    evidence.ignored += [
        f"{file}: load.{key}" for key in load if key not in ("type", "stages", "interval")
    ]
    if isinstance(config.get("server"), dict) and config["server"].get("model_name"):
        evidence.model_hints.append(
            Given(config["server"]["model_name"], f"{file}: server.model_name")
        )


def _mapping(value: Any, key: str, file: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{file}: {key}: expected a mapping of keys to values")
    return {name: item for name, item in value.items() if item is not None}


def _stage(stage: dict[str, Any]) -> dict[str, Any]:
    if "concurrency_level" in stage:
        return {"concurrency": stage["concurrency_level"], "requests": stage.get("num_requests")}
    return {"rate": stage.get("rate"), "duration": stage.get("duration")}


def _content(data: dict[str, Any], file: str, evidence: Evidence) -> dict[str, Any]:
    kind = data.get("type")
    if kind in ("random", "synthetic"):
        lengths = (
            _lengths(_mapping(data.get(key), f"data.{key}", file))
            for key in ("input_distribution", "output_distribution")
        )
        return {
            "prefix_tokens": 0,
            **dict(zip(("suffix_tokens", "output_tokens"), lengths, strict=True)),
        }
    if kind != "shared_prefix":
        raise InputError(
            f"{file}: data.type {quoted(kind)} has no lengths to import; only shared_prefix, "
            "random and synthetic have"
        )
    given = _mapping(data.get("shared_prefix", {}), "data.shared_prefix", file)
    if given.pop("enable_multi_turn_chat", False):
        raise InputError(
            f"{file}: enable_multi_turn_chat makes prompts grow, which is not imported; write a "
            "workload of kind chat"
        )
    content = {
        ours: _lengths(given[theirs])
        for theirs, ours in _SHARED_PREFIX_KEYS.items()
        if theirs in given
    }
    evidence.ignored += [
        f"{file}: data.shared_prefix.{key}" for key in given if key not in _SHARED_PREFIX_KEYS
    ]
    evidence.assumed += [
        f"workload.{key} is {value}, taken as inference-perf's default."
        for key, value in _DEFAULTS.items()
        if key not in content
    ]
    return _DEFAULTS | content | {"order": "shuffled"}


def _lengths(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    spread = given.get("std_dev", given.get("std"))
    if not spread:
        return given.get("mean")
    return {"dist": "normal", "mean": given.get("mean"), "std": spread} | {
        key: given[key] for key in ("min", "max") if given.get(key) is not None
    }
