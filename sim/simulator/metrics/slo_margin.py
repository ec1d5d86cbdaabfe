"""How near a run came to its SLO, and what held it back."""

import math
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.inputs.spec.scenario import Scenario
from sim.simulator.engine.log import RunLog
from sim.simulator.metrics.records import Columns, answered, select, slo_ratios
from sim.simulator.metrics.types import Metrics, SloMargin
from sim.simulator.physics.step import StepModel

PREFILL, DECODE, KV_MEMORY = "prefill", "decode", "KV memory"
JAMMED = 0.7  # the busy share from which queues on a link grow steeply
_BATCHES = 8
_SAMPLED_REQUESTS = 100


def slo_margin_of(log: RunLog, rows: Columns, metrics: Metrics, scenario: Scenario) -> SloMargin:
    slo, arrived = scenario.slo, select(rows, rows["measured"])
    ratios, measured, is_answered = slo_ratios(arrived, slo), answered(arrived), ~arrived["failed"]
    ttfts, tpots = measured["ttft_s"], np.nan_to_num(measured["tpot_s"])

    def attained(values: NDArray[Any]) -> float:
        return float(np.quantile(values, slo.attainment, method="inverted_cdf"))

    # Neighbouring requests share their queue, so the scatter is taken between long batches of them.
    logs = [math.log(attained(part)) for part in np.array_split(ratios, min(_BATCHES, len(ratios)))]
    lacked = np.array(
        [
            r.lacked_memory or r.preemptions > 0
            for r in log.records
            if r.measured and not math.isnan(r.arrival_s)
        ]
    )[is_answered]
    prefill_share = _prefill_share(measured, metrics, scenario)
    worst = ratios[is_answered] >= attained(ratios[is_answered])
    return {
        "slo_ratio": attained(ratios),
        "slo_ratio_error": float(np.std(logs) / math.sqrt(max(len(logs) - 1, 1))),
        "idle_miss_share": _idle_miss_share(measured, ratios[is_answered] > 1, scenario),
        "ttft_s": attained(ttfts),
        "tpot_s": attained(tpots),
        "busy": max([prefill_share, *metrics["link_busy"].values()]),
        "limited_by": _limit(
            select(measured, worst), float(lacked[worst].mean()), prefill_share, metrics, scenario
        ),
    }


def _idle_miss_share(rows: Columns, missed: NDArray[np.bool_], scenario: Scenario) -> float:
    """Time a sample of the requests that missed the SLO as if each had a replica to itself."""
    if not missed.any():
        return 0.0
    slo = scenario.slo
    prefilling = StepModel(scenario.model, scenario.hardware, scenario.serving.entry)
    decoding = StepModel(scenario.model, scenario.hardware, scenario.serving)

    def misses_alone(position: int) -> bool:
        prompt_tokens = int(rows["prompt_tokens"][position])
        cached_tokens = prompt_tokens - int(rows["recomputed_tokens"][position])
        ttft_s = prefilling.request_s(prompt_tokens)
        ttft_s += prefilling.prefill_s(cached_tokens, prompt_tokens)
        tpot_s = decoding.decode_s(1, decoding.reads.bytes(prompt_tokens))
        decodes = rows["output_tokens"][position] > 1
        return bool(ttft_s > slo.ttft_s or (decodes and tpot_s > slo.tpot_s))

    positions = np.flatnonzero(missed)
    sample = positions[:: max(1, len(positions) // _SAMPLED_REQUESTS)].tolist()
    return float(missed.mean()) * fmean(map(misses_alone, sample))


def _prefill_share(rows: Columns, metrics: Metrics, scenario: Scenario) -> float:
    """Return the share of the accelerators' time that prefill adds to steps, from a sample of the
    requests.
    """
    serving, every = scenario.serving.entry, max(1, len(rows["request"]) // _SAMPLED_REQUESTS)
    step = StepModel(scenario.model, scenario.hardware, serving)
    prompts, recomputed = (
        rows["prompt_tokens"][::every].tolist(),
        rows["recomputed_tokens"][::every].tolist(),
    )
    added_s = [
        step.busy_s(prompt - tokens, prompt) - step.busy_s(prompt - 1, prompt)
        for prompt, tokens in zip(prompts, recomputed, strict=True)
    ]
    return fmean(added_s) * metrics["requests_per_s"] / scenario.serving.entry_replicas


def _limit(
    worst: Columns, lacked_memory: float, prefill_share: float, metrics: Metrics, scenario: Scenario
) -> str:
    """`worst` are the requests that fared worst, and `lacked_memory` is the share of them that
    waited for memory.
    """
    slo, links = scenario.slo, metrics["link_busy"]
    link = max(links, key=links.__getitem__, default=None)
    inward = max(filter(carries_loads, links), key=links.__getitem__, default=None)
    ttft_s, tpot_s = float(worst["ttft_s"].mean()), float(np.nan_to_num(worst["tpot_s"]).mean())
    ttft_binds = ttft_s * slo.tpot_s >= tpot_s * slo.ttft_s
    if inward and (links[inward] > JAMMED or (ttft_binds and worst["load_s"].mean() > ttft_s / 2)):
        return inward
    if link and links[link] > JAMMED and prefill_share < 1 / 3:
        return link
    if lacked_memory > 1 / 4:
        return KV_MEMORY
    if ttft_binds:
        return (
            PREFILL
            if prefill_share > 1 / 3 or worst["compute_s"].mean() > worst["queue_s"].mean()
            else DECODE
        )
    # Prefills slow an answer down where they are common, or where one of them outlasts much of it.
    long_enough = (
        prefill_share > 1 / 10
        or worst["compute_s"].mean() > tpot_s * worst["output_tokens"].mean() / 3
    )
    interrupted = long_enough and not scenario.serving.prefilling_replicas
    return (
        PREFILL
        if interrupted and _decode_step_s(worst, metrics, scenario) < tpot_s * 2 / 3
        else DECODE
    )


def _decode_step_s(rows: Columns, metrics: Metrics, scenario: Scenario) -> float:
    """Return what a step would take with the usual number of sequences decoding, and no prefill."""
    step = StepModel(scenario.model, scenario.hardware, scenario.serving)
    decoding_s = metrics["e2e_s"]["mean"] - metrics["ttft_s"]["mean"]
    batch = max(1, round(metrics["requests_per_s"] * decoding_s / scenario.serving.replicas))
    return step.decode_s(batch, batch * step.reads.bytes(int(rows["prompt_tokens"].mean())))


def is_limited_by_link(margin: SloMargin) -> bool:
    return margin["limited_by"] not in (PREFILL, DECODE, KV_MEMORY)


def carries_loads(link: str) -> bool:
    return not link.endswith((" write", " out", " encoder", " buffer"))
