"""The plots of a sweep over two keys: a grid whose cells have the colour of the winning policy."""

import math
from collections import Counter

import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sim.inputs.spec.scenario import Scenario
from sim.interfaces.commands.sweep.point import (
    Point,
    best_at_load,
    cell_value,
    cheapest_at,
    policy_usd_per_month,
)
from sim.interfaces.commands.sweep.result import SweepResult
from sim.interfaces.report.plots.style import Plot, escape_label, finish, new_figure, policy_colours
from sim.interfaces.report.plots.sweep_ticks import label_as_categories
from sim.interfaces.report.sweep_view import MEASURE_BY_OBJECTIVE
from sim.interfaces.report.view import dollars
from sim.simulator.metrics.objective import WIN_MARGIN, advantage
from sim.simulator.metrics.types import Policies

_MAX_LABELLED_CELLS = 150
_EMPTY_CELL_COLOUR = "#EEEEEE"
_OPACITY = 0.7
_SMALLEST_RATIO = 1e-3  # keeps a logarithm finite


def winner_map(result: SweepResult, points: list[Point]) -> Plot:
    """Map the best policy on the scenario's own fleet, for `points` that span the last two axes.

    A cell gives the winner's lead, and a line shows where always loading breaks even.
    """
    grid = _Grid(result)
    loading_gains = np.full(grid.shape, np.nan)
    wins: Counter[str] = Counter()
    for index, point in enumerate(points):
        winner = best_at_load(point)
        if not point["policies"] or not winner:
            grid.label_cell(index, "cannot\nrun")
            continue
        wins[winner] += 1
        contest = _Contest(point["policies"], result.scenario)
        lead = contest.winners_lead(winner)
        # The larger the lead, the stronger the colour.
        grid.colour_cell(index, winner, opacity=0.3 + 0.5 * min(max(lead, 0), 1))
        grid.label_cell(index, f"{lead:.0%}" if lead > WIN_MARGIN else "tie")
        loading_gains[grid.row_and_column(index)] = contest.log_gain_of_loading()
    grid.draw_cells()

    handles = grid.legend_entries(list(wins))
    has_both_signs = (loading_gains > 0).any() and (loading_gains < 0).any()
    if min(grid.shape) > 1 and has_both_signs:
        known_gains = np.ma.masked_invalid(loading_gains)
        grid.axes.contour(known_gains, levels=[0], colors="black", linewidths=2)
        handles.append(Line2D([], [], color="black", linewidth=2, label="loading breaks even"))
    return grid.finish(handles, _winner_map_title(result, points, wins))


def cheapest_map(result: SweepResult) -> Plot:
    """Map the policy of the cheapest fleet that meets the SLO, with its bill in each cell."""
    grid = _Grid(result)
    wins: Counter[str] = Counter()
    for index, point in enumerate(result.points):
        winner = cheapest_at(point)
        usd_per_month = None
        if winner:
            wins[winner] += 1
            grid.colour_cell(index, winner, _OPACITY)
            usd_per_month = policy_usd_per_month(point, winner)
        grid.label_cell(index, escape_label(dollars(usd_per_month)))
    grid.draw_cells()
    title = f"{result.where_cheapest}; each cell gives its cost a month"
    return grid.finish(grid.legend_entries(list(wins)), title)


def _winner_map_title(result: SweepResult, points: list[Point], wins: Counter[str]) -> str:
    tally = ", ".join(f"'{name}' wins {count}" for name, count in wins.most_common())
    measure = MEASURE_BY_OBJECTIVE[result.scenario.objective]
    title = (
        f"{tally or 'None can run'} of {len(points)} points; each cell gives the lead in "
        f"{measure.plot_label}"
    )
    for fixed_axis in result.axes[:-2]:
        title += f"; {fixed_axis.path} = {cell_value(points[0]['values'][fixed_axis.path])}"
    return title


