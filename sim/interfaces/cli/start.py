"""The commands that help to write a scenario."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim.interfaces.cli.common import Json, Out
from sim.interfaces.cli.delivery import Delivery

if TYPE_CHECKING:
    from sim.inputs.spec.hardware import Hardware


def _checked_on(hardware: "Hardware") -> str:
    if hardware.unchecked:
        return "unchecked"
    kinds = [
        f"{kind} {each.error:.0%}"
        for kind, each in hardware.checked or ()
        if kind != "source" and each
    ]
    return ", ".join(kinds) or "its own fit only"


def list_catalog(as_json: Json = False) -> None:
    """What is in the catalog."""
    from sim.inputs.spec import catalog
    from sim.interfaces.report.view import Table, View, rate, size
    from sim.units import COMPUTE

    kinds = {
        "hardware": catalog.HARDWARE,
        "instances": catalog.INSTANCES,
        "stores": catalog.STORES,
        "models": catalog.MODELS,
        "scenarios": catalog.SCENARIOS,
        "terms": catalog.TERMS,
        "profiles": catalog.PROFILES,
        "engines": catalog.ENGINES,
        "connectors": catalog.CONNECTORS,
    }
    names = {key: catalog.names(kind) for key, kind in kinds.items()}
    hardware = [
        [
            h.name,
            COMPUTE.short(h.flops.bf16),
            size(h.hbm.capacity_bytes),
            rate(h.hbm.bytes_per_s),
            _checked_on(h),
        ]
        for h in map(catalog.load_hardware, names["hardware"])
    ]
    checked = {row[0]: row[-1] for row in hardware}
    shelf = catalog.shelf(catalog.SCENARIOS)
    questions = [
        [name, (shelf / f"{name}.yaml").read_text("utf-8").partition("\n")[0].lstrip("# ")]
        for name in names["scenarios"]
    ]
    tables = [
        Table(["hardware", "16-bit, dense", "HBM", "bandwidth", "step times checked on"], hardware),
        Table(["scenario", "question"], questions, text_columns=2),
    ]
    points = [
        f"Instances, rented as whole nodes: {', '.join(names['instances'])}.",
        f"Stores, for a tier's `base`: {', '.join(names['stores'])}.",
        f"Models: {', '.join(names['models'])}; or any config.json.",
        f"Load profiles: {', '.join(names['profiles'])}.",
        f"Engines: {', '.join(names['engines'])}.",
        f"Connectors: {', '.join(names['connectors'])}.",
        f"Providers' terms: {', '.join(names['terms'])}.",
        "Beside a kind of model stands the error that four in five unseen runs stayed within.",
    ]
    Delivery(as_json, None).deliver(
        names | {"checked": checked}, View("These names work wherever a file does.", tables, points)
    )


def init(
    path: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Default: print it.")
    ] = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """A commented starter scenario."""
    from sim.inputs.spec import catalog
    from sim.interfaces.report.folder import write_new_file
    from sim.interfaces.report.terminal import tell
    from sim.interfaces.report.text import to_json

    text = (catalog.shelf(catalog.SCENARIOS) / "starter.yaml").read_text("utf-8")
    path = out / (path or "scenario.yaml") if out else path
    if path:
        write_new_file(path, text)
    if as_json:
        sys.stdout.write(to_json({"path": path and str(path), "text": text}))
    elif path:
        tell(f"Wrote {path}; next: kvworth run {path}")
    else:
        sys.stdout.write(text)


def schema(as_json: Json = False) -> None:
    """The JSON Schema of a scenario, for editors."""
    from sim.inputs.spec.schema import scenario_schema
    from sim.interfaces.report.text import to_json

    sys.stdout.write(to_json(scenario_schema()))
