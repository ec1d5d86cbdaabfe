"""Finished runs on disk, each under the hash of its inputs."""

import io
import json
import uuid
import zipfile
import zlib
from pathlib import Path

import numpy as np

from sim.decision.runner.task import Outcome, Task
from sim.errors import InputError

_SUMMARY = "summary.json"


class Store:
    """Without a folder it keeps nothing. A run with a timeline is never kept.

    A run is one zip file, whose checksums show any change.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def get(self, key: str, task: Task) -> Outcome | None:
        if self._folder is None or task.timeline:
            return None
        try:
            with zipfile.ZipFile(self._folder / f"{key}.run") as archive:
                stored = json.loads(archive.read(_SUMMARY))
                rows = {
                    name: np.load(io.BytesIO(archive.read(f"{i}.npy")))
                    for i, name in enumerate(stored["columns"])
                }
        except (
            OSError,
            ValueError,
            EOFError,
            KeyError,
            RuntimeError,
            zlib.error,
            zipfile.BadZipFile,
        ):
            return None  # it is absent or damaged, and is run again
        return Outcome(stored["summary"], rows or None)

    def put(self, key: str, outcome: Outcome) -> None:
        if self._folder is None or outcome.timeline:
            return
        rows = outcome.rows or {}
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(
                _SUMMARY, json.dumps({"summary": outcome.summary, "columns": list(rows)})
            )
            for i, column in enumerate(rows.values()):
                with archive.open(f"{i}.npy", "w") as member:
                    np.save(member, column)
        _write_whole(self._folder / f"{key}.run", content.getvalue())


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path.parent}: cannot write there ({error.strerror}); choose another folder"
        ) from None
