"""The results of GuideLLM, inference-perf and `vllm bench serve`, each reduced to one load and its
mean figures.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scipy.optimize import brentq

from sim.errors import quoted
from sim.inputs.files.records import Record, Records, field_name, items, normalized, section
from sim.inputs.spec.workload import CONSTANT_BURSTINESS


class Report(NamedTuple):
    model: str | None
    requests: int
    prompt_tokens: float
    cached_tokens: float  # of each prompt, on average
    output_tokens: float
    arrivals: dict[str, Any]
    ttft_ms: float
    tpot_ms: float | None


def _figure(records: Records, record: Record, path: str) -> float | None:
    *parents, name = path.split(".")
    for parent in parents:
        record = section(record, field_name(parent))
    return None if record.get(field_name(name)) is None else records.number(record, name)


def _needed(records: Records, record: Record, *paths: str) -> float:
    if not (found := next(filter(None, (_figure(records, record, path) for path in paths)), None)):
        raise records.error(
            f"{paths[0]} is missing or zero, and the run cannot be replayed without it"
        )
    return found


def guidellm_reports(records: Records, record: Record) -> Iterator[Report]:
    for benchmark in items(record, "benchmarks"):
        config, metrics = section(benchmark, "config"), section(benchmark, "metrics")
        strategy, listed = (
            section(config, "strategy"),
            items(section(benchmark, "requests"), "successful"),
        )
        means = {
            name: sum(_figure(records, request, name) or 0 for request in listed)
            / max(len(listed), 1)
            for name in ("prompt_tokens", "cached_tokens", "output_tokens")
        }
        figures = normalized(means) | metrics
        count = (
            _figure(records, metrics, "request_totals.successful")
            or _figure(records, metrics, "time_to_first_token_ms.successful.count")
            or len(listed)
        )
        if not count:
            raise records.error("a benchmark has no successful request; remove it")
        yield Report(
            section(config, "backend").get("model") or section(record, "args").get("model"),
            int(count),
            _needed(records, figures, "prompt_token_count.successful.mean", "prompt_tokens"),
            means["cached_tokens"],
            _needed(records, figures, "output_token_count.successful.mean", "output_tokens"),
            _guidellm_arrivals(records, strategy, int(count)),
            _needed(records, metrics, "time_to_first_token_ms.successful.mean"),
            # Its time_per_output_token includes the first token, and its inter-token latency is
            # what others call TPOT.
            _figure(records, metrics, "inter_token_latency_ms.successful.mean"),
        )


def _guidellm_arrivals(records: Records, strategy: Record, requests: int) -> dict[str, Any]:
    match strategy.get("type"):
        case "poisson":
            return {"rate": _needed(records, strategy, "rate")}
        case "constant":
            return {"rate": _needed(records, strategy, "rate"), "burstiness": CONSTANT_BURSTINESS}
        case "concurrent":
            return {"concurrency": _needed(records, strategy, "streams")}
        case "synchronous":
            return {"concurrency": 1}
        case "throughput":
            return {"concurrency": _figure(records, strategy, "max_concurrency") or requests}
    raise records.error(
        f"the strategy {quoted(strategy.get('type'))} cannot be replayed; use the report as a trace"
    )


def inference_perf_report(records: Records, record: Record) -> Report:
    """Its times are in seconds."""
    successes, load = section(record, "successes"), section(record, "loadsummary")
    count = _needed(records, successes, "count")
    cached, uncached = (
        _figure(records, successes, f"prompt_tokens.{key}") or 0 for key in ("cached", "uncached")
    )
    prompt = (
        _figure(records, successes, "prompt_len.mean")
        or (cached + uncached) / count
        or _needed(records, successes, "prompt_tokens.mean")
    )
    output = _figure(records, successes, "output_len.mean") or _figure(
        records, successes, "output_tokens.mean"
    )
    if not output:
        requests_per_s = _figure(records, successes, "throughput.requests_per_sec") or _needed(
            records, load, "achieved_rate"
        )
        output = _needed(records, successes, "throughput.output_tokens_per_sec") / requests_per_s
    clients = _figure(records, load, "concurrency")
    if not clients and not _figure(records, load, "requested_rate"):
        raise records.error(
            "load_summary has no requested_rate; give a stage's own file, not the summary of all "
            "stages"
        )
    arrivals = (
        {"concurrency": clients} if clients else {"rate": _needed(records, load, "requested_rate")}
    )
    tpot_s = _figure(records, successes, "latency.time_per_output_token.mean")
    ttft_s = _needed(records, successes, "latency.time_to_first_token.mean")
    return Report(
        None,
        int(count),
        prompt,
        cached / count,
        output,
        arrivals,
        ttft_s * 1e3,
        tpot_s and tpot_s * 1e3,
    )


def vllm_serving(records: Records, row: Record) -> dict[str, Any]:
    """Return what a result of `vllm bench serve` says about the engine.

    A ramp cannot be replayed.
    """
    if row.get("rampupstrategy"):
        raise records.error(
            "ramp_up_strategy changes the rate during the run, which is not replayed; run each "
            "rate alone"
        )
    serving: dict[str, Any] = {}
    if ranks := row.get("tensorparallelsize") or row.get("tp"):
        serving["tensor_parallel"] = ranks
    if any(name.startswith("specdecode") and value for name, value in row.items()):
        drafts = _needed(records, row, "spec_decode_num_drafts")
        tokens = max(1, round(_needed(records, row, "spec_decode_draft_tokens") / drafts))
        length = (
            _figure(records, row, "spec_decode_acceptance_length")
            or 1 + (_figure(records, row, "spec_decode_accepted_tokens") or 0) / drafts
        )
        if not 1 <= length <= tokens + 1 or tokens > 64:
            raise records.error(
                f"spec_decode_acceptance_length does not fit drafts of {tokens:,} tokens; correct "
                "it"
            )
        acceptance = brentq(
            lambda chance: sum(chance**kept for kept in range(tokens + 1)) - length, 0, 1
        )
        serving["speculative"] = {"tokens": tokens, "acceptance": round(acceptance, 4)}
    return serving
