"""Text files as people save them: gzipped or not, in UTF-8, UTF-16 or a Windows code page."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from sim.errors import InputError
from sim.files.inputs import note_input
from sim.units import SIZE

# Left to choose among all code pages, the library reads the "µ" of "5 µs" as half of a Chinese character.
# cp1256 is here because it gives every byte a letter, so a comment in any other code page does no harm.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "cp1256"]
_SAMPLE_BYTES = 1 << 18


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open the file as text with `\\n` line ends. A fault while reading it becomes an `InputError`."""
    note_input(path)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: this is not a regular file; name a file")
        with path.open("rb") as raw:
            binary = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            match = from_bytes(_sample(binary), cp_isolation=_ENCODINGS, threshold=0.9).best()
            if match is None:
                raise InputError(f"{path}: this is not a text file; save it as UTF-8 text")
            binary.seek(0)
            with io.TextIOWrapper(binary, encoding=match.encoding, errors="replace") as text:
                yield text
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is damaged or cut short; compress it again") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def _sample(binary: io.BufferedIOBase) -> bytes:
    """Traces are streamed, so only their start is looked at. It must not end inside a character."""
    sample = binary.read(_SAMPLE_BYTES)
    while not sample[-2:].isascii() and (more := binary.read(4)):
        sample += more
    return sample


def read_text(path: Path, limit_chars: int) -> str:
    with open_text(path) as file:
        text = file.read(limit_chars + 1)
    if len(text) > limit_chars:
        raise InputError(f"{path}: larger than the limit of {SIZE.short(limit_chars)} for this kind of file")
    return text.removeprefix("\ufeff")
