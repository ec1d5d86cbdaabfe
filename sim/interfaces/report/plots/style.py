"""The look of every plot."""

import io
import textwrap
import warnings
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from sim.interfaces.report.text import plain

# Okabe and Ito's colours, then Paul Tol's: safe for the colour-blind.
_POLICY_COLOURS = {
    "recompute": "#D55E00",
    "hbm": "#E69F00",
    "load": "#56B4E9",
    "adaptive": "#0072B2",
    "hybrid": "#009E73",
}
OTHER_COLOURS = (
    "#332288",
    "#CC79A7",
    "#44AA99",
    "#882255",
    "#999933",
    "#117733",
    "#AA4499",
    "#000000",
)
GREY = "#777777"
DASHES = ("-", "-", "-", "--", "-.", ":")  # so that a line that lies on another still shows


@dataclass(frozen=True)
class Plot:
    title: str
    png: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


def policy_colours(names: Iterable[str]) -> dict[str, str]:
    """A name's colour follows from the name, so it is the same in every plot."""
    colours: dict[str, str] = {}
    for name in sorted(names):
        start = zlib.crc32(name.encode(errors="replace"))
        options = [
            OTHER_COLOURS[(start + i) % len(OTHER_COLOURS)] for i in range(len(OTHER_COLOURS))
        ]
        colours[name] = _POLICY_COLOURS.get(name) or next(
            (c for c in options if c not in colours.values()), options[0]
        )
    return colours


def nth(options: tuple[str, ...], index: int) -> str:
    return options[index % len(options)]


def literal(text: object, width: int = 40) -> str:
    """A user's text, shortened, that matplotlib will not read as mathematics or hide from a
    legend.
    """
    shown = plain(text).replace("\n", " ")
    shown = shown if len(shown) <= width else shown[: width - 3] + "..."
    return (" " if shown.startswith("_") else "") + shown.replace("$", r"\$")


def canvas(
    rows: int = 1, columns: int = 1, height: float = 4.4, **options: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8, height), dpi=110, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e6e6", linewidth=0.8)
        axes.set_axisbelow(True)
    return figure, panels


def ticks(axis: Axis, show: Callable[[float], str]) -> None:
    """Label an axis in units. Call it after the data is plotted."""
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        steps = (
            (1.0,)
            if high > 300 * low
            else (1.0, 2.0, 5.0)
            if high > 5 * low
            else tuple(map(float, range(1, 10)))
        )
        axis.set_major_locator(LogLocator(subs=steps, numticks=12))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: literal(show(value))))


def finish(figure: Figure, title: str) -> Plot:
    wrapped = textwrap.fill(plain(title), 84, max_lines=3).replace("$", r"\$")
    figure.suptitle(wrapped, x=0.01, ha="left", fontsize=11, fontweight="bold")
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A name in a script that the font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", metadata={"Software": None})
    return Plot(title, buffer.getvalue())
