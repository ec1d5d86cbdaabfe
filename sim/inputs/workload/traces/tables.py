"""Formats that give lengths, and perhaps block ids or sessions, in named fields."""

import math
import re
from array import array
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any, ClassVar

import msgspec

from sim.errors import InputError, quoted
from sim.inputs.files.records import Record, Records, field_name
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.workload import Columns, Trace
from sim.inputs.workload.traces.chains import Chains, text_id
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.times import Time, read_time

_Id = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
# What each column holds in a line of JSONL that needs no mending.
_COLUMN_TYPES: dict[str, Any] = {
    "time": Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | Annotated[float, msgspec.Meta(ge=0)],
    "prompt_tokens": Annotated[int, msgspec.Meta(gt=0, le=MAX_TOKENS)],
    "output_tokens": Annotated[int, msgspec.Meta(gt=0, le=MAX_TOKENS)],
    "session": str | int | None,
    "hash_ids": list[_Id],
}


class TableReader(Reader):
    """Any CSV or JSONL, by the user's `columns`. The published formats are fixed columns."""

    fields = "any, with a column mapping"
    names: ClassVar[dict[str, str]] = {}

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        columns = self._columns_of(spec)
        assert columns
        self._columns = columns
        suffix = re.search(r"[\W_](s|ms|us|ns)\)?$", (columns.time or "").lower())
        self.time_unit = suffix[1] if suffix else self.time_unit
        self._chains = None
        if columns.hash_ids:
            stated = records.count(first, "block_tokens") if "blocktokens" in first else None
            self.block_tokens = spec.block_tokens or stated or self.block_tokens
            if not self.block_tokens:
                raise records.error(
                    "the block size of the hash ids is not known; set block_tokens (--block-tokens)"
                )
            self._chains = Chains(self.block_tokens)
        self.typed = _decoder(columns, records)

    @classmethod
    def _columns_of(cls, spec: Trace) -> Columns | None:
        return Columns.model_validate(cls.names) if cls.names else spec.columns

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        columns = cls._columns_of(spec)
        if columns is None:
            return False
        needed = (
            cls.names.keys() - {"session", "hash_ids"} if cls.names else columns.model_fields_set
        )
        return all(
            field_name(getattr(columns, key) or "") in names
            for key in needed
            if getattr(columns, key)
        )

    def rows(self, record: Any) -> Iterable[Row]:
        if isinstance(record, dict):
            return self._mended_rows(record)
        ids = array("q")
        ids.fromlist(record.hash_ids or [])  # quicker than giving the list to `array`
        time, prompt, output = record.time, record.prompt_tokens, record.output_tokens
        return (self._row(time, prompt, output, record.session, ids, record.answer_ids),)

    def _mended_rows(self, record: Record) -> Iterable[Row]:
        columns, records = self._columns, self.records
        prompt = records.count(record, columns.prompt_tokens)
        output = records.count(record, columns.output_tokens)
        if not 0 < prompt <= MAX_TOKENS or output > MAX_TOKENS:
            raise records.error(
                f"a prompt has 1 to {MAX_TOKENS:,} tokens, and an answer no more; correct the row"
            )
        if not output:
            self.notes["with no output tokens, given one"] += 1
        time = read_time(records, record, columns.time) if columns.time else None
        session = record.get(field_name(columns.session)) if columns.session else None
        ids = answer_ids = array("q")
        if columns.hash_ids:
            ids = block_ids(records, record.get(field_name(columns.hash_ids)), columns.hash_ids)
            answer_ids = block_ids(records, record.get("answerids", []), "answer_ids")
        return (self._row(time, prompt, output or 1, session, ids, answer_ids),)

    def _row(
        self,
        time: Time | None,
        prompt: int,
        output: int,
        session: Any,
        ids: "array[int]",
        answer_ids: Sequence[int],
    ) -> Row:
        content = None
        if self._chains:
            blocks, rest = divmod(prompt, self._chains.block_tokens)
            if not blocks <= len(ids) <= blocks + (rest > 0):
                raise self._misfit(len(ids), prompt)
            whole = ids[:blocks]
            if answer_ids:
                whole.extend(answer_ids)
            content = self._chains.add(whole)
        name = None if session is None or session == "" else str(session)
        return Row(time, prompt, output, content, name, ids[-1] if ids else 0)

    def finish(self, rows: list[Row]) -> list[Row]:
        self._chains = None  # its ids take more memory than the requests
        return rows

    def _misfit(self, ids: int, prompt: int) -> InputError:
        guess = f"; these suggest {2 ** math.ceil(math.log2(max(1, prompt / ids)))}" if ids else ""
        return self.records.error(
            f"{ids} hash_ids for {prompt} tokens do not fit a block size of "
            f"{self.block_tokens}{guess}; set block_tokens (--block-tokens), or correct the row"
        )


