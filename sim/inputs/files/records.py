"""Rows of a CSV, JSONL or JSON file, with field names that ignore case and punctuation."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import msgspec

from sim.errors import InputError, quoted
from sim.inputs.files.text import read_text
from sim.units import parse_count, parse_number

MAX_FILE_BYTES = 2 * 10**9
MAX_RECORD_CHARS = 16_000_000
MAX_TITLE_LINES = 30
_BLOCK = re.compile(r"(.{0,1000000}[^\n]*)\n?", re.DOTALL)  # of whole lines
_JSON_START = re.compile(r"\s*(\{|\[\s*(\{|$))")
# An object that is not laid out over several lines.
_JSON_LINE = re.compile(r"\s*\{.*[^\s{\[][ \t]*\n")
_VALUE_START = re.compile(r"[^\s,\[\]\x1a]")
_DOT_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")

Record = dict[str, Any]
Lines = Iterator[tuple[int, str]]  # with their numbers


@lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def normalized(record: dict[str, Any]) -> Record:
    return dict(zip(map(field_name, record), record.values(), strict=True))


def section(record: Record, *names: str) -> Record:
    """Return the first of the fields `names` that holds an object, or else nothing."""
    return next(
        (normalized(record[name]) for name in names if isinstance(record.get(name), dict)), {}
    )


def items(record: Record, name: str) -> list[Record]:
    """Return the objects in the list that a field holds, or else nothing."""
    listed = record.get(name)
    return (
        [normalized(item) for item in listed if isinstance(item, dict)]
        if isinstance(listed, list)
        else []
    )


class Records:
    """Iterates over rows. `line` is that of the current row, for errors.

    A row is a `Record`. Once `typed` is set, a line of JSONL that this decoder accepts comes as its
    type instead.
    """

    def __init__(
        self, path: Path, is_header: Callable[[Collection[str]], bool], remedy: str
    ) -> None:
        """`remedy` is what to say of a file in which no line satisfies `is_header`."""
        self.path = path
        self.line = 0
        self.decimal_comma = False
        self.typed: msgspec.json.Decoder[Any] | None = None
        self._is_header, self._remedy = is_header, remedy
        self._spellings: Collection[str] = ()  # the header, or the latest object

    def spelled(self, name: str, default: str = "") -> str:
        """Return a field's name as the file writes it, in the current record or an object directly
        inside it.
        """
        inner = self._spellings.values() if isinstance(self._spellings, dict) else ()
        names = chain(self._spellings, *(value for value in inner if isinstance(value, dict)))
        return next(
            (each.strip(' "\n') for each in names if field_name(each) == name), default or name
        )

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def __iter__(self) -> Iterator[Any]:
        text = read_text(self.path, MAX_FILE_BYTES)
        lines = _filled_lines(text)
        first = ""
        for self.line, line in islice(lines, MAX_TITLE_LINES):
            if _JSON_START.match(line):
                rest = text.split("\n", self.line - 1)[-1]
                is_jsonl = _JSON_LINE.match(rest)
                return (
                    self._json_lines(chain([(self.line, line)], lines))
                    if is_jsonl
                    else self._json_values(rest)
                )
            self._check_length(len(line))
            header = line.lstrip("\ufeff")
            for delimiter in ",;\t|":
                names = [field_name(name) for name in header.split(delimiter)]
                if self._is_header(names):
                    self._spellings = header.split(delimiter)
                    return self._csv(names, delimiter, self._csv_lines(lines))
            first = first or header.strip()
        found = f"no known header in {quoted(first)}" if first else "the file is empty"
        raise InputError(f"{self.path}, line 1: {found}; {self._remedy}")

    def count(self, record: Record, name: str) -> int:
        """A whole number of zero or more."""
        value = record.get(field_name(name))
        if type(value) is int and value >= 0:
            return value
        if isinstance(value, str):
            if value.isdecimal() and len(value) < 19:
                return int(value)
            value = re.sub(r"[\s'\u2019]", "", value)
            if _DOT_GROUPED.fullmatch(value):
                if not self.decimal_comma:
                    raise self.error(
                        f"{name}: {quoted(value)} is ambiguous; write it without separators"
                    )
                value = value.replace(".", "")
        return int(self._parsed(name, value, parse_count))

    def number(self, record: Record, name: str) -> float:
        """A number of zero or more."""
        value = record.get(field_name(name))
        if isinstance(value, str):
            value = re.sub(r"[\s'\u2019]", "", value)
            if self.decimal_comma and _DOT_GROUPED.fullmatch(value):
                raise self.error(
                    f"{name}: {quoted(value)} is ambiguous beside semicolons; write no thousands "
                    "point"
                )
            if self.decimal_comma and "," in value and value.rfind(",") > value.rfind("."):
                value = value.replace(".", "").replace(",", ".")
        return self._parsed(name, value, parse_number)

    def _parsed(self, name: str, value: Any, parse: Callable[[Any], float]) -> float:
        if value is None or value == "":
            raise self.error(f"{name} is missing; fill it in or remove the row")
        try:
            number = parse(value)
        except ValueError as error:
            raise self.error(f"{name}: {error}; correct it or remove the row") from None
        if number < 0:
            raise self.error(f"{name}: {quoted(value)} is negative; correct it or remove the row")
        return number

    def _check_length(self, characters: int) -> None:
        if characters > MAX_RECORD_CHARS:
            raise self.error(
                f"longer than the limit of {MAX_RECORD_CHARS:,} characters for a record"
            )

    def _csv_lines(self, lines: Lines) -> Iterator[str]:
        for self.line, line in lines:
            self._check_length(len(line))
            yield line + "\n"

    def _csv(self, names: list[str], delimiter: str, lines: Iterator[str]) -> Iterator[Record]:
        self.decimal_comma = delimiter == ";"
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise self.error(f"two columns are named {quoted(self.spelled(twice[0]))}; rename one")
        try:
            for raw in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
                cells = [cell.strip(" \t\u00a0\x1a\ufeff") for cell in raw]
                if not any(cells) or self._is_remark(cells, names):
                    continue
                if any(cells[len(names) :]):
                    raise self.error(
                        f"has {len(cells)} values for {len(names)} columns; quote those with a "
                        f"'{delimiter}'"
                    )
                yield dict(zip(names, cells, strict=False))
        except csv.Error as error:
            raise self.error(f"not valid CSV ({error}); check its quotes") from None

    @staticmethod
    def _is_remark(cells: list[str], names: list[str]) -> bool:
        """A comment, which #DIV/0! is not, or the header again, as where files were joined."""
        first = cells[0]
        if first[:1].isdigit():
            return False
        return (
            first.startswith(("# ", "```"))
            or first == "#"
            or [field_name(cell) for cell in cells] == names
        )

    def _json_lines(self, lines: Lines) -> Iterator[Any]:
        for self.line, line in lines:
            if self.typed and len(line) <= MAX_RECORD_CHARS:
                try:
                    yield self.typed.decode(line)
                    continue
                except (msgspec.DecodeError, UnicodeError, RecursionError):
                    pass  # it is written in some other way, or has an error that is named below
            self._check_length(len(line))
            bare = line.strip(" \t,\u00a0\x1a\ufeff")
            if bare and not bare.startswith(("#", "```")):
                yield self._record(self._decoded(json.loads, bare))

    def _json_values(self, text: str) -> Iterator[Record]:
        """Yield the items of an array, or values one after another, however they are laid out on
        lines.
        """
        decode = json.JSONDecoder().raw_decode
        start = end = 0
        while found := _VALUE_START.search(text, end):
            self.line += text.count("\n", start, found.start())
            start = found.start()
            value, end = self._decoded(decode, text, start)
            self._check_length(end - start)
            yield self._record(value)

    def _decoded(self, decode: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return decode(*arguments)
        except RecursionError:
            raise self.error("nested too deeply to be a record") from None
        except ValueError as error:
            problem = (
                error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
            )
            raise self.error(f"not valid JSON ({problem}); correct or remove the record") from None

    def _record(self, value: Any) -> Record:
        if not isinstance(value, dict):
            raise self.error(f"expected a JSON object, found {quoted(value)}; correct or remove it")
        self._spellings = value
        return normalized(value)


def _filled_lines(text: str) -> Lines:
    number = 1
    for block in _BLOCK.finditer(text):
        lines = block[1].split("\n")
        yield from compress(enumerate(lines, number), map(str.strip, lines))
        number += len(lines)
