"""Rows of a CSV, JSONL or JSON file, streamed, with field names that ignore case and punctuation."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from sim.errors import InputError, quoted
from sim.files.text import open_text
from sim.units import parse_count, parse_number

MAX_RECORD_CHARS = 16_000_000
MAX_TITLE_LINES = 30
_CHUNK_CHARS = 1 << 20
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\x1a]*")
_DOT_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")

Record = dict[str, Any]


@lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def normalized(record: dict[str, Any]) -> Record:
    return dict(zip(map(field_name, record), record.values(), strict=True))


def section(record: Record, *names: str) -> Record:
    """Return the first of the fields `names` that holds an object, or else nothing."""
    return next((normalized(record[name]) for name in names if isinstance(record.get(name), dict)), {})


def items(record: Record, name: str) -> list[Record]:
    """Return the objects in the list that a field holds, or else nothing."""
    listed = record.get(name)
    return [normalized(item) for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


class Records:
    """Iterates over rows. `line` is that of the current row, for errors."""

    def __init__(self, path: Path, is_header: Callable[[Collection[str]], bool], remedy: str) -> None:
        """`remedy` is what to say of a file in which no line satisfies `is_header`."""
        self.path = path
        self.line = 0
        self.decimal_comma = False
        self._is_header, self._remedy = is_header, remedy
        self._spellings: Collection[str] = ()  # the header, or the latest object

    def spelled(self, name: str) -> str:
        """Return a field's name as the file writes it, in the current record or an object directly inside it."""
        inner = self._spellings.values() if isinstance(self._spellings, dict) else ()
        names = chain(self._spellings, *(value for value in inner if isinstance(value, dict)))
        return next((each.strip(' "\n') for each in names if field_name(each) == name), name)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def __iter__(self) -> Iterator[Record]:
        with open_text(self.path) as file:
            first, titles = "", 0
            while titles < MAX_TITLE_LINES and (text := file.readline(_CHUNK_CHARS)):
                self.line += 1
                text = text.lstrip("\ufeff")
                if re.match(r"\s*(\{|\[\s*(\{|$))", text):
                    yield from self._json(text, file)
                    return
                for delimiter in ",;\t|":
                    names = [field_name(name) for name in text.split(delimiter)]
                    if self._is_header(names):
                        self._spellings = text.split(delimiter)
                        yield from self._csv(names, delimiter, file)
                        return
                first = first or text.strip()
                titles += bool(text.strip())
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
                    raise self.error(f"{name}: {quoted(value)} is ambiguous; write it without separators")
                value = value.replace(".", "")
        return int(self._parsed(name, value, parse_count))

    def number(self, record: Record, name: str) -> float:
        """A number of zero or more."""
        value = record.get(field_name(name))
        if isinstance(value, str):
            value = re.sub(r"[\s'\u2019]", "", value)
            if self.decimal_comma and _DOT_GROUPED.fullmatch(value):
                raise self.error(f"{name}: {quoted(value)} is ambiguous beside semicolons; write no thousands point")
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

    def _lines(self, file: TextIO) -> Iterator[str]:
        while text := file.readline(MAX_RECORD_CHARS):
            self.line += 1
            if len(text) == MAX_RECORD_CHARS:
                raise self.error(f"longer than the limit of {MAX_RECORD_CHARS:,} characters for a record")
            yield text

    def _csv(self, names: list[str], delimiter: str, file: TextIO) -> Iterator[Record]:
        self.decimal_comma = delimiter == ";"
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise self.error(f"two columns are named {quoted(self.spelled(twice[0]))}; rename one")
        try:
            for raw in csv.reader(self._lines(file), delimiter=delimiter, skipinitialspace=True):
                cells = [cell.strip(" \t\u00a0\x1a\ufeff") for cell in raw]
                if not any(cells) or self._is_remark(cells, names):
                    continue
                if any(cells[len(names) :]):
                    raise self.error(
                        f"has {len(cells)} values for {len(names)} columns; quote those with a '{delimiter}'"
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
        return first.startswith(("# ", "```")) or first == "#" or [field_name(cell) for cell in cells] == names

    def _json(self, first: str, file: TextIO) -> Iterator[Record]:
        one_a_line = first.lstrip().startswith("{") and first.strip()[-1] not in "{[" and first.endswith("\n")
        try:
            for value in self._json_lines(first, file) if one_a_line else self._json_values(first, file):
                if not isinstance(value, dict):
                    raise self.error(f"expected a JSON object, found {quoted(value)}; correct or remove it")
                self._spellings = value
                yield normalized(value)
        except RecursionError:
            raise self.error("nested too deeply to be a record") from None
        except ValueError as error:
            problem = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
            raise self.error(f"not valid JSON ({problem}); correct or remove the record") from None

    def _json_lines(self, first: str, file: TextIO) -> Iterator[Any]:
        decode = json.JSONDecoder().raw_decode
        for line in chain([first], self._lines(file)):
            text = line.strip(" \t\n,\u00a0\x1a\ufeff")
            if text and not text.startswith(("#", "```")):
                value, end = decode(text)
                yield value if end == len(text) else json.loads(text)  # which then names what is left over

    def _json_values(self, buffer: str, file: TextIO) -> Iterator[Any]:
        """The items of an array, or values one after another, however they are laid out on lines."""
        decoder, position, ended = json.JSONDecoder(), 0, False
        while True:
            gap = _BETWEEN_VALUES.match(buffer, position)
            assert gap
            self.line += buffer.count("\n", position, gap.end())
            position = gap.end()
            try:
                value, end = decoder.raw_decode(buffer, position)
            except json.JSONDecodeError:
                if ended and position == len(buffer):
                    return
                if ended or len(buffer) - position > MAX_RECORD_CHARS:
                    raise
                more = file.read(_CHUNK_CHARS)
                buffer, position, ended = buffer[position:] + more, 0, not more
                continue
            yield value
            self.line += buffer.count("\n", position, end)
            position = end
