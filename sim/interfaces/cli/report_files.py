"""The files that `run`, `sweep` and `plan` have in common: the report, its plots and scenarios."""

import shlex
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sim.decision.sizing.decide import Decision
    from sim.inputs.spec.scenario import Scenario
    from sim.interfaces.report.folder import Files
    from sim.interfaces.report.plots.style import Plot
    from sim.interfaces.report.view import View

RECOMMENDED_YAML = "recommended.yaml"
SCENARIO_YAML = "scenario.yaml"
REPORT_HTML = "report.html"

# These flags take a value, and change only where a command runs or where its output goes.
_FLAGS_THAT_CHANGE_NO_RESULT = ("--out", "--timeline", "--jobs", "--scheduler", "--keep")


def report_files(
    view: "View", plots: dict[str, "Plot"], scenario: "Scenario", command: str
) -> "Files":
    from sim.interfaces.report.html import report
    from sim.interfaces.report.text import to_yaml

    images = {name: plot.png for name, plot in plots.items()}
    return {
        **images,
        SCENARIO_YAML: to_yaml(scenario.to_dict()),
        REPORT_HTML: report(view, plots, scenario, command),
    }


def recommended_files(decision: "Decision | None") -> "Files":
    """Return the recommended fleet, if there is one, as a scenario that `export` and `run` take."""
    from sim.interfaces.report.text import to_yaml

    if decision is None or decision.recommended is None:
        return {}
    return {RECOMMENDED_YAML: to_yaml(decision.recommended.candidate.scenario.to_dict())}


def command_to_reproduce() -> str:
    """Return the command as it was typed, without the flags that cannot change its result."""
    kept_words = ["kvworth"]
    is_value_of_dropped_flag = False
    for word in sys.argv[1:]:
        flag, equals, _ = word.partition("=")
        if is_value_of_dropped_flag:
            is_value_of_dropped_flag = False
        elif flag in _FLAGS_THAT_CHANGE_NO_RESULT:
            is_value_of_dropped_flag = not equals  # as in `--out DIR`, but not `--out=DIR`
        elif word != "--json":
            kept_words.append(word)
    return shlex.join(kept_words)
