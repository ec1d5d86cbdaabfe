"""Parse the block ids (`hash_ids`) of a trace, which may be numbers or text, into 64-bit ints."""

import re
from array import array
from hashlib import blake2b
from typing import Any

from sim.errors import quoted
from sim.inputs.files.records import Records

# In a CSV cell, ids are separated by spaces or punctuation, and may be in brackets or quotes.
_ID_IN_TEXT = re.compile(r"[^\s,;|\[\]'\"]+")
_INTEGER_THAT_FITS_64_BITS = re.compile(r"-?\d{1,18}")


def read_block_ids(records: Records, value: Any, name: str) -> "array[int]":
    """Return the ids in `value`, a list or a string. Errors call the field `name`."""
    if isinstance(value, str):
        value = _ID_IN_TEXT.findall(value)
    if not isinstance(value, list):
        raise records.error(f"{name}: expected a list of block ids, found {quoted(value)}")
    try:
        return array("q", value)
    except (TypeError, OverflowError):  # some id is not a 64-bit integer
        if not all(isinstance(item, str | int | float) for item in value):
            raise records.error(f"{name}: an id is a number or text, not {quoted(value)}") from None
        return array("q", [_to_integer_id(item) for item in value])


def _to_integer_id(item: str | float) -> int:
    text = str(item).removesuffix(".0")
    if _INTEGER_THAT_FITS_64_BITS.fullmatch(text):
        return int(text)
    return stable_hash(text)


def stable_hash(text: str) -> int:
    """Return a signed 64-bit hash that, unlike Python's `hash`, is the same in every process."""
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
