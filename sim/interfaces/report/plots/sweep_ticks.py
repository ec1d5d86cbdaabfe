"""Labelling a plot's axis with the values of a sweep's axis."""

import math

from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis

from sim.interfaces.commands.sweep.axes import Axis
from sim.interfaces.commands.sweep.point import cell_value
from sim.interfaces.report.plots.style import escape_label, ticks

_MAX_TICKS = 12
_TICK_LABEL_WIDTH = 22  # characters
_AXIS_LABEL_WIDTH = 70


def label_x_axis(axes: Axes, axis: Axis) -> None:
    """Label a numeric axis to scale, and any other as categories."""
    if not axis.numbers:
        label_as_categories(axes.xaxis, axis)
        return
    scale = "log" if axis.logarithmic else "linear"
    axes.set(xscale=scale, xlabel=escape_label(axis.path, _AXIS_LABEL_WIDTH))
    ticks(axes.xaxis, axis.label)


def label_as_categories(plot_axis: PlotAxis, axis: Axis) -> None:
    """Label the positions 0, 1, 2... with the axis's values, skipping some if there are many."""
    if axis.numbers:
        labels = [axis.label(number) for number in axis.numbers]
    else:
        labels = [cell_value(value) for value in axis.values]
    step = math.ceil(len(labels) / _MAX_TICKS)
    positions = range(0, len(labels), step)
    shown_labels = [escape_label(labels[position], _TICK_LABEL_WIDTH) for position in positions]
    plot_axis.set_ticks(positions, shown_labels, fontsize=8)
    plot_axis.set_label_text(escape_label(axis.path, _AXIS_LABEL_WIDTH))
