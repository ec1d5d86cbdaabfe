"""Read traces with one request per row: Mooncake, Bailian, Azure, BurstGPT or custom columns."""

import math
import re
from array import array
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any, ClassVar

import msgspec

from sim.errors import InputError
from sim.inputs.files.records import Record, Records, field_name
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.workload import Columns, Trace
from sim.inputs.workload.traces.block_ids import read_block_ids
from sim.inputs.workload.traces.chains import PrefixTreeBuilder
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.times import Time, read_time

# A time column may name its unit, as in "arrival_ms" or "time (s)".
_UNIT_SUFFIX = re.compile(r"[\W_](?P<unit>s|ms|us|ns)\)?$")

_BlockId = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_TokenCount = Annotated[int, msgspec.Meta(gt=0, le=MAX_TOKENS)]
# A JSONL line whose columns have exactly these types is decoded by `Reader.fast_decoder`. Any other
# line goes through the slower `_parse_record`.
_FAST_PATH_TYPES: dict[str, Any] = {
    "time": Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | Annotated[float, msgspec.Meta(ge=0)],
    "prompt_tokens": _TokenCount,
    "output_tokens": _TokenCount,
    "session": str | int | None,
    "hash_ids": list[_BlockId],
}


class TableReader(Reader):
    """Reads any CSV or JSONL file, using the scenario's `columns` to find the fields.

    Each published format is a subclass that sets `fixed_columns` instead. `hash_ids` are the ids of
    a prompt's blocks. The optional `answer_ids`, which kvworth's own exports have, continue them
    through the answer.
    """

    expected_fields = "any, with a column mapping"
    fixed_columns: ClassVar[Columns | None] = None

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        columns = self.fixed_columns or spec.columns
        assert columns
        self._columns = columns

        unit_suffix = _UNIT_SUFFIX.search((columns.time or "").lower())
        if unit_suffix:
            self.time_unit = unit_suffix["unit"]

        self._chains = None
        if columns.hash_ids:
            self.block_tokens = self._find_block_tokens(first)
            self._chains = PrefixTreeBuilder(self.block_tokens)
        self.fast_decoder = _make_fast_decoder(columns, records)

    def _find_block_tokens(self, first: Record) -> int:
        """Take the block size from the scenario, or else the file, or else the format's default."""
        stated_in_file = None
        if "blocktokens" in first:
            stated_in_file = self.records.count(first, "block_tokens")
        block_tokens = self.spec.block_tokens or stated_in_file or self.block_tokens
        if not block_tokens:
            raise self.records.error(
                "the block size of the hash ids is not known; set block_tokens (--block-tokens)"
            )
        return block_tokens

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        columns = cls.fixed_columns or spec.columns
        if columns is None:
            return False
        required = [columns.time, columns.prompt_tokens, columns.output_tokens]
        if cls.fixed_columns is None:  # every column that the user names must be there
            required += [columns.session, columns.hash_ids]
        return all(field_name(column) in names for column in required if column)

    def rows(self, record: Any) -> Iterable[Row]:
        """Read either a generic `Record`, or a struct that `fast_decoder` has already validated."""
        if isinstance(record, dict):
            return self._parse_record(record)
        ids = array("q")
        ids.fromlist(record.hash_ids or [])  # this is faster than passing the list to `array`
        row = self._make_row(
            record.time,
            record.prompt_tokens,
            record.output_tokens,
            record.session,
            ids,
            record.answer_ids,
        )
        return (row,)

    def _parse_record(self, record: Record) -> Iterable[Row]:
        """Read a CSV row or an irregular JSON record, converting and checking each field."""
        columns = self._columns
        records = self.records
        prompt_tokens = records.count(record, columns.prompt_tokens)
        output_tokens = records.count(record, columns.output_tokens)
        if not 0 < prompt_tokens <= MAX_TOKENS or output_tokens > MAX_TOKENS:
            raise records.error(
                f"a prompt has 1 to {MAX_TOKENS:,} tokens, and an answer no more; correct the row"
            )
        if not output_tokens:
            self.notes["with no output tokens, given one"] += 1
            output_tokens = 1

        time = None
        if columns.time:
            time = read_time(records, record, columns.time)
        session = None
        if columns.session:
            session = record.get(field_name(columns.session))
        ids = array("q")
        answer_ids: Sequence[int] = ()
        if columns.hash_ids:
            raw_ids = record.get(field_name(columns.hash_ids))
            ids = read_block_ids(records, raw_ids, columns.hash_ids)
            answer_ids = read_block_ids(records, record.get("answerids", []), "answer_ids")
        return (self._make_row(time, prompt_tokens, output_tokens, session, ids, answer_ids),)

    def _make_row(
        self,
        time: Time | None,
        prompt_tokens: int,
        output_tokens: int,
        session: Any,
        ids: "array[int]",
        answer_ids: Sequence[int],
    ) -> Row:
        content = None
        if self._chains:
            # A partial last block may have an id, but only full blocks can be cached.
            full_blocks, leftover_tokens = divmod(prompt_tokens, self._chains.block_tokens)
            max_ids = full_blocks + 1 if leftover_tokens else full_blocks
            if not full_blocks <= len(ids) <= max_ids:
                raise self._block_size_error(len(ids), prompt_tokens)
            cacheable_ids = ids[:full_blocks]
            if answer_ids:
                cacheable_ids.extend(answer_ids)
            content = self._chains.add(cacheable_ids)

        session_name = None
        if session not in (None, ""):
            session_name = str(session)
        # Published traces number blocks in order of first appearance. The last id therefore
        # recovers the order of rows that have the same time.
        tie_breaker = ids[-1] if ids else 0
        return Row(time, prompt_tokens, output_tokens, content, session_name, tie_breaker)

    def finish(self, rows: list[Row]) -> list[Row]:
        self._chains = None  # free the block ids, which take more memory than the requests
        return rows

    def _block_size_error(self, id_count: int, prompt_tokens: int) -> InputError:
        hint = ""
        if id_count:
            tokens_per_id = max(1, prompt_tokens / id_count)
            next_power_of_two = 2 ** math.ceil(math.log2(tokens_per_id))
            hint = f"; these suggest {next_power_of_two}"
        return self.records.error(
            f"{id_count} hash_ids for {prompt_tokens} tokens do not fit a block size of "
            f"{self.block_tokens}{hint}; set block_tokens (--block-tokens), or correct the row"
        )


