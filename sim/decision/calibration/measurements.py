"""Measured serving runs, read from files and set up so that the engine can replay them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from sim.decision.calibration.benchmark_reports import (
    Report,
    guidellm_reports,
    inference_perf_report,
    vllm_serving,
)
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.run_rows import serving_of, serving_options
from sim.decision.calibration.table_rules import annotated, stated
from sim.errors import BadKey, InputError, quoted
from sim.inputs.deploy.hub_names import catalog_model, weight_dtype_in
from sim.inputs.files.records import Record, Records, field_name
from sim.inputs.spec import catalog
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.scenario import Scenario, load_scenario
from sim.inputs.spec.serving import VLLM_2025, is_vllm_of_2025
from sim.inputs.workload.build import build_workload
from sim.inputs.workload.request import Request, Workload

MAX_RUNS = 5000
_REQUESTS_PER_CLIENT = 10
_LEAST_NOISE = 0.001
_MOST_DISAGGREGATED_REQUESTS = 3000  # but three for each client at least
_LAYOUTS = (
    "expected a CSV of runs (model, hardware, tensor_parallel, input_tokens, output_tokens, "
    "concurrency, ttft_ms, tpot_ms), a CSV of requests (arrival_s, input_tokens, output_tokens, "
    "ttft_s, e2e_s), the JSON of `vllm bench serve`, GuideLLM or a stage of inference-perf, or a "
    "YAML file of caching studies"
)


@dataclass(frozen=True)
class Setup:
    """What the user adds to a file.

    `hardware` also selects its own rows from a file with several.
    """

    model: str | None = None
    hardware: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def after(self, changes: Mapping[str, Any]) -> "Setup":
        return replace(self, overrides={**changes, **self.overrides})


def read_measurements(paths: Sequence[str | Path], setup: Setup) -> list[MeasuredRun]:
    runs = [run for path in paths for run in _read_file(Path(path), setup)]
    if not runs:
        raise InputError(
            f"{paths[0] if paths else 'measurements'}: no run is on this hardware; check --hardware"
        )
    return runs


def _layout(names: Collection[str]) -> str | None:
    layouts = {
        "benchmarks": "guidellm",
        "successes": "inference-perf",
        "meantpotms": "vllm",
        "tpotms": "runs",
        "arrivals": "requests",
    }
    return next((layout for name, layout in layouts.items() if name in names), None)


def _read_file(path: Path, setup: Setup) -> list[MeasuredRun]:
    records = Records(path, lambda names: len(names) > 1 and _layout(names) is not None, _LAYOUTS)
    rows = []
    for record in records:
        rows.append((records.line, record))
        layout = _layout(rows[0][1])
        if layout is None:
            raise records.error(_LAYOUTS)
        if len(rows) > MAX_RUNS * (200 if layout == "requests" else 1):
            raise records.error(f"past the limit of {len(rows) - 1:,} rows; split the file")
    if not rows:
        raise InputError(f"{path}: holds no rows")
    if layout == "requests":
        models = dict.fromkeys(row.get("model") for _, row in rows)
        runs = [
            [(line, row) for line, row in rows if row.get("model") == model] for model in models
        ]
        return [_from_requests(records, run, setup) for run in runs]
    if layout == "runs":
        return _from_table(records, rows, setup)
    measured = []
    for records.line, row in rows:
        if layout == "vllm":
            measured.append(_from_vllm(records, row, setup))
        elif layout == "guidellm":
            measured += [
                _from_report(records, report, setup) for report in guidellm_reports(records, row)
            ]
        else:
            measured.append(_from_report(records, inference_perf_report(records, row), setup))
    return measured


def _from_table(
    records: Records, rows: list[tuple[int, Record]], setup: Setup
) -> list[MeasuredRun]:
    known = [(line, found) for line, row in rows if (found := annotated(row, records.path))]
    if setup.hardware and len({str(row.get("hardware")).lower() for _, (row, _) in known}) > 1:
        name = catalog.load_hardware(setup.hardware).name
        known = [
            (line, found) for line, found in known if str(found.row.get("hardware")).lower() == name
        ]
    runs = []
    for records.line, (row, changes) in known:
        is_closed_loop = field_name(str(row.get("arrival", "closed_loop"))) == "closedloop"
        run = (_from_row if is_closed_loop else _from_prefills)(records, row, setup.after(changes))
        run.columns = row
        run.doubt = str(row["flag"]) if stated(row, "flag") else None
        _read_noise(records, row, run)
        if stated(row, "comparettft"):
            _compare_ttft(records, row, run)
        runs.append(run)
    return runs


def _read_noise(records: Records, row: Record, run: MeasuredRun) -> None:
    if stated(row, "noise"):
        run.noise = max(records.number(row, "noise"), _LEAST_NOISE)


def _compare_ttft(records: Records, row: Record, run: MeasuredRun) -> None:
    statistic = str(row["comparettft"]).lower()
    if statistic not in ("mean", "median", "never"):
        raise records.error(
            f"compare_ttft is mean, median or never, found {quoted(row['comparettft'])}"
        )
    run.ttft_comparable, run.ttft_is_median = statistic != "never", statistic == "median"
    if run.ttft_is_median:
        run.ttft_s = records.number(row, "ttft_median_ms") / 1e3


def _scenario(
    records: Records, row: Record, setup: Setup, serving: dict[str, Any], workload: Any
) -> Scenario:
    for key in (
        "tensor_parallel",
        "weight_dtype",
        "kv_dtype",
        "max_num_seqs",
        "max_num_batched_tokens",
    ):
        if stated(row, field_name(key)) and not (
            key == "tensor_parallel" and serving.get("data_parallel_attention")
        ):
            serving[key] = row[field_name(key)]
    if dtype := weight_dtype_in(str(row.get("modelid") or "")):
        serving.setdefault("weight_dtype", dtype)
    data = {
        "model": setup.model
        or row.get("model")
        or _guess(records, catalog.MODELS, "model", row.get("modelid")),
        "hardware": setup.hardware
        or row.get("hardware")
        or _guess(records, catalog.HARDWARE, "hardware", None),
        # Which spreads a benchmark's clients evenly.
        "serving": {"routing": "prefix_aware"} | serving,
        "workload": {"kind": "shared_prefix", "prefix_tokens": 0, **workload},
        "policies": ["hbm" if workload.get("prefix_tokens") else "recompute"],
        "warmup": 0,
    }
    try:
        return load_scenario(data, setup.overrides)
    except InputError as error:
        raise records.error(re.sub(r"^scenario[:,] ", "", str(error))) from None


def _guess(records: Records, kind: str, what: str, named: Any) -> str:
    """The one catalog entry that a hub name, or else the file's name, points to."""
    if named and (model := catalog_model(str(named))):
        return model
    text = field_name(str(named or records.path.stem))
    words = {name: name.split("-") for name in catalog.names(kind)}
    fits = [name for name in words if field_name(name) in text]
    fits = fits or [
        name for name, parts in words.items() if not named and parts[0] + parts[-1] in text
    ]
    if len(fits) != 1:
        raise records.error(
            f"the file does not say which catalog {what} ran; name it with --{what}"
        )
    return fits[0]


