"""What the page can start from: a shipped scenario, a launch command, or an uploaded file."""

import json
import re
from pathlib import Path

import sim
from sim.errors import InputError
from sim.explorer.editing import edited
from sim.explorer.workspace import MAX_UPLOAD_BYTES, Workspace
from sim.files.text import read_text
from sim.spec import catalog

_DEPLOYMENT_SUFFIXES = (".yaml", ".yml", ".sh", ".log", ".txt", ".env")
_SCENARIO_KEY = re.compile(r"""(?im)^["']?(workload|hardware)["']?\s*:""")


def shipped_scenarios() -> dict[str, str]:
    shelf = catalog.shelf(catalog.SCENARIOS)
    return {name: (shelf / f"{name}.yaml").read_text("utf-8") for name in catalog.names(catalog.SCENARIOS)}


def from_command(workspace: Workspace, command: str, fleet_of: str | None) -> str:
    """Return the scenario of a launch command. `fleet_of` is a scenario whose model and hardware it is to keep."""
    with workspace.received("the command", command.encode(errors="replace")) as path:
        return _imported(workspace, path, fleet_of)


def from_upload(workspace: Workspace, name: str, content: bytes, text: str) -> str:
    """Return the scenario that a file holds, or else the scenario `text` with the file as its model or its traffic."""
    with workspace.received(name, content) as path:
        uploaded, suffix = read_text(path, MAX_UPLOAD_BYTES), path.suffix.lower()
        if not uploaded.strip():
            raise InputError(f"{name}: this file is empty")
        if suffix in _DEPLOYMENT_SUFFIXES and _SCENARIO_KEY.search(uploaded):
            workspace.document(uploaded)
            return uploaded
        if suffix in _DEPLOYMENT_SUFFIXES:
            return _imported(workspace, path, None)
        if suffix == ".json" and '"model_type"' in uploaded:
            # The model is written out in full, so that a link holds it.
            model = catalog.load_model(path).to_dict() | {"name": path.stem}
            return edited(text, workspace.document(text), {"model": json.dumps(model)})
        workload = {"kind": "trace", "path": name}
        changed = edited(text, workspace.document(text), {"workload": json.dumps(workload)})
        workspace.keep(path, uploaded.count("\n") + 1)
        return changed


def _imported(workspace: Workspace, path: Path, fleet_of: str | None) -> str:
    given = workspace.document(fleet_of).data if fleet_of else {}
    try:
        with workspace.confining():
            return sim.import_deployment(path, model=given.get("model"), hardware=given.get("hardware")).text
    except InputError as error:
        remedy = "choose or upload the model and the accelerator first, and then keep them when you paste the command"
        raise InputError(re.sub(r"(give --model|name the accelerator with --hardware).*", remedy, str(error))) from None