class _Grid:
    """A figure with a cell for each point of a sweep's last two axes. The last axis runs upward."""

    def __init__(self, result: SweepResult) -> None:
        self._figure, (self.axes,) = new_figure(height=5.4)
        self._x_axis = result.axes[-2]
        self._y_axis = result.axes[-1]
        self._colours = policy_colours(result.policy_names)
        self.shape = (len(self._y_axis.values), len(self._x_axis.values))
        self._rgba = np.full((*self.shape, 4), to_rgba(_EMPTY_CELL_COLOUR))

    def row_and_column(self, point_index: int) -> tuple[int, int]:
        """The last axis changes fastest. With 3 rows, points 0 to 2 fill column 0 from below."""
        column, row = divmod(point_index, len(self._y_axis.values))
        return row, column

    def colour_cell(self, point_index: int, policy_name: str, opacity: float) -> None:
        self._rgba[self.row_and_column(point_index)] = to_rgba(self._colours[policy_name], opacity)

    def label_cell(self, point_index: int, text: str) -> None:
        if math.prod(self.shape) <= _MAX_LABELLED_CELLS:
            row, column = self.row_and_column(point_index)
            self.axes.text(column, row, text, ha="center", va="center", fontsize=8)

    def draw_cells(self) -> None:
        self.axes.imshow(self._rgba, origin="lower", aspect="auto")
        self.axes.grid(False)

    def legend_entries(self, policy_names: list[str]) -> list[Artist]:
        return [
            Patch(color=self._colours[name], alpha=_OPACITY, label=escape_label(name))
            for name in policy_names
        ]

    def finish(self, handles: list[Artist], title: str) -> Plot:
        label_as_categories(self.axes.xaxis, self._x_axis)
        label_as_categories(self.axes.yaxis, self._y_axis)
        self._figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
        return finish(self._figure, title)


class _Contest:
    """The policies at one point: the loaders, which read from tiers, against the baselines."""

    def __init__(self, policies: Policies, scenario: Scenario) -> None:
        self._policies = policies
        self._objective = scenario.objective
        # A sweep over `policies` may add built-in policies that the scenario does not list. The
        # name of such a policy is also its kind.
        scenario_kinds = {policy.name: policy.kind for policy in scenario.policies}
        self._kinds = {name: scenario_kinds.get(name, name) for name in policies}
        self._baselines = [name for name in policies if self._kinds[name] in ("recompute", "hbm")]
        self._loaders = [name for name in policies if name not in self._baselines]

    def winners_lead(self, winner: str) -> float:
        """Return a loader's lead over the best baseline, or a baseline's over the runner-up."""
        if winner in self._loaders:
            rivals = self._baselines
        else:
            rivals = [name for name in self._policies if name != winner]
        if not rivals:
            return 0.0
        return self._lead(winner, rivals)

    def log_gain_of_loading(self) -> float:
        """Return how far loading's lead over the best baseline exceeds the least lead that counts.

        The scale is logarithmic, so twice as good and twice as bad are equally far from zero. The
        result is NaN if the point has no loader or no baseline.
        """
        if not self._loaders or not self._baselines:
            return math.nan
        always_loading = [name for name in self._loaders if self._kinds[name] == "load"]
        if always_loading:
            lead = self._lead(always_loading[0], self._baselines)
        else:
            lead = max(self._lead(name, self._baselines) for name in self._loaders)
        gain = lead - WIN_MARGIN
        # A gain is a share more throughput, or else a share less TTFT or cost.
        if self._objective == "throughput":
            return math.log(max(1 + gain, _SMALLEST_RATIO))
        return -math.log(max(1 - gain, _SMALLEST_RATIO))

    def _lead(self, name: str, rivals: list[str]) -> float:
        """Return the policy's advantage over the best of its rivals."""
        metrics = self._policies[name]
        return min(advantage(metrics, self._policies[rival], self._objective) for rival in rivals)
