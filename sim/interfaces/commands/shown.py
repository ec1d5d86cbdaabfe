"""What lets a result show itself in a notebook."""

from importlib import import_module
from pathlib import Path
from typing import Any


def _report() -> Any:
    """It imports the studies, and matplotlib, so it is loaded only when a result is shown."""
    return import_module("sim.interfaces.report.results")


class Shown:
    def plots(self) -> dict[str, Any]:
        """Return the plots by their files' names.

        Each shows itself, and has its `title` and its `png`.
        """
        plots: dict[str, Any] = _report().plots_of(self)
        return plots

    def write_report(self, path: str | Path) -> None:
        """Write the HTML report. It never replaces a file that kvworth did not write."""
        _report().write_report(self, Path(path))

    def _repr_html_(self) -> str:
        return str(_report().fragment_of(self))
