"""Starting and stopping the explorer."""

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
        """The server waits for its streams, so their run ends first.

        The signal is not raised again afterwards.
        """
        self._jobs.stop()
        self.should_exit = True


def serve(scenario: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `ready` is given the page's address once it can be opened."""
    with tempfile.TemporaryDirectory(prefix="kvworth-", ignore_cleanup_errors=True) as folder:
        workspace = Workspace(Path(folder).resolve())
        first_text, jobs = workspace.open_first(scenario), Jobs(workspace)
        try:
            listener = socket.create_server((HOST, port))
        except OSError:
            raise InputError(
                f"--port: {port} is in use or not allowed; name another, or 0 for any free one"
            ) from None
        config = uvicorn.Config(
            create_app(workspace, jobs, first_text), log_level="warning", lifespan="off", ws="none"
        )
        with listener, suppress(KeyboardInterrupt):
            ready(f"http://{HOST}:{listener.getsockname()[1]}/")
            _Server(config, jobs).run([listener])