def _decoder(columns: Columns, records: Records) -> msgspec.json.Decoder[Any] | None:
    """Return a decoder of lines that spell the columns as the current one does."""
    named = [column for column in _COLUMN_TYPES if getattr(columns, column)]
    spellings = {column: records.spelled(field_name(getattr(columns, column))) for column in named}
    spellings["answer_ids"] = records.spelled("answerids", "answer_ids")
    fields: list[Any] = [
        *((column, _COLUMN_TYPES[column]) for column in named),
        ("answer_ids", tuple[_Id, ...], ()),
    ]
    unnamed = {column: None for column in _COLUMN_TYPES if column not in named}
    try:
        line = msgspec.defstruct("Line", fields, rename=spellings, namespace=unnamed, gc=False)
    except ValueError:  # two columns are one field, or a name has a quote in it
        return None
    return msgspec.json.Decoder(line)


def block_ids(records: Records, value: Any, name: str) -> "array[int]":
    if isinstance(value, str):
        value = re.findall(r"[^\s,;|\[\]'\"]+", value)
    if not isinstance(value, list):
        raise records.error(f"{name}: expected a list of block ids, found {quoted(value)}")
    try:
        return array("q", value)
    except (TypeError, OverflowError):
        if not all(isinstance(item, str | int | float) for item in value):
            raise records.error(f"{name}: an id is a number or text, not {quoted(value)}") from None
        return array("q", [_as_id(item) for item in value])


def _as_id(item: str | float) -> int:
    text = str(item).removesuffix(".0")
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text_id(text)


class Mooncake(TableReader):
    fields = "timestamp, input_length, output_length, hash_ids"
    names: ClassVar = {
        "time": "timestamp",
        "prompt_tokens": "input_length",
        "output_tokens": "output_length",
        "hash_ids": "hash_ids",
    }
    time_unit = "ms"
    block_tokens = 512

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "hashids" in names and ("inputlength" in names or "outputlength" in names)


class Bailian(Mooncake):
    fields = "those and chat_id"
    time_unit = "s"
    block_tokens = 16

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "chatid" in names and super().recognizes(names, spec)


class Azure(TableReader):
    fields = "TIMESTAMP, ContextTokens, GeneratedTokens"
    names: ClassVar = {
        "time": "TIMESTAMP",
        "prompt_tokens": "ContextTokens",
        "output_tokens": "GeneratedTokens",
    }


class BurstGpt(TableReader):
    fields = "Timestamp, Request tokens, Response tokens"
    names: ClassVar = {
        "time": "Timestamp",
        "prompt_tokens": "Request tokens",
        "output_tokens": "Response tokens",
        "session": "Session ID",
    }
    time_unit = "s"

    def _mended_rows(self, record: Record) -> Iterable[Row]:
        if self.records.count(record, "Response tokens") == 0:
            self.notes["with no response tokens, left out as failed requests"] += 1
            return ()
        return super()._mended_rows(record)
