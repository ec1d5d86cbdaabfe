"""Writing a set of result files whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sim.errors import InputError
from sim.files.inputs import refuse_input

Files = Mapping[str, str | bytes]

_OWN_PLOTS = re.compile(
    r"(breakeven|caching|cheapest|hit_rate|load_curves|plan|size|sweep(_\d+)?|tier_sizes|timelines|tokens|ttft(_split)?"
    r"|validate)\.png"
)


def check_writable(folder: Path) -> None:
    """Fail before a long job, not after it."""
    try:
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}); choose another place") from None
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{folder}: '{existing}' is not a folder that can be written; choose another place")


def write_files(folder: Path, files: Files) -> None:
    """Everything is on disk before anything is replaced. Of other files, only an earlier result's plots go."""
    check_writable(folder)
    if blocked := [name for name in files if (folder / name).is_dir()]:
        raise InputError(f"{folder / blocked[0]}: a folder is in the way of this file; move it")
    for name in files:
        refuse_input(folder / name)
    earlier = folder.iterdir() if "summary.json" in files and (folder / "summary.json").is_file() else ()
    stale = [path for path in earlier if _OWN_PLOTS.fullmatch(path.name) and path.name not in files and path.is_file()]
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
            for path in stale:
                path.unlink()
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}); choose another place") from None
    finally:
        if staging:
            shutil.rmtree(staging, ignore_errors=True)
