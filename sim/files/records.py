"""Rows of a CSV, JSONL or JSON file, with field names that ignore case and punctuation."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sim.errors import InputError, quoted
from sim.files.text import read_text
from sim.units import parse_count, parse_number

MAX_FILE_BYTES = 2 * 10**9
MAX_RECORD_CHARS = 16_000_000
MAX_TITLE_LINES = 30
_FILLED = re.compile(r"\S")
_JSON_START = re.compile(r"\s*(\{|\[\s*(\{|$))")
_JSON_LINE = re.compile(r"\s*\{.*[^\s{\[][ \t]*\n")  # an object that is not laid out over several lines
_VALUE_START = re.compile(r"[^\s,\[\]\x1a]")
_DOT_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")

Record = dict[str, Any]
Span = tuple[int, int]  # where a line starts and ends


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
        text = read_text(self.path, MAX_FILE_BYTES)
        lines = self._lines(text)
        first = ""
        for start, end in islice(lines, MAX_TITLE_LINES):
            if _JSON_START.match(text, start, end):
                yield from self._json(text, start, end, lines)
                return
            line = self._record_text(text, start, end).lstrip("\ufeff")
            for delimiter in ",;\t|":
                names = [field_name(name) for name in line.split(delimiter)]
                if self._is_header(names):
                    self._spellings = line.split(delimiter)
                    yield from self._csv(names, delimiter, (self._record_text(text, *span) for span in lines))
                    return
            first = first or line.strip()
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

    def _lines(self, text: str) -> Iterator[Span]:
        """Yield where each line that is not blank starts and ends."""
        self.line = 1
        counted = end = 0
        while filled := _FILLED.search(text, end):
            start = text.rfind("\n", 0, filled.start()) + 1
            end = text.find("\n", filled.start()) + 1 or len(text)
            self.line += text.count("\n", counted, start)
            counted = start
            yield start, end

    def _check_length(self, characters: int) -> None:
        if characters > MAX_RECORD_CHARS:
            raise self.error(f"longer than the limit of {MAX_RECORD_CHARS:,} characters for a record")

    def _record_text(self, text: str, start: int, end: int) -> str:
        self._check_length(end - start)
        return text[start:end]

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

    def _json(self, text: str, start: int, end: int, later_lines: Iterator[Span]) -> Iterator[Record]:
        if _JSON_LINE.fullmatch(text, start, end):
            values = self._json_lines(text, chain([(start, end)], later_lines))
        else:
            values = self._json_values(text, start)
        try:
            for value in values:
                if not isinstance(value, dict):
                    raise self.error(f"expected a JSON object, found {quoted(value)}; correct or remove it")
                self._spellings = value
                yield normalized(value)
        except RecursionError:
            raise self.error("nested too deeply to be a record") from None
        except ValueError as error:
            problem = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
            raise self.error(f"not valid JSON ({problem}); correct or remove the record") from None

    def _json_lines(self, text: str, lines: Iterator[Span]) -> Iterator[Any]:
        decode = json.JSONDecoder().raw_decode
        for start, end in lines:
            line = self._record_text(text, start, end).strip(" \t\n,\u00a0\x1a\ufeff")
            if line and not line.startswith(("#", "```")):
                value, length = decode(line)
                yield value if length == len(line) else json.loads(line)  # which then names what is left over

    def _json_values(self, text: str, start: int) -> Iterator[Any]:
        """Yield the items of an array, or values one after another, however they are laid out on lines."""
        decode = json.JSONDecoder().raw_decode
        end = start
        while found := _VALUE_START.search(text, end):
            self.line += text.count("\n", start, found.start())
            start = found.start()
            value, end = decode(text, start)
            self._check_length(end - start)
            yield value