def _measured(
    records: Records, scenario: Scenario, row: Record, ttft: str | None, tpot: str | None
) -> MeasuredRun:
    ttft_s, tpot_s = (
        records.number(row, column) / 1e3 if column else None for column in (ttft, tpot)
    )
    if 0 in (ttft_s, tpot_s):
        raise records.error("a latency must be above zero; remove a run that failed")
    try:
        workload = build_workload(scenario.workload, scenario.seed)
    except BadKey as error:
        raise records.error(str(error)) from None
    return MeasuredRun(f"{records.path}, line {records.line}", scenario, workload, ttft_s, tpot_s)


def _from_row(records: Records, row: Record, setup: Setup) -> MeasuredRun:
    clients = records.count(row, "concurrency")
    shortest = records.number(row, "min_length_share") if stated(row, "minlengthshare") else 1

    def length(name: str) -> Any:
        tokens = records.count(row, name)
        return (
            {"dist": "uniform", "min": max(1, round(shortest * tokens)), "max": tokens}
            if shortest < 1
            else tokens
        )

    serving = serving_of(records, row, clients)
    requests = _REQUESTS_PER_CLIENT * max(clients, 1)
    if "prefill" in serving:
        requests = min(requests, max(_MOST_DISAGGREGATED_REQUESTS, 3 * clients))
    workload = {
        "suffix_tokens": length("input_tokens"),
        "output_tokens": length("output_tokens"),
        "concurrency": clients,
        "requests": records.count(row, "requests") if row.get("requests") else requests,
    }
    # Where a table has throughputs, a row may leave its latencies out.
    columns = [
        name if "outputtokenspers" not in row or stated(row, field_name(name)) else None
        for name in ("ttft_ms", "tpot_ms")
    ]
    run = _measured(records, _scenario(records, row, setup, serving, workload), row, *columns)
    if stated(row, "outputtokenspers"):
        run.output_tokens_per_s = records.number(row, "output_tokens_per_s")
    if not (run.ttft_s or run.tpot_s or run.output_tokens_per_s):
        raise records.error(
            "gives no ttft_ms, tpot_ms or output_tokens_per_s above zero; remove a run that failed"
        )
    run.ttft_comparable = (
        "vllm" in str(row.get("engine") or "vllm").lower() and "prefill" not in serving
    )
    return run


