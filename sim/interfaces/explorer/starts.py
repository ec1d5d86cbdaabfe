"""What the page can start from: a shipped scenario, a launch command, or an uploaded file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sim
from sim.errors import InputError
from sim.inputs.files.text import read_text
from sim.inputs.spec import catalog
from sim.interfaces.commands.trace import read_trace
from sim.interfaces.explorer.editing import Change, edited
from sim.interfaces.explorer.words import page_words
from sim.interfaces.explorer.workspace import MAX_UPLOAD_BYTES, Workspace

_DEPLOYMENT_SUFFIXES = (".yaml", ".yml", ".sh", ".log", ".txt", ".env")
_SCENARIO_KEY = re.compile(r"""(?im)^["']?(workload|hardware)["']?\s*:""")
_LOG_SUFFIXES = (".log", ".txt")  # an engine's log, or else a trace
_READING_KEYS = ("columns", "block_tokens", "time_unit")
# They would go stale in the text.
_ASSUMED_COMMENTS = re.compile(r"(?m)^# Assumed:\n(# [- ] .*\n)*")


class Start(NamedTuple):
    text: str
    assumed: Sequence[str] = ()  # in reading a deployment


def shipped_scenarios() -> dict[str, str]:
    shelf = catalog.shelf(catalog.SCENARIOS)
    return {
        name: (shelf / f"{name}.yaml").read_text("utf-8")
        for name in catalog.names(catalog.SCENARIOS)
    }


def from_command(
    workspace: Workspace, command: str, hardware: str | None, model_of: str | None
) -> Start:
    """`model_of` is a scenario whose model takes the place of the command's."""
    model = workspace.document(model_of).data.get("model") if model_of else None
    with workspace.received("the command", command.encode(errors="replace")) as path:
        return _imported(workspace, path, model, hardware)


def from_upload(workspace: Workspace, name: str, content: bytes, text: str) -> Start:
    """Return the scenario that a file holds, or else the scenario `text` with the file as its model
    or its traffic.
    """
    with workspace.received(name, content) as path:
        uploaded, suffix = read_text(path, MAX_UPLOAD_BYTES), path.suffix.lower()
        if not uploaded.strip():
            raise InputError(f"{name}: this file is empty")
        if suffix in _DEPLOYMENT_SUFFIXES and _SCENARIO_KEY.search(uploaded):
            workspace.document(uploaded)
            return Start(uploaded)
        if suffix == ".json" and '"model_type"' in uploaded:
            return _with(workspace, text, "model", _model_in(path))
        if suffix in _DEPLOYMENT_SUFFIXES and not (suffix in _LOG_SUFFIXES and _is_trace(path)):
            return _imported(workspace, path, None, None)
        options = _reading_options(workspace, text)
        read_trace(str(path), options)
        start = _with(workspace, text, "workload", {"kind": "trace", "path": name, **options})
        workspace.keep(path, uploaded.count("\n") + 1)
        return start


def _with(workspace: Workspace, text: str, key: str, value: dict[str, Any]) -> Start:
    return Start(edited(text, workspace.document(text), [Change(key, json.dumps(value))]))


def _model_in(path: Path) -> dict[str, Any]:
    """It is written out in full, so that a link holds it."""
    name = "uploaded-model" if path.stem.lower() == "config" else path.stem
    return catalog.load_model(path).to_dict() | {"name": name}


def _is_trace(path: Path) -> bool:
    try:
        read_trace(str(path), {})
    except InputError:
        return False
    return True


def _reading_options(workspace: Workspace, text: str) -> dict[str, Any]:
    """Return what the scenario says about how to read its trace."""
    workload = workspace.document(text).data.get("workload")
    is_trace = isinstance(workload, dict) and workload.get("kind") == "trace"
    return {key: workload[key] for key in _READING_KEYS if key in workload} if is_trace else {}


def _imported(workspace: Workspace, path: Path, model: Any, hardware: str | None) -> Start:
    try:
        with workspace.confining():
            result = sim.import_deployment(path, model=model, hardware=hardware)
    except InputError as error:
        remedy = "choose or upload the model on the page first, and tick the box that uses it"
        message = re.sub(r"give --model.*", remedy, str(error))
        raise InputError(
            re.sub(r"name the accelerator with --hardware.*", "choose the accelerator", message)
        ) from None
    return Start(_ASSUMED_COMMENTS.sub("", result.text), list(map(page_words, result.assumed)))
