"""Read a CSV table in which each row is one benchmark run. docs/calibration.md lists the columns.

A row is either a closed loop, where each of a fixed number of clients sends its next request when
the last is answered, or a prefill benchmark, which sends prompts one at a time or all at once.

`field_name` strips case and punctuation from the keys of a row, so the column `compare_ttft` is
`row["comparettft"]`. The methods of `Records`, and `is_stated`, take a column's name as written.
"""

from typing import Any

from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.run_builder import (
    NumberedRow,
    Setup,
    apply_noise_column,
    build_run,
    build_scenario,
)
from sim.decision.calibration.serving_columns import closed_loop_serving, prefill_benchmark_serving
from sim.decision.calibration.table_rules import AnnotatedRow, apply_rules, is_stated
from sim.errors import quoted
from sim.inputs.files.records import Record, Records, field_name
from sim.inputs.spec import catalog

# These set the length of a closed loop whose row does not give its number of requests.
_REQUESTS_PER_CLIENT = 10
_MAX_DISAGGREGATED_REQUESTS = 3000
_MIN_REQUESTS_PER_CLIENT = 3  # takes precedence over the limit above


def read_run_table(records: Records, rows: list[NumberedRow], setup: Setup) -> list[MeasuredRun]:
    rows_by_line = []
    for line, row in rows:
        annotated = apply_rules(row, records.path)
        if annotated:
            rows_by_line.append((line, annotated))

    runs = []
    for line, annotated in _on_hardware(rows_by_line, setup.hardware):
        records.line = line  # so that an error names this row
        runs.append(_read_row(records, annotated.row, setup.with_defaults(annotated.overrides)))
    return runs


def _on_hardware(
    rows: list[tuple[int, AnnotatedRow]], hardware: str | None
) -> list[tuple[int, AnnotatedRow]]:
    """If the table has several accelerators, keep the rows of the one that the user named."""

    def hardware_of(annotated: AnnotatedRow) -> str:
        return str(annotated.row.get("hardware")).lower()

    names_in_table = {hardware_of(annotated) for _, annotated in rows}
    if not hardware or len(names_in_table) <= 1:
        return rows
    name = catalog.load_hardware(hardware).name
    return [(line, annotated) for line, annotated in rows if hardware_of(annotated) == name]


def _read_row(records: Records, row: Record, setup: Setup) -> MeasuredRun:
    arrival = field_name(str(row.get("arrival", "closed_loop")))
    if arrival == "closedloop":
        run = _read_closed_loop(records, row, setup)
    elif arrival in ("oneatatime", "allatonce"):
        run = _read_prefill_benchmark(records, row, setup, one_at_a_time=arrival == "oneatatime")
    else:
        raise records.error(
            f"arrival is one_at_a_time, all_at_once or closed_loop, found {quoted(row['arrival'])}"
        )
    run.columns = row
    if is_stated(row, "flag"):
        run.doubt = str(row["flag"])  # a flagged run is shown, but not fitted or counted
    apply_noise_column(records, row, run)
    if is_stated(row, "compare_ttft"):
        _apply_compare_ttft_column(records, row, run)
    return run


def _apply_compare_ttft_column(records: Records, row: Record, run: MeasuredRun) -> None:
    statistic = str(row["comparettft"]).lower()
    if statistic not in ("mean", "median", "never"):
        raise records.error(
            f"compare_ttft is mean, median or never, found {quoted(row['comparettft'])}"
        )
    run.ttft_comparable = statistic != "never"
    run.ttft_is_median = statistic == "median"
    if run.ttft_is_median:
        run.ttft_s = records.number(row, "ttft_median_ms") / 1e3


def _read_closed_loop(records: Records, row: Record, setup: Setup) -> MeasuredRun:
    clients = records.count(row, "concurrency")
    min_length_share = 1.0
    if is_stated(row, "min_length_share"):
        min_length_share = records.number(row, "min_length_share")
    serving = closed_loop_serving(records, row, clients)
    is_disaggregated = "prefill" in serving
    workload = {
        "suffix_tokens": _length_spec(records.count(row, "input_tokens"), min_length_share),
        "output_tokens": _length_spec(records.count(row, "output_tokens"), min_length_share),
        "concurrency": clients,
        "requests": _request_count(records, row, clients, is_disaggregated),
    }
    scenario = build_scenario(records, row, setup, serving, workload)

    ttft_column = _latency_column(row, "ttft_ms")
    tpot_column = _latency_column(row, "tpot_ms")
    run = build_run(records, scenario, row, ttft_column, tpot_column)
    if is_stated(row, "output_tokens_per_s"):
        run.output_tokens_per_s = records.number(row, "output_tokens_per_s")
    if not (run.ttft_s or run.tpot_s or run.output_tokens_per_s):
        raise records.error(
            "gives no ttft_ms, tpot_ms or output_tokens_per_s above zero; remove a run that failed"
        )
    # TTFT depends on the scheduler, so it is compared only for vLLM without a prefill pool.
    run.ttft_comparable = "vllm" in _engine(row) and not is_disaggregated
    return run


def _length_spec(tokens: int, min_length_share: float) -> int | dict[str, Any]:
    """Return a fixed length, or a uniform distribution from a share of that length up to it."""
    if min_length_share < 1:
        return {"dist": "uniform", "min": max(1, round(min_length_share * tokens)), "max": tokens}
    return tokens


def _request_count(records: Records, row: Record, clients: int, is_disaggregated: bool) -> int:
    if row.get("requests"):
        return records.count(row, "requests")
    requests = _REQUESTS_PER_CLIENT * max(clients, 1)
    if is_disaggregated:
        max_requests = max(_MAX_DISAGGREGATED_REQUESTS, _MIN_REQUESTS_PER_CLIENT * clients)
        return min(requests, max_requests)
    return requests


def _latency_column(row: Record, column: str) -> str | None:
    """Return None if the row leaves this latency out, which a table with throughputs allows."""
    if "outputtokenspers" in row and not is_stated(row, column):
        return None
    return column


def _engine(row: Record) -> str:
    return str(row.get("engine") or "vllm").lower()


def _read_prefill_benchmark(
    records: Records, row: Record, setup: Setup, *, one_at_a_time: bool
) -> MeasuredRun:
    request_count = 1 if one_at_a_time else records.count(row, "requests")
    prompt_tokens = records.count(row, "input_tokens")
    output_tokens = 1 if one_at_a_time else records.count(row, "output_tokens")
    workload = {
        "suffix_tokens": prompt_tokens,
        "output_tokens": output_tokens,
        "requests": request_count,
        "concurrency": request_count,
    }
    engine = _engine(row)
    serving = prefill_benchmark_serving(row, engine, request_count)
    scenario = build_scenario(records, row, setup, serving, workload)

    if is_stated(row, "duration_s") and not is_stated(row, "ttft_ms"):
        run = build_run(records, scenario, row, ttft_column=None, tpot_column=None)
        duration_s = records.number(row, "duration_s")
        if not duration_s:
            raise records.error("duration_s must be above zero; remove a run that failed")
        run.output_tokens_per_s = request_count * output_tokens / duration_s
        return run

    # Only the batching of vLLM and SGLang is simulated, so other engines' TPOT is not compared.
    has_tpot = not one_at_a_time and engine in ("vllm", "sglang")
    return build_run(records, scenario, row, "ttft_ms", "tpot_ms" if has_tpot else None)
