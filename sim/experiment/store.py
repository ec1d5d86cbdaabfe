"""Finished runs on disk, each under the hash of its inputs."""

import io
import json
import uuid
import zipfile
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.experiment.task import Outcome, Summary, Task
from sim.result_types import checked


class Store:
    """Without a folder it keeps nothing. A run with a timeline is never kept."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def get(self, key: str, task: Task) -> Outcome | None:
        if self._folder is None or task.timeline:
            return None
        try:
            summary = checked(Summary, json.loads((self._folder / f"{key}.json").read_bytes()))
            if not task.detail:
                return Outcome(summary)
            with np.load(self._folder / f"{key}.npz") as rows:
                return Outcome(summary, dict(zip(rows["names"].tolist(), _columns(rows), strict=True)))
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):  # absent or damaged: run it again
            return None

    def put(self, key: str, outcome: Outcome) -> None:
        if self._folder is None or outcome.timeline:
            return
        if outcome.rows:
            arrays = io.BytesIO()
            np.savez(arrays, *outcome.rows.values(), names=list(outcome.rows))
            _write_whole(self._folder / f"{key}.npz", arrays.getvalue())
        _write_whole(self._folder / f"{key}.json", json.dumps(outcome.summary).encode())


def _columns(rows: "np.lib.npyio.NpzFile") -> list["np.ndarray"]:
    return [rows[f"arr_{i}"] for i in range(len(rows) - 1)]


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path.parent}: cannot write there ({error.strerror}); choose another folder") from None
