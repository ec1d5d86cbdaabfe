"""Text files as people save them: gzipped or not, in UTF-8, UTF-16 or the Windows code page."""

import codecs
import gzip
import io
import zlib
from pathlib import Path

from sim.errors import InputError
from sim.inputs.files.inputs import note_input
from sim.units import SIZE

MAX_EXPANSION = 200  # of a gzip. Only a file of one repeated line shrinks further.
_BLOCK_BYTES = 1 << 24


def read_text(path: Path, limit_bytes: int) -> str:
    """Return the file's text, with `\\n` line ends. The limit holds after unzipping."""
    not_text = InputError(
        f"{path}: this is not a text file in UTF-8, UTF-16 or Windows-1252, or it is cut short; "
        "save it as UTF-8 text"
    )
    try:
        text = _decode(_read_bytes(path, limit_bytes))
    except UnicodeDecodeError:
        raise not_text from None
    # Binary files and UTF-16 without a byte-order mark can decode without an error.
    if "\0" in text[:16]:
        raise not_text
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode(content: bytes) -> str:
    """Decode by the rule that docs/scenarios.md promises."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.removeprefix(codecs.BOM_UTF8).decode("windows-1252")


def _check_size(path: Path, size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(
            f"{path}: larger than the limit of {SIZE.short(limit_bytes)} for this kind of file"
        )


def _read_bytes(path: Path, limit_bytes: int) -> bytes:
    note_input(path)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: this is not a regular file; name a file")
        _check_size(path, path.stat().st_size, limit_bytes)
        with path.open("rb") as file:
            return (
                _unzipped(path, file, limit_bytes)
                if file.peek(2).startswith(b"\x1f\x8b")
                else file.read()
            )
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(
            f"{path}: the gzip data is damaged or cut short; compress it again"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def _unzipped(path: Path, file: io.BufferedReader, limit_bytes: int) -> bytes:
    zipped = gzip.GzipFile(fileobj=file)
    content = io.BytesIO()
    while block := zipped.read(_BLOCK_BYTES):
        content.write(block)
        _check_size(path, content.tell(), limit_bytes)
        if content.tell() > max(_BLOCK_BYTES, MAX_EXPANSION * file.tell()):
            raise InputError(
                f"{path}: it unzips to more than the limit of {MAX_EXPANSION} times its size"
            )
    return content.getvalue()
