"""Turning a failure to write standard output, such as a full disk, into one error message."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from sim.errors import InputError


@contextmanager
def stdout_errors_reported() -> Iterator[None]:
    """Raise `InputError` if anything that is printed within this block cannot be written."""
    stream = sys.stdout
    _check_writable(stream)
    try:
        with redirect_stdout(_CheckedStream(stream)):
            yield
    finally:
        _discard_unwritten_output(stream)


class _CheckedStream:
    """A stand-in for `sys.stdout`, so that Typer's and Rich's output is checked as well as ours."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with _write_errors_as_input_errors():
            written = self._stream.write(text)
            self._stream.flush()  # or a failure would show only as Python exits
        return written

    def flush(self) -> None:
        """Do nothing, since `write` has flushed already."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _check_writable(stream: TextIO | None) -> None:
    """Refuse a closed or read-only output, or /dev/full, before any work is done."""
    if stream is None:
        raise InputError("standard output is closed; send it to /dev/null to discard it")
    # A stream in memory has no file descriptor to try.
    with _write_errors_as_input_errors(), suppress(io.UnsupportedOperation):
        os.write(stream.fileno(), b"")


@contextmanager
def _write_errors_as_input_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has seen enough, as in `| head`. Typer then exits quietly.
    except OSError as error:
        raise InputError(
            f"cannot write to standard output ({error.strerror}); send it elsewhere"
        ) from None


def _discard_unwritten_output(stream: TextIO) -> None:
    """Keep Python from retrying a failed write as it exits, which would print a second error."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
