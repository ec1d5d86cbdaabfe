"""Writing output files so that none is half written and none of the user's is overwritten.

A "result" is a command's summary.json with the files that belong to it. A folder holds one result
at a time, and may also hold single files such as a timeline. The folder's manifest records which
files kvworth wrote; see `manifest.py`.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sim.errors import InputError
from sim.inputs.files.inputs import is_input, refuse_overwriting_input
from sim.interfaces.report.manifest import MANIFEST, Digests, Manifest, digest_of

Files = Mapping[str, str | bytes]  # the content of each file, by its name


def check_replaceable(folder: Path, names: Iterable[str]) -> Manifest:
    """Raise `InputError` unless each named file is absent, or is just as kvworth wrote it.

    Return the folder's manifest.
    """
    with _os_errors_reported(folder):
        _check_writable(folder)
        manifest = Manifest.read(folder)
        for name in names:
            _check_file_replaceable(folder / name, manifest)
    return manifest


def check_new(path: Path) -> None:
    """Raise `InputError` unless a new file can be made at `path`."""
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already; name a new file")
    _check_not_manifest(path)
    with _os_errors_reported(path.parent):
        _check_writable(path.parent)


def write_result(folder: Path, files: Files) -> None:
    """Replace the folder's result with `files`.

    Files that only the earlier result had are deleted, unless the user has changed them.
    """
    earlier = check_replaceable(folder, files)
    contents = {name: _encoded(content) for name, content in files.items()}
    manifest = Manifest(
        result={name: digest_of(content) for name, content in contents.items()},
        others=_without(earlier.others, contents),
    )
    with _os_errors_reported(folder):
        stale_names = [
            name
            for name in earlier.result | earlier.outgoing
            if not manifest.lists(name) and _is_deletable(folder / name, earlier)
        ]
        _replace_files(folder, contents, manifest, stale_names)


def write_file(path: Path, text: str) -> None:
    """Write a single file, such as a timeline, which a later command may replace."""
    earlier = check_replaceable(path.parent, [path.name])
    content = _encoded(text)
    manifest = Manifest(
        result=_without(earlier.result, [path.name]),
        others=earlier.others | {path.name: digest_of(content)},
        outgoing=_without(earlier.outgoing, [path.name]),
    )
    with _os_errors_reported(path.parent):
        _replace_files(path.parent, {path.name: content}, manifest, stale_names=[])


def write_new_file(path: Path, text: str) -> None:
    """Write a file that belongs to the user from then on, such as a scenario to edit."""
    check_new(path)
    with _os_errors_reported(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _staged({path.name: _encoded(text)}, inside=path.parent) as staged:
            (staged / path.name).replace(path)


def _check_file_replaceable(path: Path, manifest: Manifest) -> None:
    _check_not_manifest(path)
    if path.is_dir():
        raise InputError(f"{path}: a folder is in the way of this file; move it")
    refuse_overwriting_input(path)
    if not os.path.lexists(path) or manifest.is_unchanged(path):
        return
    if manifest.lists(path.name):
        cause = "was changed after kvworth wrote it"
    else:
        cause = f"is no result of kvworth (no {MANIFEST} lists it)"
    raise InputError(
        f"{path}: this would overwrite a file that {cause}; move it, or write elsewhere"
    )


def _check_not_manifest(path: Path) -> None:
    if path.name == MANIFEST:
        raise InputError(f"{path}: kvworth lists its own files under this name; name another file")


def _check_writable(folder: Path) -> None:
    """Check the folder itself or, if it has yet to be made, its nearest existing ancestor."""
    existing = folder.absolute()
    while not existing.exists():
        existing = existing.parent
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"{folder}: '{existing}' is not a folder that can be written; choose another place"
        )


def _is_deletable(path: Path, manifest: Manifest) -> bool:
    return manifest.is_unchanged(path) and not is_input(path)


def _replace_files(
    folder: Path, contents: dict[str, bytes], manifest: Manifest, stale_names: list[str]
) -> None:
    """Put `contents` and `manifest` into the folder, and delete the stale files.

    All new files are on disk before any old one is replaced, so a full disk changes nothing.
    """
    all_contents = contents | {MANIFEST: manifest.to_bytes()}
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _staged(all_contents, inside=folder.parent) as staged:
            staged.rename(folder)
        return

    # Files are renamed one at a time. Meanwhile the manifest lists the old files as well as the new
    # ones, so that after an interrupt the next command may still replace every one of them.
    outgoing = manifest.outgoing | _digests_on_disk(folder, [*contents, *stale_names])
    interim_manifest = replace(manifest, outgoing=outgoing)
    with _staged(all_contents, inside=folder) as staged:
        with _staged({MANIFEST: interim_manifest.to_bytes()}, inside=folder) as staged_interim:
            (staged_interim / MANIFEST).replace(folder / MANIFEST)
        for name in contents:
            (staged / name).replace(folder / name)
        for name in stale_names:
            (folder / name).unlink()
        (staged / MANIFEST).replace(folder / MANIFEST)


@contextmanager
def _staged(contents: dict[str, bytes], inside: Path) -> Iterator[Path]:
    """Yield a temporary folder that holds `contents`, on the same file system as `inside`."""
    temporary = Path(tempfile.mkdtemp(prefix=".kvworth-", dir=inside))
    try:
        # `mkdtemp` makes a private folder. This one has the usual permissions, since it may be
        # renamed to become the output folder.
        staged = temporary / "files"
        staged.mkdir()
        for name, content in contents.items():
            (staged / name).write_bytes(content)
        yield staged
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _digests_on_disk(folder: Path, names: list[str]) -> Digests:
    paths = [folder / name for name in names]
    return {path.name: digest_of(path.read_bytes()) for path in paths if path.exists()}


def _without(digests: Digests, names: Iterable[str]) -> Digests:
    dropped = set(names)
    return {name: digest for name, digest in digests.items() if name not in dropped}


def _encoded(content: str | bytes) -> bytes:
    if isinstance(content, str):
        return content.encode(errors="replace")
    return content


@contextmanager
def _os_errors_reported(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror}); choose another place"
        ) from None