def _from_prefills(records: Records, row: Record, setup: Setup) -> MeasuredRun:
    """A run that mostly measures prefill: its prompts are sent one at a time, or all at once."""
    arrival = field_name(str(row["arrival"]))
    if arrival not in ("oneatatime", "allatonce"):
        raise records.error(
            f"arrival is one_at_a_time, all_at_once or closed_loop, found {quoted(row['arrival'])}"
        )
    alone, engine, options = (
        arrival == "oneatatime",
        str(row.get("engine") or "vllm").lower(),
        str(row.get("options") or ""),
    )
    count = 1 if alone else records.count(row, "requests")
    workload = {
        "suffix_tokens": records.count(row, "input_tokens"),
        "output_tokens": 1 if alone else records.count(row, "output_tokens"),
        "requests": count,
        "concurrency": count,
    }
    serving: dict[str, Any] = {
        "tensor_parallel": row.get("gpus") or 1,
        "data_parallel_attention": "dp-attention" in options
        and "--dp" in options,  # the flag does nothing without --dp-size
    }
    if engine == "sglang" or (
        engine == "vllm" and not is_vllm_of_2025(str(row.get("engineversion")))
    ):
        serving["engine"] = engine
    else:
        serving["engine"] = VLLM_2025
        on_a100 = "a100" in str(row.get("hardware")).lower()
        serving |= {
            "max_num_seqs": min(count, 256),
            "max_num_batched_tokens": 2048 if on_a100 else 8192,
        }
    scenario = _scenario(records, row, setup, serving | serving_options(row), workload)
    if stated(row, "durations") and not stated(row, "ttftms"):
        run = _measured(records, scenario, row, None, None)
        if not (duration_s := records.number(row, "duration_s")):
            raise records.error("duration_s must be above zero; remove a run that failed")
        run.output_tokens_per_s = count * workload["output_tokens"] / duration_s
        return run
    # Another engine's batches are not those that are simulated, so only the time to get through the
    # prompts compares.
    has_tpot = not alone and engine in ("vllm", "sglang")
    return _measured(records, scenario, row, "ttft_ms", "tpot_ms" if has_tpot else None)


def _from_report(records: Records, report: Report, setup: Setup) -> MeasuredRun:
    """What the report says was cached is replayed as one prefix that all prompts share."""
    prompt = max(1, round(report.prompt_tokens))
    cached = min(round(report.cached_tokens), prompt - 1)
    lengths = {
        "prefix_tokens": cached,
        "suffix_tokens": prompt - cached,
        "output_tokens": max(1, round(report.output_tokens)),
    }
    row = {"modelid": report.model, "ttftms": report.ttft_ms, "tpotms": report.tpot_ms}
    scenario = _scenario(
        records, row, setup, {}, {**lengths, "requests": report.requests, **report.arrivals}
    )
    return _measured(records, scenario, row, "ttft_ms", "tpot_ms" if report.tpot_ms else None)


