"""`kvworth validate`, `calibrate` and `probe`, which compare the simulator with real machines."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sim
from sim.interfaces.cli import options
from sim.interfaces.cli.delivery import Delivery

if TYPE_CHECKING:
    from sim.interfaces.report.folder import Files

_MEASUREMENTS_HELP = "CSV of runs or requests, vLLM's JSON, or YAML of caching studies."

Measurements = Annotated[list[Path], typer.Argument(metavar="FILE...", help=_MEASUREMENTS_HELP)]
OptionalMeasurements = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE...]", help=f"{_MEASUREMENTS_HELP} Default: the published studies."
    ),
]
LeaveOut = Annotated[
    str | None,
    typer.Option(
        metavar="tensor_parallel|model|study",
        help="Predict each run from a fit that did not see it.",
    ),
]
FromPriors = Annotated[
    bool, typer.Option("--from-priors", help="Start from generic constants, not the profile's.")
]
Disk = Annotated[
    Path,
    typer.Option(metavar="DIR", help="A folder on the disk to test; takes 512 MiB for a moment."),
]


def validate(
    paths: OptionalMeasurements = None,
    model: options.Model = None,
    hardware: options.Hardware = None,
    leave_out: LeaveOut = None,
    sets: options.Sets = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """How close is it to real machines."""
    from sim.interfaces.report.accuracy_views import validation_view
    from sim.interfaces.report.terminal import progress_bar

    paths = paths or []
    subject = paths[0].stem if paths else "published"
    delivery = Delivery.prepare(as_json, out, f"{subject}-validate")
    with progress_bar("Replaying") as progress:
        result = sim.validate(
            *paths,
            model=options.parse_reference(model, "--model"),
            hardware=options.parse_reference(hardware, "--hardware"),
            overrides=options.parse_sets(sets),
            leave_out=leave_out,
            progress=progress,
        )
    figures = result.to_dict()
    delivery.deliver(figures, validation_view(figures), lambda: _make_validation_plots(figures))


def _make_validation_plots(figures: dict[str, Any]) -> "Files":
    from sim.interfaces.report.plots.accuracy import caching_plot, step_time_plot

    files = {}
    if figures["rows"]:
        files["validate.png"] = step_time_plot(figures).png
    if figures["caching"]:
        files["caching.png"] = caching_plot(figures).png
    return files


def calibrate(
    paths: Measurements,
    model: options.Model = None,
    hardware: options.Hardware = None,
    from_priors: FromPriors = False,
    sets: options.Sets = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Fit a hardware profile, or a connector, to my measurements."""
    from sim.interfaces.report.calibration_view import calibration_view, fitted_files
    from sim.interfaces.report.terminal import progress_bar

    delivery = Delivery.prepare(as_json, out, f"{paths[0].stem}-calibrate")
    with progress_bar("Fitting") as progress:
        result = sim.calibrate(
            *paths,
            model=options.parse_reference(model, "--model"),
            hardware=options.parse_reference(hardware, "--hardware"),
            overrides=options.parse_sets(sets),
            from_priors=from_priors,
            progress=progress,
        )
    figures = result.to_dict()
    delivery.deliver(figures, calibration_view(figures), lambda: fitted_files(figures))


def probe(disk: Disk = Path(), out: options.Out = None, as_json: options.Json = False) -> None:
    """Measure this machine and a folder for KV."""
    from sim.interfaces.report.probe_view import probe_view
    from sim.interfaces.report.terminal import progress_bar

    delivery = Delivery.prepare(as_json, out, "probe")
    with progress_bar("Measuring"):
        figures = sim.probe(disk).to_dict()
    delivery.deliver(figures, probe_view(figures), lambda: _make_probe_files(figures))


def _make_probe_files(figures: dict[str, Any]) -> "Files":
    from sim.interfaces.report.text import to_yaml

    files = {}
    if figures["profile"]:
        files["probed.yaml"] = to_yaml(figures["profile"])
    files["tier.yaml"] = to_yaml({"cache": {"tiers": {"nvme": figures["tier"]}}})
    return files
