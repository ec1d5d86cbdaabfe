"""Writing a set of result files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sim.errors import InputError

Files = Mapping[str, str | bytes]


def check_writable(folder: Path) -> None:
    """Fail before a long job, not after it."""
    try:
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}); choose another place") from None
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{folder}: '{existing}' is not a folder that can be written; choose another place")


def write_files(folder: Path, files: Files) -> None:
    """Everything is on disk before anything is replaced. Other files in the folder are left alone."""
    check_writable(folder)
    if blocked := [name for name in files if (folder / name).is_dir()]:
        raise InputError(f"{folder / blocked[0]}: a folder is in the way of this file; move it")
    staging = None
    try:
        fresh = not folder.exists()
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".kvworth-", dir=folder.parent if fresh else folder))
        (staged := staging / "files").mkdir()
        for name, content in files.items():
            (staged / name).write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        if fresh:
            staged.rename(folder)
        else:
            for name in files:
                (staged / name).replace(folder / name)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}); choose another place") from None
    finally:
        if staging:
            shutil.rmtree(staging, ignore_errors=True)
