"""One row for each request of a run, as columns of NumPy arrays."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.inputs.spec.scenario import Scenario, Slo
from sim.inputs.spec.tier import PEER
from sim.inputs.workload.request import Workload
from sim.simulator.engine.log import RunLog

Columns = dict[str, NDArray[Any]]

_TIMES = (
    "arrival_s",
    "admitted_s",
    "first_token_s",
    "finished_s",
    "load_s",
    "compute_s",
    "overhead_s",
)
_COUNTS = ("replica", "preemptions", "declined_tokens", "lossy_tokens", "hbm_tokens", "retries")
_FAILED_RATIO = 1000.0
_DERIVED = ("recomputed_tokens", "ttft_s", "queue_s", "tpot_s", "e2e_s")


def source_names(scenario: Scenario) -> list[str]:
    """Return where the loaded tokens of any policy can come from."""
    return [
        *scenario.tier_names,
        *([PEER] if any(policy.peers for policy in scenario.policies) else []),
    ]


def request_columns(log: RunLog, workload: Workload, sources: Iterable[str]) -> Columns:
    count = len(log.records)
    first = len(workload.requests) - count
    requests = workload.requests[first:]

    def columns(rows: Iterable[object], kinds: dict[str, type]) -> Columns:
        table = np.fromiter(map(attrgetter(*kinds), rows), np.dtype(list(kinds.items())), count)
        return {name: np.ascontiguousarray(table[name]) for name in kinds}

    loaded = {name: np.zeros(count, int) for name in sources}
    for i, record in enumerate(log.records):
        for name, tokens in record.loaded_tokens or ():
            loaded[name][i] += tokens
    recorded = columns(
        log.records,
        {"measured": bool, "failed": bool}
        | dict.fromkeys(_TIMES, float)
        | dict.fromkeys(_COUNTS, int),
    )
    rows = {
        "request": np.arange(first, first + count),
        "measured": recorded.pop("measured"),
        **columns(requests, dict.fromkeys(("session", "prompt_tokens", "output_tokens"), int)),
        **recorded,
        **{f"{name}_tokens": tokens for name, tokens in loaded.items()},
    }
    gaps = np.where(rows["output_tokens"] > 1, rows["output_tokens"] - 1, np.nan)
    rows["recomputed_tokens"] = rows["prompt_tokens"] - sum(loaded.values(), rows["hbm_tokens"])
    rows["ttft_s"] = rows["first_token_s"] - rows["arrival_s"]
    rows["queue_s"] = (
        rows["ttft_s"] - rows["load_s"] - rows["compute_s"] - rows["overhead_s"]
    ).clip(min=0)
    rows["tpot_s"] = (rows["finished_s"] - rows["first_token_s"]) / gaps
    rows["e2e_s"] = rows["finished_s"] - rows["arrival_s"]
    for name in ("ttft_s", "queue_s", "tpot_s", "e2e_s") if rows["failed"].any() else ():
        rows[name][rows["failed"]] = np.nan
    sent = ~np.isnan(rows["arrival_s"])  # a time limit leaves the last requests of its stage unsent
    return rows if sent.all() else select(rows, sent)


def answered(rows: Columns) -> Columns:
    return select(rows, ~rows["failed"]) if rows["failed"].any() else rows


def slo_ratios(rows: Columns, slo: Slo) -> NDArray[np.float64]:
    """Return how near each request came to the nearer limit of the SLO, which it meets up to 1."""
    ratios = np.maximum(
        rows["ttft_s"] / max(slo.ttft_s, 1e-9),
        np.nan_to_num(rows["tpot_s"]) / max(slo.tpot_s, 1e-9),
    )
    return np.where(rows["failed"], _FAILED_RATIO, ratios.clip(min=1e-12))


def select(rows: Columns, mask: NDArray[np.bool_]) -> Columns:
    return {name: values[mask] for name, values in rows.items()}


def with_sources(rows: Columns, sources: Iterable[str]) -> Columns:
    """Return the rows with a column for each of `sources`, including those that this policy does
    not have.
    """
    loaded = {
        f"{name}_tokens": rows.get(f"{name}_tokens", np.zeros_like(rows["request"]))
        for name in sources
    }
    front = {
        name: values for name, values in rows.items() if name not in loaded and name not in _DERIVED
    }
    return front | loaded | {name: rows[name] for name in _DERIVED}
