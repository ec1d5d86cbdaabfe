"""Writing files whole or not at all, and never over one that is the user's."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sim.errors import InputError
from sim.inputs.files.inputs import is_input, refuse_input
from sim.interfaces.report.manifest import MANIFEST, Manifest, digests

Files = Mapping[str, str | bytes]


def check_replaceable(folder: Path, names: Iterable[str]) -> Manifest:
    """Return the folder's manifest.

    Raises `InputError` unless each file is absent, or as this program wrote it.
    """
    with _writing_to(folder):
        _check_writable(folder)
        manifest = Manifest.of(folder)
        for name in names:
            path = folder / name
            if path.is_dir():
                raise InputError(f"{path}: a folder is in the way of this file; move it")
            refuse_input(path)
            if os.path.lexists(path) and not manifest.is_unchanged(path):
                cause = (
                    "was changed after kvworth wrote it"
                    if name in manifest.files
                    else "is no result of kvworth"
                )
                raise InputError(
                    f"{path}: this would overwrite a file that {cause}; move it, or write elsewhere"
                )
    return manifest


def check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already; name a new file")


def write_result(folder: Path, files: Files) -> None:
    """Replace the folder's earlier result.

    Those of its files that the new one lacks go, unless they were changed.
    """
    earlier = check_replaceable(folder, files)
    contents = _encoded(files)
    with _writing_to(folder):
        left_over = [folder / name for name in earlier.result if name not in files]
        stale = [path for path in left_over if earlier.is_unchanged(path) and not is_input(path)]
        manifest = Manifest(digests(contents), earlier.others)
        _put(folder, contents | {MANIFEST: manifest.to_bytes()})
        for path in stale:
            path.unlink()


def write_file(path: Path, text: str) -> None:
    """Write a file that stands by itself, such as a timeline. A later command may replace it."""
    earlier = check_replaceable(path.parent, [path.name])
    contents = _encoded({path.name: text})
    with _writing_to(path.parent):
        manifest = Manifest(earlier.result, earlier.others | digests(contents))
        _put(path.parent, contents | {MANIFEST: manifest.to_bytes()})


def write_new_file(path: Path, text: str) -> None:
    """Write a file that is the user's from then on, such as a scenario to edit."""
    check_new(path)
    with _writing_to(path.parent):
        _check_writable(path.parent)
        _put(path.parent, _encoded({path.name: text}))


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror}); choose another place"
        ) from None


def _check_writable(folder: Path) -> None:
    existing = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"{folder}: '{existing}' is not a folder that can be written; choose another place"
        )


def _encoded(files: Files) -> dict[str, bytes]:
    return {
        name: each.encode(errors="replace") if isinstance(each, str) else each
        for name, each in files.items()
    }


def _put(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Everything is on disk before anything is replaced."""
    is_new = not folder.exists()
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".kvworth-", dir=folder.parent if is_new else folder))
    try:
        staged = staging / "files"
        staged.mkdir()
        for name, content in contents.items():
            (staged / name).write_bytes(content)
        if is_new:
            staged.rename(folder)
        else:
            for name in contents:
                (staged / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
