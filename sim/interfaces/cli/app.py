"""The command line."""

import gc
import io
import sys
from typing import Annotated

import typer

import sim
from sim.errors import InputError
from sim.inputs.files.inputs import guarding_inputs
from sim.interfaces.cli import accuracy, deploy, explore, look_up, simulate, start
from sim.interfaces.cli.stdout import stdout_errors_reported

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    simulate.run,
    explore.serve,
    look_up.size,
    simulate.breakeven,
    look_up.trace,
    simulate.sweep,
    simulate.plan,
    look_up.price,
    deploy.export,
    accuracy.validate,
    accuracy.calibrate,
    accuracy.probe,
    start.init,
    start.schema,
):
    app.command()(_command)
app.command("import")(deploy.import_deployment)
app.command("list")(start.list_catalog)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kvworth {sim.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Is KV caching worth it for this model, this hardware and this traffic?"""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and runs make many objects that stay; rescanning them is a tenth of the time.
    gc.set_threshold(100_000)
    try:
        with stdout_errors_reported(), guarding_inputs():
            app(prog_name="kvworth")
    except InputError as error:
        from sim.interfaces.report.terminal import tell

        tell(f"error: {error}")
        sys.exit(2)
    finally:
        gc.freeze()  # nor need they be collected one by one on the way out
