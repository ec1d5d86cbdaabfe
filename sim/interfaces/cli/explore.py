"""The command that opens the explorer."""

import threading
import webbrowser
from importlib.util import find_spec
from typing import Annotated

import typer

from sim.errors import missing_extra

_LIBRARIES = ("fastapi", "uvicorn", "python_multipart", "ruamel")


def serve(
    scenario: Annotated[
        str,
        typer.Argument(
            metavar="[SCENARIO]", help="A scenario file, or a shipped one's name, to start from."
        ),
    ] = "llama70b_h100",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8731,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Explore in a browser, on 127.0.0.1."""
    if not all(map(find_spec, _LIBRARIES)):
        raise missing_extra("serve", "explorer")
    from sim.interfaces.explorer import server

    def ready(address: str) -> None:
        print(f"The explorer is at {address} (Ctrl-C stops it)", flush=True)
        # A browser that runs in the terminal would otherwise keep the server from starting.
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    server.serve(scenario, port, ready)
