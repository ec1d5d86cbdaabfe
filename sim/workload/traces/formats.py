"""The trace formats by name, and reading a file in whichever it is."""

from collections.abc import Collection
from itertools import chain
from pathlib import Path

from sim.errors import InputError
from sim.files.records import Records
from sim.spec.fields import MAX_REQUESTS
from sim.spec.workload import Trace
from sim.workload.traces.chat_logs import OpenAi, ShareGpt
from sim.workload.traces.reader import Reader, Row
from sim.workload.traces.tables import Azure, Bailian, BurstGpt, Mooncake, Table

# In the order in which they are tried.
FORMATS: dict[str, type[Reader]] = {
    "columns": Table,
    "bailian": Bailian,
    "mooncake": Mooncake,
    "azure": Azure,
    "burstgpt": BurstGpt,
    "sharegpt": ShareGpt,
    "openai": OpenAi,
}


def read_rows(spec: Trace) -> tuple[Reader, list[Row]]:
    chosen = "columns" if spec.columns else spec.format
    candidates = {chosen: FORMATS[chosen]} if chosen else FORMATS

    def detect(names: Collection[str]) -> type[Reader] | None:
        if chosen == "bailian" and Mooncake.recognizes(names, spec):
            return Bailian
        return next((reader for reader in candidates.values() if reader.recognizes(names, spec)), None)

    known = "; ".join(f"{name}: {reader.fields}" for name, reader in candidates.items() if reader is not Table)
    wanted = ", ".join(spec.columns.to_dict().values()) if spec.columns else known
    remedy = f"expected the fields ({wanted}); name other ones with columns (--column prompt_tokens=NAME)"
    records = Records(Path(spec.path), lambda names: len(names) > 1 and detect(names) is not None, remedy)
    stream = iter(records)
    first = next(stream, None)
    if first is None:
        raise InputError(f"{spec.path}: holds no requests")
    kind = detect(first)
    if kind is None:
        raise records.error(f"its fields ({', '.join(list(first)[:8])}) match no format; {remedy}")
    reader = kind(spec, records, first)
    rows: list[Row] = []
    for record in chain([first], stream):
        rows += reader.rows(record)
        if rows and (rows[-1].time is None) != (rows[0].time is None):
            raise records.error("some records have a time and some do not; give all of them one, or none")
        if len(rows) > MAX_REQUESTS:
            raise records.error(f"past the limit of {MAX_REQUESTS:,} requests; split the file")
    if not rows:
        raise InputError(f"{spec.path}: holds no requests that were answered")
    return reader, rows
