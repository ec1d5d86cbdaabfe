"""The view of `probe`: the speeds that it measured on this machine."""

from typing import Any

from sim.interfaces.report.view import Table, View, rate, seconds
from sim.units import COMPUTE


def probe_view(figures: dict[str, Any]) -> View:
    """`figures` is the command's JSON. Its `device` is None if no accelerator was measured."""
    headline = "Measured the folder."
    points = [
        "Copy the keys of tier.yaml into the tier that lies in this folder. The files were fresh "
        "and the test was short, so a store with a cache or a burst allowance is slower in service."
    ]
    if figures["device"]:
        headline = f"Measured {figures['device']} and the folder."
        points.append(
            "The interconnect, network, prices and step-time constants are not measured; "
            "`calibrate` fits the last."
        )
    return View(headline, [_speeds_table(figures)], points, figures["warnings"])


def _speeds_table(figures: dict[str, Any]) -> Table:
    rows = []
    if figures["device"]:
        rows.append(["matrix multiply", COMPUTE.short(figures["flops"])])
    for key, value in figures.items():
        if key.endswith("per_s"):
            label = key.removesuffix("_bytes_per_s").replace("_", " ")
            rows.append([label, rate(value)])
    rows.append(["disk, each file", seconds(figures["disk_file_s"])])
    return Table(["", "measured"], rows)