def _make_fast_decoder(columns: Columns, records: Records) -> msgspec.json.Decoder[Any] | None:
    """Return a decoder for JSONL lines that spell their fields as the current record does.

    The decoder makes a struct with an attribute for each column. For Mooncake's columns, the field
    `input_length` is read as `line.prompt_tokens`, and `line.session` is always None. The result is
    None if no such struct can be defined.
    """
    struct_fields: list[Any] = []
    spellings = {}
    absent_columns: dict[str, None] = {}  # these become class attributes, so they read as None
    for column, column_type in _FAST_PATH_TYPES.items():
        name = getattr(columns, column)
        if name:
            struct_fields.append((column, column_type))
            spellings[column] = records.spelled(field_name(name))
        else:
            absent_columns[column] = None
    struct_fields.append(("answer_ids", tuple[_BlockId, ...], ()))  # optional, and empty by default
    spellings["answer_ids"] = records.spelled("answerids", "answer_ids")

    try:
        line_type = msgspec.defstruct(
            "Line", struct_fields, rename=spellings, namespace=absent_columns, gc=False
        )
    except ValueError:  # two columns name the same field, or a name contains a quote
        return None
    return msgspec.json.Decoder(line_type)


class MooncakeReader(TableReader):
    expected_fields = "timestamp, input_length, output_length, hash_ids"
    fixed_columns = Columns.model_validate(
        {
            "time": "timestamp",
            "prompt_tokens": "input_length",
            "output_tokens": "output_length",
            "hash_ids": "hash_ids",
        }
    )
    time_unit = "ms"
    block_tokens = 512

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "hashids" in names and ("inputlength" in names or "outputlength" in names)


class BailianReader(MooncakeReader):
    """Bailian's traces have Mooncake's fields, with another time unit and block size."""

    expected_fields = "mooncake's fields and chat_id"
    time_unit = "s"
    block_tokens = 16

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "chatid" in names and super().recognizes(names, spec)


class AzureReader(TableReader):
    expected_fields = "TIMESTAMP, ContextTokens, GeneratedTokens"
    fixed_columns = Columns.model_validate(
        {"time": "TIMESTAMP", "prompt_tokens": "ContextTokens", "output_tokens": "GeneratedTokens"}
    )


class BurstGptReader(TableReader):
    expected_fields = "Timestamp, Request tokens, Response tokens"
    fixed_columns = Columns.model_validate(
        {
            "time": "Timestamp",
            "prompt_tokens": "Request tokens",
            "output_tokens": "Response tokens",
            "session": "Session ID",
        }
    )
    time_unit = "s"

    def _parse_record(self, record: Record) -> Iterable[Row]:
        if self.records.count(record, "Response tokens") == 0:
            self.notes["with no response tokens, left out as failed requests"] += 1
            return ()
        return super()._parse_record(record)
