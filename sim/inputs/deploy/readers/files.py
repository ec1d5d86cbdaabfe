"""Telling the files of a deployment apart by their content, and reading each into the evidence."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.inputs.deploy.evidence import BESIDE, STATED, Evidence
from sim.inputs.deploy.flags import Given, canonical, set_flag
from sim.inputs.deploy.hub_names import hardware_in
from sim.inputs.deploy.launch import ENGINE, PREFILL
from sim.inputs.deploy.products.trtllm import engine as trtllm
from sim.inputs.deploy.products.vllm import mooncake
from sim.inputs.deploy.readers import autoscalers
from sim.inputs.deploy.readers.commands import new_script, read_commands
from sim.inputs.deploy.readers.containers import container_in, read_manifests
from sim.inputs.deploy.readers.load_config import read_load_config
from sim.inputs.deploy.readers.metrics import read_scrape
from sim.inputs.deploy.readers.startup_log import read_log
from sim.inputs.files.text import read_text
from sim.inputs.files.yaml_reader import MAX_YAML_BYTES, parse_yaml

MAX_LOG_BYTES = 16_000_000
_YAML_START = re.compile(
    r"\A(?:[ \t]*(?:#.*|---)?\n)*[ \t]*(?:\{|[\w-]+:(?:[ \t]|$))", re.MULTILINE
)
_COMMENT = r"(?m)(^|\s)#.*"
_LMCACHE_KEYS = {
    "chunk_size",
    "local_cpu",
    "max_local_cpu_size",
    "local_disk",
    "max_local_disk_size",
    "remote_url",
    "mp_host",
}
_ENGINE_KEYS = {
    "tensor-parallel-size",
    "gpu-memory-utilization",
    "max-num-seqs",
    "max-model-len",
    "kv-transfer-config",
}
_KEYS_BESIDE = re.compile(
    r"(hardware|serving\.(?:(?:prefill\.)?replicas|routing(?:\.\w+)?|speculative\.acceptance|weight_dtype)"
    r"|cache\.tiers\.(?:dram|nvme|remote)\.(?:capacity|scope))=([\w.+-]+)"
)
_ROUTER_MARKS = {
    "llm_d": r"\bkind:\s*(InferencePool|EndpointPickerConfig)\b",
    "dynamo": r"--router-mode[\s=\"',-]+kv\b",
    "sglang": r"\bsglang_router\.launch",
}
_KINDS = (
    "a launch command, a manifest, LMCache's settings, a start-up log, metrics or an "
    "inference-perf config"
)


def read_file(path: Path, evidence: Evidence) -> None:
    text, file, before = read_text(path, MAX_LOG_BYTES), path.name, deepcopy(evidence)
    if read_scrape(text, path, evidence):
        return
    if not read_log(text, file, evidence):
        if len(text.encode(errors="replace")) > MAX_YAML_BYTES:
            raise InputError(
                f"{path}: no log or metrics, and past the limit of {MAX_YAML_BYTES:,} bytes for "
                "other files"
            )
        if _YAML_START.match(text) or path.suffix.lower() in (".yaml", ".yml", ".json"):
            documents = [parse_yaml(part, str(path))[0] for part in _documents(text)]
            manifests = [
                document for document in documents if not _read_settings(document, file, evidence)
            ]
            replicas = read_manifests(manifests, file, evidence)
        elif container := container_in(text, file):
            replicas = read_manifests([container], file, evidence)
        else:
            script = new_script(file)
            script.read(text)
            replicas = read_commands(script, file, evidence)
        _note_router(re.sub(_COMMENT, "", text), file, evidence)
        if not replicas and evidence == before:
            raise InputError(
                f"{path}: found nothing of vLLM, SGLang, TensorRT-LLM or LMCache in it; give "
                f"{_KINDS}"
            )
        for process, key in ((ENGINE, "serving.replicas"), (PREFILL, "serving.prefill.replicas")):
            if replicas[process] > 1:
                evidence.keys[key] = Given(replicas[process], f"{file}: the engines that it starts")
        for line in re.findall(rf"{re.escape(BESIDE)}.*", text):
            evidence.keys |= {
                key: Given(parse_yaml(value, file)[0], f"{file}: {STATED}")
                for key, value in _KEYS_BESIDE.findall(line)
            }
        text = re.sub(_COMMENT, "", text)
    if hardware := hardware_in(text):
        evidence.hardware_hint = Given(hardware, file)


def _note_router(text: str, file: str, evidence: Evidence) -> None:
    if re.search(r"""\bkind["']?:\s*["']?Service\b""", text):
        evidence.has_service = True
    for router, mark in _ROUTER_MARKS.items():
        if re.search(mark, text):
            evidence.router_hint = Given(router, file)


def _documents(text: str) -> list[str]:
    """Each keeps its place among the lines, for errors."""
    parts, lines = [], 0
    for part in re.split(r"(?m)^---[ \t]*(?:#.*)?$", text):
        parts += ["\n" * lines + part] if part.strip() else []
        lines += part.count("\n")
    return parts


def _read_settings(data: Any, file: str, evidence: Evidence) -> bool:
    """Return whether a YAML document is one of settings, and so starts nothing."""
    keys = data.keys() if isinstance(data, dict) else set()
    if {"load", "data"} <= keys:
        read_load_config(data, file, evidence)
    elif "kind" in keys and data["kind"] in autoscalers.KINDS:
        autoscalers.read_autoscaler(data, file, evidence)
    elif keys & _LMCACHE_KEYS:
        evidence.lmcache_file |= {
            key: Given(value, f"{file}: {key}") for key, value in data.items() if value is not None
        }
    elif "kind" in keys and data["kind"] == "ConfigMap" and isinstance(data.get("data"), dict):
        for name, value in data["data"].items():
            if name.startswith("lmcache_") and not name.endswith((".yaml", ".yml")):
                evidence.lmcache[name.removeprefix("lmcache_")] = Given(
                    value, f"{file}: {name.upper()}"
                )
            elif name.endswith((".yaml", ".yml")) and isinstance(value, str):
                _read_settings(parse_yaml(value, f"{file}, {name}")[0], file, evidence)
    elif "global_segment_size" in keys:
        evidence.variables[mooncake.SEGMENT] = Given(
            data["global_segment_size"], f"{file}: global_segment_size"
        )
    elif keys & trtllm.OPTION_KEYS:
        evidence.configured |= trtllm.read_options(data, file)
    elif not _ENGINE_KEYS.isdisjoint(map(canonical, keys)):  # what `vllm serve --config` takes
        own: dict[str, Given] = {}
        for key, value in data.items():
            set_flag(own, canonical(key), Given(value, f"{file}: {key}"))
        evidence.configured |= own
    else:
        return False
    return True