def _from_vllm(records: Records, row: Record, setup: Setup) -> MeasuredRun:
    count = records.count(row, "completed" if "completed" in row else "num_prompts")
    if not count:
        raise records.error("no request of this run completed; remove it")
    workload: dict[str, Any] = {
        "suffix_tokens": round(records.count(row, "total_input_tokens") / count),
        "output_tokens": round(records.count(row, "total_output_tokens") / count),
        "requests": count,
    }
    clients = records.count(row, "max_concurrency") if row.get("maxconcurrency") else count
    rate = (
        None
        if "inf" in str(row.get("requestrate", "inf")).lower()
        else records.number(row, "request_rate")
    )
    e2e_s = (
        records.number(row, "mean_ttft_ms")
        + records.number(row, "mean_tpot_ms") * workload["output_tokens"]
    ) / 1e3
    # By Little's law, the cap on clients did not bind.
    if rate and (rate * e2e_s < clients or clients == count):
        workload |= {"rate": rate, "burstiness": row.get("burstiness") or 1}
    else:
        workload["concurrency"] = clients
    scenario = _scenario(records, row, setup, vllm_serving(records, row), workload)
    run = _measured(records, scenario, row, "mean_ttft_ms", "mean_tpot_ms")
    inputs, outputs = row.get("inputlens"), row.get("outputlens")
    if isinstance(inputs, list) and isinstance(outputs, list):
        answered = [pair for pair in zip(inputs, outputs, strict=False) if pair[1]]
        for request, pair in zip(run.workload.requests, answered, strict=False):
            lengths = {"inputtokens": pair[0], "outputtokens": pair[1]}
            request.prompt_tokens, request.output_tokens = _lengths(records, lengths)
    return run


def _lengths(records: Records, row: Record) -> tuple[int, int]:
    prompt, output = records.count(row, "input_tokens"), records.count(row, "output_tokens")
    if not (0 < prompt <= MAX_TOKENS and 0 < output <= MAX_TOKENS):
        raise records.error(
            f"a request has 1 to {MAX_TOKENS:,} input and output tokens; remove one that failed"
        )
    return prompt, output


def _from_requests(records: Records, rows: list[tuple[int, Record]], setup: Setup) -> MeasuredRun:
    timed = []
    for records.line, row in rows:
        ttft_s, e2e_s = records.number(row, "ttft_s"), records.number(row, "e2e_s")
        if not 0 < ttft_s <= e2e_s:
            raise records.error(
                "ttft_s must be above zero and at most e2e_s; correct or remove the row"
            )
        timed.append((records.number(row, "arrival_s"), ttft_s, e2e_s, *_lengths(records, row)))
    timed.sort()
    records.line, first = rows[0]
    tpots = [(e2e_s - ttft_s) / (output - 1) for _, ttft_s, e2e_s, _, output in timed if output > 1]
    if not any(tpots):
        raise records.error("no request has a second token, so there is no TPOT to compare")
    requests = [
        Request(row[0] - timed[0][0], row[3], row[4], session=i) for i, row in enumerate(timed)
    ]
    first, changes = annotated(first, records.path) or (first, {})
    scenario = _scenario(records, first, setup.after(changes), {}, {"suffix_tokens": 1, "rate": 1})
    latencies = [(ttft_s, e2e_s) for _, ttft_s, e2e_s, _, _ in timed]
    mean_ttft_s = fmean(ttft_s for ttft_s, _ in latencies)
    run = MeasuredRun(
        str(records.path),
        scenario,
        Workload(requests),
        mean_ttft_s,
        fmean(tpots),
        requests=latencies,
    )
    _read_noise(records, first, run)
    return run
