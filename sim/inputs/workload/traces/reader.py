"""What a trace format provides."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, ClassVar

import msgspec

from sim.inputs.files.records import Record, Records
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.request import Billed, Segment
from sim.inputs.workload.traces.times import Time


class Row(msgspec.Struct, gc=False):
    time: Time | None
    prompt_tokens: int
    output_tokens: int
    content: Segment | None = None
    session: str | None = None  # rows of one conversation
    tie: int = 0  # orders rows with one time, in a file that is out of order
    think_s: float | None = None  # since its session's last answer, where the log says
    duration_s: float | None = None  # until its own answer had ended
    billed: Billed | None = None


class Reader(ABC):
    time_unit: str | None = None  # of times that are plain numbers
    block_tokens: int | None = None  # None: the format has no prefix information
    # Whether a request waits for its session's last answer, even at the log's own times.
    keeps_sessions = False
    # False where the file says that the ids of each session are its own.
    shares_across_sessions = True
    typed: msgspec.json.Decoder[Any] | None = None  # for the lines of JSONL that need no mending
    fields: ClassVar[str]  # for the message that lists the formats

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        self.spec, self.records = spec, records  # in a folder, `records` moves on from file to file
        self.notes: Counter[str] = Counter()  # what was assumed or left out, and for how many rows

    @classmethod
    @abstractmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        """Whether a record with these field names, as `field_name` gives them, is of this
        format.
        """

    @abstractmethod
    def rows(self, record: Record) -> Iterable[Row]: ...

    def finish(self, rows: list[Row]) -> list[Row]:
        """Return the rows as they stand once every record has been read."""
        return rows
