"""The options that commands share, and the one way in which they deliver a result."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from sim.errors import InputError
from sim.inputs.files.inputs import note_input

if TYPE_CHECKING:
    from sim.decision.sizing.decide import Decision
    from sim.inputs.spec.scenario import Scenario
    from sim.interfaces.report.folder import Files
    from sim.interfaces.report.plots.style import Plot
    from sim.interfaces.report.view import View

T = TypeVar("T")

RECOMMENDED = "recommended.yaml"
REPORT_FILES = ("scenario.yaml", "report.html")

ScenarioPath = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A scenario file, or a shipped one's name.")
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document. Files are written only with --out.")
]
Out = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Where files go.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="PATH=VALUE", help="Change a key; repeatable.")
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Cores to use; default: all.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="tcp://...", help="Run on this Dask scheduler.")
]
Keep = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Store finished runs here, and reuse them.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py|MODULE",
        help="Load routers, eviction rules or policies; repeatable.",
    ),
]
Model = Annotated[str | None, typer.Option(help="A catalog name, YAML or config.json.")]
Hardware = Annotated[str | None, typer.Option(help="A catalog name, YAML profile or {base: ...}.")]


def overrides(sets: list[str] | None) -> dict[str, Any]:
    from sim.inputs.spec.document import parse_assignment

    return dict(map(parse_assignment, sets or []))


def read_scenario(path: str, sets: list[str] | None, plugins: list[str] | None) -> "Scenario":
    from sim.inputs.spec.scenario import load_scenario
    from sim.inputs.spec.workload import Trace, parts_of

    scenario = load_scenario(path, overrides(sets), plugins=plugins or ())
    for file in [
        *(plugins or ()),
        *(part.path for part in parts_of(scenario.workload) if isinstance(part, Trace)),
    ]:
        note_input(Path(file))  # worker processes may be the only ones to read it
    return scenario


def reference(text: str | None, flag: str) -> Any:
    """Return a name or a path as it is, and `{base: NAME, key: value}` as a mapping."""
    from sim.inputs.files.yaml_reader import parse_yaml

    return parse_yaml(text, flag)[0] if text and text.lstrip().startswith("{") else text


def parsed(text: str, flag: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def counts(text: str | None, flag: str) -> list[int] | None:
    from sim.units import parse_count

    values = None if text is None else [parsed(part, flag, parse_count) for part in text.split(",")]
    if values and min(values) < 0:
        raise InputError(f"{flag}: must not be negative")
    return values


def command_line() -> str:
    """The command as typed, less what only says where its output goes or where it runs."""
    words, kept = iter(sys.argv[1:]), ["kvworth"]
    for word in words:
        flag, equals, _ = word.partition("=")
        if flag in ("--out", "--timeline", "--jobs", "--scheduler", "--keep"):
            _ = equals or next(words, None)
        elif word != "--json":
            kept.append(word)
    return shlex.join(kept)


def report_files(
    view: "View", plots: dict[str, "Plot"], scenario: "Scenario", command: str
) -> "Files":
    from sim.interfaces.report.html import report
    from sim.interfaces.report.text import to_yaml

    pictures = {name: plot.png for name, plot in plots.items()}
    return {
        **pictures,
        "scenario.yaml": to_yaml(scenario.to_dict()),
        "report.html": report(view, plots, scenario, command),
    }


def recommended_files(decision: "Decision | None") -> "Files":
    """Return the recommended fleet as a scenario of its own, which `export` and `run` take."""
    from sim.interfaces.report.text import to_yaml

    if decision is None or decision.recommended is None:
        return {}
    return {RECOMMENDED: to_yaml(decision.recommended.candidate.scenario.to_dict())}
