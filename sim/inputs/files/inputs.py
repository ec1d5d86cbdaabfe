"""The files that a command has read, so that it never writes over one of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from sim.errors import InputError

_read: ContextVar[set[Path] | None] = ContextVar("read", default=None)


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Files that are read within this block may not be replaced within it."""
    token = _read.set(set())
    try:
        yield
    finally:
        _read.reset(token)


def note_input(path: Path) -> None:
    if (read := _read.get()) is not None:
        read.add(path.absolute())


def is_input(path: Path) -> bool:
    return path.is_file() and any(
        each.exists() and path.samefile(each) for each in _read.get() or ()
    )


def refuse_input(path: Path) -> None:
    if is_input(path):
        raise InputError(
            f"{path}: this command reads that file and would overwrite it; send its output "
            "elsewhere"
        )
