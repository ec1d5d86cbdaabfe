"""Read files of step-time runs, by detecting each file's format and calling its reader."""

from collections.abc import Collection, Sequence
from enum import Enum
from pathlib import Path

from sim.decision.calibration.benchmark_reports import (
    Report,
    guidellm_reports,
    inference_perf_report,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.request_table import read_request_table
from sim.decision.calibration.run_builder import NumberedRow, Setup, build_run, build_scenario
from sim.decision.calibration.run_table import read_run_table
from sim.decision.calibration.vllm_bench import read_vllm_result
from sim.errors import InputError
from sim.inputs.files.records import Record, Records

_MAX_RUNS = 5000
_MAX_REQUESTS = 1_000_000
_EXPECTED_FORMATS = (
    "expected a CSV of runs (model, hardware, tensor_parallel, input_tokens, output_tokens, "
    "concurrency, ttft_ms, tpot_ms), a CSV of requests (arrival_s, input_tokens, output_tokens, "
    "ttft_s, e2e_s), the JSON of `vllm bench serve`, GuideLLM or a stage of inference-perf, or a "
    "YAML file of caching studies"
)


class _Format(Enum):
    """The value of each format is the normalized name of the field that identifies it."""

    GUIDELLM = "benchmarks"
    INFERENCE_PERF = "successes"
    VLLM_BENCH = "meantpotms"  # mean_tpot_ms
    RUN_TABLE = "tpotms"  # tpot_ms
    REQUEST_TABLE = "arrivals"  # arrival_s


def read_measurements(paths: Sequence[str | Path], setup: Setup) -> list[MeasuredRun]:
    runs = []
    for path in paths:
        runs += _read_file(Path(path), setup)
    if not runs:
        subject = paths[0] if paths else "measurements"
        raise InputError(f"{subject}: no run is on this hardware; check --hardware")
    return runs


def _detect_format(field_names: Collection[str]) -> _Format | None:
    for file_format in _Format:
        if file_format.value in field_names:
            return file_format
    return None


def _is_header(field_names: Collection[str]) -> bool:
    return len(field_names) > 1 and _detect_format(field_names) is not None


def _read_file(path: Path, setup: Setup) -> list[MeasuredRun]:
    records = Records(path, _is_header, _EXPECTED_FORMATS)
    file_format, rows = _read_rows(records)
    if file_format is _Format.REQUEST_TABLE:
        return read_request_table(records, rows, setup)
    if file_format is _Format.RUN_TABLE:
        return read_run_table(records, rows, setup)
    runs = []
    for line, row in rows:
        records.line = line  # so that an error names this row
        runs += _read_benchmark_result(records, row, file_format, setup)
    return runs


def _read_rows(records: Records) -> tuple[_Format, list[NumberedRow]]:
    """Return the format, which the first row decides, and all the rows."""
    file_format = None
    rows: list[NumberedRow] = []
    for row in records:
        if not rows:
            file_format = _detect_format(row)
        if file_format is None:
            raise records.error(_EXPECTED_FORMATS)
        max_rows = _MAX_REQUESTS if file_format is _Format.REQUEST_TABLE else _MAX_RUNS
        if len(rows) == max_rows:
            raise records.error(f"past the limit of {max_rows:,} rows; split the file")
        rows.append((records.line, row))
    if file_format is None:
        raise InputError(f"{records.path}: holds no rows")
    return file_format, rows


def _read_benchmark_result(
    records: Records, result: Record, file_format: _Format, setup: Setup
) -> list[MeasuredRun]:
    if file_format is _Format.VLLM_BENCH:
        return [read_vllm_result(records, result, setup)]
    if file_format is _Format.GUIDELLM:
        reports = guidellm_reports(records, result)
        return [_run_from_report(records, report, setup) for report in reports]
    return [_run_from_report(records, inference_perf_report(records, result), setup)]


def _run_from_report(records: Records, report: Report, setup: Setup) -> MeasuredRun:
    """Return a report as a run, with its cached tokens as one prefix that all prompts share."""
    prompt_tokens = max(1, round(report.prompt_tokens))
    cached_tokens = min(round(report.cached_tokens), prompt_tokens - 1)
    workload = {
        "prefix_tokens": cached_tokens,
        "suffix_tokens": prompt_tokens - cached_tokens,
        "output_tokens": max(1, round(report.output_tokens)),
        "requests": report.requests,
        **report.arrivals,
    }
    row = {"modelid": report.model, "ttftms": report.ttft_ms, "tpotms": report.tpot_ms}
    scenario = build_scenario(records, row, setup, {}, workload)
    tpot_column = "tpot_ms" if report.tpot_ms else None
    return build_run(records, scenario, row, "ttft_ms", tpot_column)
