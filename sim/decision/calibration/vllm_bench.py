"""Read a result of `vllm bench serve` as a measured run.

The keys of a result have no case or punctuation, so `max_concurrency` is `"maxconcurrency"`. The
methods of `Records` take a key as it is written in the file.
"""

from typing import Any

from scipy.optimize import brentq

from sim.decision.calibration.benchmark_reports import optional_number, required_number
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.run_builder import Setup, build_run, build_scenario, request_lengths
from sim.inputs.files.records import Record, Records

_MAX_DRAFT_TOKENS = 64


def read_vllm_result(records: Records, result: Record, setup: Setup) -> MeasuredRun:
    workload = _workload(records, result)
    scenario = build_scenario(records, result, setup, _serving(records, result), workload)
    run = build_run(records, scenario, result, "mean_ttft_ms", "mean_tpot_ms")
    _use_recorded_lengths(records, result, run)
    return run


def _workload(records: Records, result: Record) -> dict[str, Any]:
    count_column = "completed" if "completed" in result else "num_prompts"
    request_count = records.count(result, count_column)
    if not request_count:
        raise records.error("no request of this run completed; remove it")
    prompt_tokens = round(records.count(result, "total_input_tokens") / request_count)
    output_tokens = round(records.count(result, "total_output_tokens") / request_count)
    return {
        "suffix_tokens": prompt_tokens,
        "output_tokens": output_tokens,
        "requests": request_count,
        **_arrivals(records, result, request_count, output_tokens),
    }


def _arrivals(
    records: Records, result: Record, request_count: int, output_tokens: int
) -> dict[str, Any]:
    """Return a rate or a concurrency. A run may set both, and only one of them limits its load."""
    max_concurrency = request_count
    if result.get("maxconcurrency"):
        max_concurrency = records.count(result, "max_concurrency")
    rate = None
    if "inf" not in str(result.get("requestrate", "inf")).lower():
        rate = records.number(result, "request_rate")
    ttft_ms = records.number(result, "mean_ttft_ms")
    tpot_ms = records.number(result, "mean_tpot_ms")
    e2e_s = (ttft_ms + tpot_ms * output_tokens) / 1e3

    if rate:
        requests_in_flight = rate * e2e_s  # Little's law
        is_unlimited = max_concurrency == request_count
        if is_unlimited or requests_in_flight < max_concurrency:
            return {"rate": rate, "burstiness": result.get("burstiness") or 1}
    return {"concurrency": max_concurrency}


def _serving(records: Records, result: Record) -> dict[str, Any]:
    """Return what the result says about the engine, as keys of a scenario's `serving`."""
    if result.get("rampupstrategy"):
        raise records.error(
            "ramp_up_strategy changes the rate during the run, which is not replayed; run each "
            "rate alone"
        )
    serving: dict[str, Any] = {}
    tensor_parallel = result.get("tensorparallelsize") or result.get("tp")
    if tensor_parallel:
        serving["tensor_parallel"] = tensor_parallel
    if any(value for name, value in result.items() if name.startswith("specdecode")):
        serving["speculative"] = _speculative_decoding(records, result)
    return serving


def _speculative_decoding(records: Records, result: Record) -> dict[str, Any]:
    """Return the draft length, and the acceptance rate that gives the measured tokens per step."""
    drafts = required_number(records, result, "spec_decode_num_drafts")
    total_draft_tokens = required_number(records, result, "spec_decode_draft_tokens")
    draft_tokens = max(1, round(total_draft_tokens / drafts))
    tokens_per_step = optional_number(records, result, "spec_decode_acceptance_length")
    if not tokens_per_step:
        accepted_tokens = optional_number(records, result, "spec_decode_accepted_tokens") or 0
        tokens_per_step = 1 + accepted_tokens / drafts
    if not 1 <= tokens_per_step <= draft_tokens + 1 or draft_tokens > _MAX_DRAFT_TOKENS:
        raise records.error(
            f"spec_decode_acceptance_length does not fit drafts of {draft_tokens:,} tokens; "
            "correct it"
        )

    def expected_tokens_per_step(acceptance: float) -> float:
        # A draft token is kept only if all the tokens before it were kept too.
        return sum(acceptance**position for position in range(draft_tokens + 1))

    # `brentq` finds the acceptance between 0 and 1 at which the difference is zero.
    acceptance = brentq(lambda rate: expected_tokens_per_step(rate) - tokens_per_step, 0, 1)
    return {"tokens": draft_tokens, "acceptance": round(acceptance, 4)}


def _use_recorded_lengths(records: Records, result: Record, run: MeasuredRun) -> None:
    """Replace the mean lengths with those of each request, if the result lists them."""
    prompt_lengths = result.get("inputlens")
    output_lengths = result.get("outputlens")
    if not isinstance(prompt_lengths, list) or not isinstance(output_lengths, list):
        return
    answered_rows = [
        {"inputtokens": prompt_tokens, "outputtokens": output_tokens}
        for prompt_tokens, output_tokens in zip(prompt_lengths, output_lengths, strict=False)
        if output_tokens
    ]
    for request, row in zip(run.workload.requests, answered_rows, strict=False):
        request.prompt_tokens, request.output_tokens = request_lengths(records, row)
