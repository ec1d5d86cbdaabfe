"""Start the explorer's web server, and shut it down cleanly on Ctrl-C."""

import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

import uvicorn

from sim.errors import InputError
from sim.interfaces.explorer.app import create_app
from sim.interfaces.explorer.job import Jobs
from sim.interfaces.explorer.workspace import Workspace

HOST = "127.0.0.1"


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, jobs: Jobs) -> None:
        super().__init__(config)
        self._jobs = jobs

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop the runs first, because uvicorn waits for their streams before it exits.

        Unlike uvicorn's own handler, this does not raise the signal again after the shutdown.
        """
        self._jobs.stop_all()
        self.should_exit = True


def serve(scenario: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `ready` is called with the page's URL once it can be opened."""
    with tempfile.TemporaryDirectory(prefix="kvworth-", ignore_cleanup_errors=True) as folder:
        workspace = Workspace(Path(folder).resolve())
        initial_text = workspace.open_initial_scenario(scenario)
        jobs = Jobs(workspace)
        app = create_app(workspace, jobs, initial_text)
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none")

        with _listen(port) as listener, suppress(KeyboardInterrupt):
            _, actual_port = listener.getsockname()
            ready(f"http://{HOST}:{actual_port}/")
            _Server(config, jobs).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError:
        raise InputError(
            f"--port: {port} is in use or not allowed; name another, or 0 for any free one"
        ) from None
