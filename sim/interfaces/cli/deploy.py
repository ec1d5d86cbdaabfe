"""The commands that start from a running deployment, and end with one."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import sim
from sim.errors import InputError
from sim.interfaces.cli.common import (
    Hardware,
    Json,
    Model,
    Plugins,
    ScenarioPath,
    Sets,
    parsed,
    read_scenario,
    reference,
)


def import_deployment(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Scripts, manifests, start-up logs, metrics or an inference-perf config.",
        ),
    ],
    hardware: Hardware = None,
    model: Model = None,
    interval: Annotated[
        str | None, typer.Option(metavar="TIME", help="That the metrics' counters cover.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml|DIR", help="Default: print it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """A commented scenario from what I already run."""
    from sim.interfaces.report.folder import check_new, write_new_file
    from sim.interfaces.report.terminal import tell
    from sim.interfaces.report.text import to_json
    from sim.units import DURATION

    target = out and (out if out.suffix.lower() in (".yaml", ".yml") else out / "scenario.yaml")
    if target:
        check_new(target)
    interval_s = None if interval is None else parsed(interval, "--interval", DURATION.parse)
    if interval_s is not None and not 0 < interval_s < 1e9:
        raise InputError("--interval: must be a time above zero, such as 60 s")
    result = sim.import_deployment(
        *paths,
        model=reference(model, "--model"),
        hardware=reference(hardware, "--hardware"),
        interval_s=interval_s,
    )
    if target:
        write_new_file(target, result.text)
    if as_json:
        sys.stdout.write(to_json(result.to_dict()))
    elif target:
        for line in [
            *result.comparison,
            *(f"unread: {text}" for text in result.unread),
            *(f"assumed: {text}" for text in result.assumed),
            *(f"ignored: {text}" for text in result.ignored),
        ]:
            tell(line)
        tell(f"Wrote {target}; next: kvworth run {target}")
    else:
        sys.stdout.write(result.text)


def export(
    path: ScenarioPath,
    policy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: the first with the scenario's tiers."),
    ] = None,
    sets: Sets = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """The launch command for a policy."""
    from sim.interfaces.report.terminal import tell
    from sim.interfaces.report.text import plain, to_json

    result = sim.export(read_scenario(path, sets, plugins), policy)
    if as_json:
        sys.stdout.write(to_json(result.to_dict()))
        return
    sys.stdout.write(plain(result.command) + "\n")
    notes = [f"note: {note}" for note in result.notes]
    for line in [*result.change_lines, *notes, *result.file_lines]:
        tell(line)
