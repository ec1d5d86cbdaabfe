"""The metrics of one policy, from the log of its run."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import BadKey
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier
from sim.inputs.workload.request import Workload
from sim.simulator.engine.log import RunLog
from sim.simulator.metrics.money import tier_use
from sim.simulator.metrics.over_time import (
    Span,
    fleet_means,
    mean_instances,
    periods,
    recovery_s,
    span_of,
    worst_attainment,
)
from sim.simulator.metrics.rates import Rates, rates_of, rates_of_phase
from sim.simulator.metrics.records import Columns, answered, select, source_names
from sim.simulator.metrics.stability import is_overloaded, stage_is_overloaded
from sim.simulator.metrics.types import (
    TTFT_PARTS,
    Metrics,
    MissedTokens,
    Spread,
    SpreadOrUnknown,
    TierMetrics,
)
from sim.simulator.transfer.context import TierCounters


def _spread(values: NDArray[Any]) -> Spread:
    p50, p90, p99 = np.percentile(values, (50, 90, 99)).tolist()
    return {"mean": float(values.mean()), "p50": p50, "p90": p90, "p99": p99}


def _spread_of_known(values: NDArray[Any]) -> SpreadOrUnknown:
    known = values[~np.isnan(values)]
    return (
        {**_spread(known)} if len(known) else {"mean": None, "p50": None, "p90": None, "p99": None}
    )


def measure(
    log: RunLog,
    timed: Columns,
    scenario: Scenario,
    workload: Workload,
    reusable: NDArray[Any],
    settled: bool,
) -> Metrics:
    """`reusable` has, for each request of the workload, the tokens that an unlimited cache would
    have.
    """
    arrived, timed = select(timed, timed["measured"]), answered(timed)
    rows = answered(arrived)
    if not len(rows["request"]) and len(arrived["request"]):
        raise BadKey(
            "serving", "every measured request fails; add replicas, or restart them less often"
        )
    if not len(rows["request"]):
        raise BadKey(
            ("workload", "stages"),
            "no measured request is answered within its time limit; lengthen it",
        )
    overloaded = is_overloaded(timed, workload, changes=log.lives is not None)
    stages: list[Metrics | None] = []
    for number, phase in enumerate(workload.phases):
        sent = select(
            arrived, (arrived["request"] >= phase.first) & (arrived["request"] < phase.stop)
        )
        if len((part := answered(sent))["request"]):
            swamped = (
                not phase.concurrency and not workload.max_in_flight and stage_is_overloaded(part)
            )
            rates = rates_of_phase(log, number, phase, part)
            stages.append(
                _metrics(
                    log, sent, part, scenario, reusable, rates, swamped, True, span_of(sent, None)
                )
            )
        else:
            stages.append(None)
    listed = rows if workload.measuring else timed
    rates = rates_of(log, timed, overloaded, closed_loop=bool(workload.concurrency))
    span = span_of(arrived, workload)
    if workload.until_s and not overloaded and span.seconds:  # its quiet steps count too
        rates = replace(rates, requests_per_s=len(rows["request"]) / span.seconds)
    metrics = _metrics(log, arrived, listed, scenario, reusable, rates, overloaded, settled, span)
    error = _throughput_error(rows) if workload.concurrency else None
    if workload.step_s or log.lives is not None:
        metrics["over_time"] = periods(log, arrived, scenario, span, workload.step_s)
        if not _lacks_a_restart(scenario, span):
            worst_hour = worst_attainment(metrics["over_time"], workload.step_s)
            metrics["worst_hour_slo_attainment"] = worst_hour
        metrics["recovery_s"] = recovery_s(log, rows)
    return metrics | {"stages": stages, "throughput_error": error}


def _lacks_a_restart(scenario: Scenario, span: Span) -> bool:
    """A run that ends before the first restart of some kind says nothing of the worst hour."""
    restarts = scenario.serving.restarts
    if restarts is None:
        return False
    intervals_s = filter(None, (restarts.every_s, restarts.crash_every_s))
    return any(restarts.first_due_s(every_s) >= span.end_s for every_s in intervals_s)


def _throughput_error(rows: Columns) -> float:
    """By Little's law, a closed loop's throughput is as uncertain as the mean time of its
    requests.
    """
    times_s = rows["e2e_s"]
    return float(times_s.std() / times_s.mean() / np.sqrt(len(times_s)))


def _metrics(
    log: RunLog,
    arrived: Columns,
    listed: Columns,
    scenario: Scenario,
    reusable: NDArray[Any],
    rates: Rates,
    overloaded: bool,
    settled: bool,
    span: Span,
) -> Metrics:
    """`arrived` are the measured requests, and `listed` those that the makespan covers."""
    rows, fleet = answered(arrived), fleet_means(log, scenario, span)
    count, counters = len(rows["request"]), rates.counters
    duration_s = count / rates.requests_per_s
    sources = ("prompt", "recomputed", "hbm", *source_names(scenario))
    tokens = {name: int(rows[f"{name}_tokens"].sum()) for name in sources}
    tiers = {
        name: _tier(
            spec,
            counters.tiers[name],
            log.tier_peak_bytes[name],
            duration_s,
            mean_instances(spec, scenario, fleet) if log.lives else None,
        )
        for name, spec in scenario.cache.tiers.items()
    }
    met = (rows["ttft_s"] <= scenario.slo.ttft_s) & ~(rows["tpot_s"] > scenario.slo.tpot_s)
    return {
        "requests": count,
        "failed_requests": len(arrived["request"]) - count,
        "replicas_mean": fleet.serving,
        "rented": None if log.lives is None else {"replicas": fleet.billed, "nodes": fleet.nodes},
        "recovery_s": None,
        "over_time": [],
        "worst_hour_slo_attainment": None,
        "duration_s": duration_s,
        "makespan_s": float(listed["finished_s"].max() - listed["arrival_s"].min()),
        "overloaded": overloaded,
        "steady": settled and not overloaded,
        "ttft_s": _spread(rows["ttft_s"]),
        "tpot_s": _spread_of_known(rows["tpot_s"]),
        "e2e_s": _spread(rows["e2e_s"]),
        "ttft_split_s": {part: float(rows[f"{part}_s"].mean()) for part in TTFT_PARTS},
        "requests_per_s": rates.requests_per_s,
        "throughput_error": None,
        "output_tokens_per_s": int(rows["output_tokens"].sum()) / duration_s,
        "slo_attainment": int(met.sum()) / len(arrived["request"]),
        "hit_rate": 1 - tokens["recomputed"] / tokens["prompt"],
        "tokens": tokens,
        "missed_tokens": _misses(rows, reusable[rows["request"]]),
        "lossy_share": int(rows["lossy_tokens"].sum()) / tokens["prompt"],
        "tiers": tiers,
        "prefetch": {
            "bytes": counters.prefetched_bytes,
            "wasted_bytes": counters.wasted_prefetch_bytes,
        },
        "peer_bytes": counters.peer_bytes,
        "handoff_bytes": counters.handoff_bytes,
        "link_busy": rates.link_busy,
        "prefill_busy": rates.prefill_busy,
        "preemptions": int(rows["preemptions"].sum()),
        # `money.priced` fills these in.
        "usd_per_hour": 0.0,
        "usd": 0.0,
        "usd_per_million_requests": 0.0,
    }


def _tier(
    spec: Tier,
    counters: TierCounters,
    peak_bytes: list[float],
    duration_s: float,
    instances: float | None = None,
) -> TierMetrics:
    return {
        "read_bytes": counters.read_bytes,
        "written_bytes": counters.written_bytes,
        "dropped_stores": counters.dropped_stores,
        "dropped_bytes": counters.dropped_bytes,
        "bank_switches": counters.bank_switches,
        **tier_use(spec, peak_bytes, counters.written_bytes / duration_s, instances),
        "usd_per_hour": 0.0,
    }


def _misses(rows: Columns, reusable: NDArray[Any]) -> MissedTokens:
    """Split the recomputed tokens by cause: never seen before, on offer but declined, or no longer
    held.
    """
    recomputed, declined = rows["recomputed_tokens"], rows["declined_tokens"]
    new = np.minimum(rows["prompt_tokens"] - reusable, recomputed - declined)
    return {
        "new": int(new.sum()),
        "declined": int(declined.sum()),
        "not_held": int((recomputed - declined - new).sum()),
    }


def beside_others(metrics: Metrics, scenario: Scenario) -> Metrics:
    """Return the metrics with an empty entry for each tier and source that only other policies
    have.
    """
    specs = {
        name: tier for cache in reversed(scenario.caches) for name, tier in cache.tiers.items()
    }
    tiers = {
        name: metrics["tiers"].get(name) or _tier(specs[name], TierCounters(), [], 1.0)
        for name in scenario.tier_names
    }
    sources = ("prompt", "recomputed", "hbm", *source_names(scenario))
    if stages := metrics.get("stages"):
        metrics = metrics | {
            "stages": [stage and beside_others(stage, scenario) for stage in stages]
        }
    return metrics | {
        "tokens": {name: metrics["tokens"].get(name, 0) for name in sources},
        "tiers": tiers,
    }
