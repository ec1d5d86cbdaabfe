"""The commands that hold the simulator against real machines."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sim
from sim.interfaces.cli.common import (
    Hardware,
    Json,
    Model,
    Out,
    Sets,
    overrides,
    reference,
)
from sim.interfaces.cli.delivery import Delivery

if TYPE_CHECKING:
    from sim.interfaces.report.folder import Files

_FILES = "CSV of runs or requests, vLLM's JSON, or YAML of caching studies."


def validate(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help=f"{_FILES} Default: the published studies."),
    ] = None,
    model: Model = None,
    hardware: Hardware = None,
    leave_out: Annotated[
        str | None,
        typer.Option(
            metavar="tensor_parallel|model|study",
            help="Predict each run from a fit that did not see it.",
        ),
    ] = None,
    sets: Sets = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """How close is it to real machines."""
    from sim.interfaces.report.accuracy_views import validation_view
    from sim.interfaces.report.terminal import progress_bar

    delivery = Delivery.prepare(as_json, out, f"{paths[0].stem if paths else 'published'}-validate")
    with progress_bar("Replaying") as progress:
        result = sim.validate(
            *(paths or ()),
            model=reference(model, "--model"),
            hardware=reference(hardware, "--hardware"),
            overrides=overrides(sets),
            leave_out=leave_out,
            progress=progress,
        )
    figures = result.to_dict()

    def files() -> "Files":
        from sim.interfaces.report.plots.accuracy import caching_plot, validation_plot

        plots = {
            "validate.png": (validation_plot, figures["rows"]),
            "caching.png": (caching_plot, figures["caching"]),
        }
        return {name: plot(figures).png for name, (plot, has_runs) in plots.items() if has_runs}

    delivery.deliver(figures, validation_view(figures), files)


def calibrate(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILES)],
    model: Model = None,
    hardware: Hardware = None,
    from_priors: Annotated[
        bool, typer.Option("--from-priors", help="Start from generic constants, not the profile's.")
    ] = False,
    sets: Sets = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Fit a hardware profile, or a connector, to my measurements."""
    from sim.interfaces.report.accuracy_views import calibration_view, profile_text
    from sim.interfaces.report.terminal import progress_bar

    delivery = Delivery.prepare(as_json, out, f"{paths[0].stem}-calibrate")
    with progress_bar("Fitting") as progress:
        result = sim.calibrate(
            *paths,
            model=reference(model, "--model"),
            hardware=reference(hardware, "--hardware"),
            overrides=overrides(sets),
            from_priors=from_priors,
            progress=progress,
        )
    entries = {entry["hardware"]: entry for entry in result.profiles}
    entries |= {f"{entry['connector']}-connector": entry for entry in result.connectors}
    files = {
        re.sub(r"[^\w-]+", "_", name)[:100] + ".yaml": profile_text(entry)
        for name, entry in entries.items()
    }
    delivery.deliver(result.to_dict(), calibration_view(result.to_dict()), lambda: files)


def probe(
    disk: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="A folder on the disk to test; takes 512 MiB for a moment."
        ),
    ] = Path(),
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Measure this machine and a folder for KV."""
    from sim.interfaces.report.accuracy_views import probe_view
    from sim.interfaces.report.terminal import progress_bar
    from sim.interfaces.report.text import to_yaml

    delivery = Delivery.prepare(as_json, out, "probe")
    with progress_bar("Measuring"):
        figures = sim.probe(disk).to_dict()
    found = {
        "probed.yaml": figures["profile"],
        "tier.yaml": {"cache": {"tiers": {"nvme": figures["tier"]}}},
    }
    delivery.deliver(
        figures,
        probe_view(figures),
        lambda: {name: to_yaml(data) for name, data in found.items() if data},
    )
