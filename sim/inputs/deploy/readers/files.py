"""Recognize a deployment's file by its content, and pass it to the right reader."""

import re
from copy import deepcopy
from pathlib import Path

from sim.errors import InputError
from sim.inputs.deploy.evidence import CLOSING_COMMENT_SOURCE, CLOSING_COMMENT_START, Evidence
from sim.inputs.deploy.flags import SourcedValue
from sim.inputs.deploy.hub_names import hardware_in
from sim.inputs.deploy.invocation import ENGINE, PREFILL
from sim.inputs.deploy.readers.commands import Replicas, new_script, read_commands
from sim.inputs.deploy.readers.config_files import read_config_document
from sim.inputs.deploy.readers.containers import read_manifests
from sim.inputs.deploy.readers.dockerfile import as_container
from sim.inputs.deploy.readers.metrics import read_scrape
from sim.inputs.deploy.readers.startup_log import read_log
from sim.inputs.files.text import read_text
from sim.inputs.files.yaml_reader import MAX_YAML_BYTES, parse_yaml

MAX_LOG_BYTES = 16_000_000
# After any blank lines, comments and `---` lines, a YAML file starts with `{` or with `key:`.
_YAML_START = re.compile(
    r"\A(?:[ \t]*(?:#.*|---)?\n)*[ \t]*(?:\{|[\w-]+:(?:[ \t]|$))", re.MULTILINE
)
_YAML_DOCUMENT_SEPARATOR = re.compile(r"(?m)^---[ \t]*(?:#.*)?$")
_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_CLOSING_COMMENT = re.compile(re.escape(CLOSING_COMMENT_START) + ".*")
# The key=value pairs that `export` may write into its closing comment. No other key is accepted.
_CLOSING_COMMENT_PAIR = re.compile(
    r"(hardware"
    r"|serving\.(?:(?:prefill\.)?replicas|routing(?:\.\w+)?|speculative\.acceptance|weight_dtype)"
    r"|cache\.tiers\.(?:dram|nvme|remote)\.(?:capacity|scope))"
    r"=([\w.+-]+)"
)
_KUBERNETES_SERVICE = re.compile(r"""\bkind["']?:\s*["']?Service\b""")
_ROUTER_PATTERNS = {
    "llm_d": r"\bkind:\s*(InferencePool|EndpointPickerConfig)\b",
    "dynamo": r"--router-mode[\s=\"',-]+kv\b",
    "sglang": r"\bsglang_router\.launch",
}
_REPLICA_KEYS = {ENGINE: "serving.replicas", PREFILL: "serving.prefill.replicas"}


def read_file(path: Path, evidence: Evidence) -> None:
    text = read_text(path, MAX_LOG_BYTES)
    if read_scrape(text, path, evidence):
        return
    if read_log(text, path.name, evidence):
        _note_hardware(text, path.name, evidence)
        return
    _read_script_or_config(text, path, evidence)


def _read_script_or_config(text: str, path: Path, evidence: Evidence) -> None:
    if len(text.encode(errors="replace")) > MAX_YAML_BYTES:
        raise InputError(
            f"{path}: no log or metrics, and past the limit of {MAX_YAML_BYTES:,} bytes for "
            "other files"
        )
    file = path.name
    without_comments = _COMMENT.sub("", text)
    # If reading the file leaves the evidence as it was, the file has nothing to import.
    evidence_before = deepcopy(evidence)
    replicas = _read_content(text, path, evidence)
    _note_router(without_comments, file, evidence)
    if not replicas and evidence == evidence_before:
        raise InputError(
            f"{path}: found nothing of vLLM, SGLang, TensorRT-LLM or LMCache in it; give a launch "
            "command, a manifest, LMCache's settings, a start-up log, metrics or an "
            "inference-perf config"
        )

    for process, key in _REPLICA_KEYS.items():
        if replicas[process] > 1:
            source = f"{file}: the engines that it starts"
            evidence.scenario_keys[key] = SourcedValue(replicas[process], source)
    _read_closing_comment(text, file, evidence)
    _note_hardware(without_comments, file, evidence)


def _read_content(text: str, path: Path, evidence: Evidence) -> Replicas:
    """Read YAML, a Dockerfile, a systemd unit or a script. Return the replicas that it starts."""
    file = path.name
    if _YAML_START.match(text) or path.suffix.lower() in (".yaml", ".yml", ".json"):
        return _read_yaml(text, path, evidence)
    container = as_container(text, file)
    if container:
        return read_manifests([container], file, evidence)
    script = new_script(file)
    script.read(text)
    return read_commands(script, file, evidence)


def _read_yaml(text: str, path: Path, evidence: Evidence) -> Replicas:
    documents = [parse_yaml(part, str(path))[0] for part in _split_yaml_documents(text)]
    manifests = []
    for document in documents:
        is_config = read_config_document(document, path.name, evidence)
        if not is_config:
            manifests.append(document)
    return read_manifests(manifests, path.name, evidence)


def _split_yaml_documents(text: str) -> list[str]:
    """Split at `---`. Each document is padded with blank lines, so errors give the right line."""
    documents = []
    lines_before = 0
    for document in _YAML_DOCUMENT_SEPARATOR.split(text):
        if document.strip():
            documents.append("\n" * lines_before + document)
        lines_before += document.count("\n")
    return documents


def _read_closing_comment(text: str, file: str, evidence: Evidence) -> None:
    for comment in _CLOSING_COMMENT.findall(text):
        for key, value_text in _CLOSING_COMMENT_PAIR.findall(comment):
            value = parse_yaml(value_text, file)[0]
            evidence.scenario_keys[key] = SourcedValue(value, f"{file}: {CLOSING_COMMENT_SOURCE}")


def _note_router(text: str, file: str, evidence: Evidence) -> None:
    if _KUBERNETES_SERVICE.search(text):
        evidence.has_kubernetes_service = True
    for router, pattern in _ROUTER_PATTERNS.items():
        if re.search(pattern, text):
            evidence.router_hint = SourcedValue(router, file)


def _note_hardware(text: str, file: str, evidence: Evidence) -> None:
    hardware = hardware_in(text)
    if hardware:
        evidence.hardware_hint = SourcedValue(hardware, file)
