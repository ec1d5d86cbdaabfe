"""The trace formats by name, and reading a file or a folder in whichever it is."""

from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path

from sim.errors import InputError
from sim.inputs.files.records import Record, Records
from sim.inputs.spec.fields import MAX_REQUESTS
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.traces.agents import ClaudeCode, Weka
from sim.inputs.workload.traces.chat_logs import ApiLog, ShareGpt
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.tables import Azure, Bailian, BurstGpt, Mooncake, TableReader
from sim.inputs.workload.traces.telemetry import GuideLlm, Spans

MAX_FILES = 20_000
# In the order in which they are tried.
FORMATS: dict[str, type[Reader]] = {
    "columns": TableReader,
    "bailian": Bailian,
    "mooncake": Mooncake,
    "azure": Azure,
    "burstgpt": BurstGpt,
    "weka": Weka,
    "claude_code": ClaudeCode,
    "otel": Spans,
    "guidellm": GuideLlm,
    "sharegpt": ShareGpt,
    "openai": ApiLog,
    "anthropic": ApiLog,
    "responses": ApiLog,
}


def trace_files(path: Path) -> list[Path]:
    """A folder stands for its JSONL files at any depth, or if it has none for its JSON files, or
    else its CSV files.
    """
    if not path.is_dir():
        return [path]
    for suffix in (".jsonl", ".json", ".csv"):
        files: list[Path] = []
        for file in path.rglob("*"):
            if (
                file.name.lower().removesuffix(".gz").endswith(suffix)
                and file.name[0] != "."
                and file.is_file()
                and file.stat().st_size
            ):
                files.append(file)
            if len(files) > MAX_FILES:
                raise InputError(
                    f"{path}: holds more than the limit of {MAX_FILES:,} files; name a smaller "
                    "folder"
                )
        if files:
            return sorted(files)
    raise InputError(f"{path}: this folder holds no .jsonl, .json or .csv file; name a trace")


def read_rows(spec: Trace) -> tuple[Reader, list[Row]]:
    chosen = "columns" if spec.columns else spec.format
    candidates = {chosen: FORMATS[chosen]} if chosen else FORMATS

    def detect(names: Collection[str]) -> type[Reader] | None:
        if chosen == "bailian" and Mooncake.recognizes(names, spec):
            return Bailian
        return next(
            (reader for reader in candidates.values() if reader.recognizes(names, spec)), None
        )

    known = {
        reader.fields: name
        for name, reader in reversed(candidates.items())
        if reader is not TableReader
    }
    listed = "; ".join(f"{name}: {fields}" for fields, name in reversed(known.items()))
    wanted = ", ".join(spec.columns.to_dict().values()) if spec.columns else listed
    remedy = (
        f"expected the fields ({wanted}); name other ones with columns (--column "
        "prompt_tokens=NAME)"
    )
    reader, rows = None, list[Row]()
    for path in trace_files(Path(spec.path)):
        records = Records(path, lambda names: len(names) > 1 and detect(names) is not None, remedy)
        stream = iter(records)
        if (first := next(stream, None)) is None:
            continue
        if reader is None:
            if (kind := detect(first)) is None:
                found = ", ".join(map(records.spelled, list(first)[:8]))
                raise records.error(f"its fields ({found}) match no format; {remedy}")
            reader = kind(spec, records, first)
        reader.records, records.typed = records, reader.typed
        _take(reader, chain([first], stream), rows)
    if reader is None:
        raise InputError(f"{spec.path}: holds no requests")
    if not (rows := reader.finish(rows)):
        raise InputError(f"{spec.path}: holds no requests that were answered")
    _check(reader, rows)
    return reader, rows


def _take(reader: Reader, stream: Iterable[Record], rows: list[Row]) -> None:
    try:
        for record in stream:
            rows += reader.rows(record)
            if rows:
                _check(reader, rows)
    except RecursionError:
        raise reader.records.error("nested too deeply to be a record") from None


def _check(reader: Reader, rows: list[Row]) -> None:
    if (rows[-1].time is None) != (rows[0].time is None):
        raise reader.records.error(
            "some records have a time and some do not; give all of them one, or none"
        )
    if len(rows) > MAX_REQUESTS:
        raise reader.records.error(f"past the limit of {MAX_REQUESTS:,} requests; split the file")
