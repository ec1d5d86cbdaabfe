"""What the columns of a table of runs say about the fleet and the engine."""

import math
import re
from typing import Any

from sim.decision.calibration.table_rules import stated
from sim.inputs.files.records import Record, Records
from sim.inputs.spec.serving import VLLM_2025, is_vllm_of_2025

# Assumptions, for random prompts. DeepSeek's report on V3 has 85 to 90% for a first draft on real
# text.
_MTP_DRAFTS, _MTP_ACCEPTANCE = 3, 0.7
_TRTLLM_HOLD_STEPS = 60  # an assumption, after the `timeout_iters` of its attention_dp_config
_FLAGS = {
    "gpu-memory-utilization": "memory_utilization",
    "max-num-batched-tokens": "max_num_batched_tokens",
    "max-num-seqs": "max_num_seqs",
}


def serving_of(records: Records, row: Record, clients: int) -> dict[str, Any]:
    """vLLM of no stated release, and any engine but it and SGLang, count as vLLM of 2025."""
    serving = _pool(records, row, "")
    groups = serving["tensor_parallel"] if serving.get("data_parallel_attention") else 1
    serving["max_num_seqs"] = max(
        1,
        math.ceil(clients / serving["replicas"] / (groups if "expert_parallel" in serving else 1)),
    )
    if stated(row, "prefillreplicas"):
        serving["prefill"] = _pool(records, row, "prefill_")
    engine = str(row.get("engine")).lower()
    if stated(row, "engine"):
        serving["engine"] = VLLM_2025
    if engine.startswith("sglang"):
        serving["engine"] = "sglang"
    elif (
        engine == "vllm"
        and stated(row, "engineversion")
        and not is_vllm_of_2025(str(row["engineversion"]))
    ):
        serving["engine"] = "vllm"
    elif engine == "trtllm" and groups > 1 and "expert_parallel" in serving:
        serving["hold_prefill_steps"] = 0 if "prefill" in serving else _TRTLLM_HOLD_STEPS
    if str(row.get("speculative")).startswith("mtp"):
        serving["speculative"] = {
            "tokens": row.get("drafttokens") or _MTP_DRAFTS,
            "acceptance": _MTP_ACCEPTANCE,
        }
    for column, key in (
        ("maxbatchedtokens", "max_num_batched_tokens"),
        ("maxseqs", "max_num_seqs"),
        ("memoryutilization", "memory_utilization"),
    ):
        serving |= {key: row[column]} if stated(row, column) else {}
    return serving | serving_options(row)


def serving_options(row: Record) -> dict[str, str]:
    """Return the limits among the engine's flags in the column `options`."""
    flags = re.findall(r"--([\w-]+)[ =]([\d.]+)", str(row.get("options") or ""))
    return {_FLAGS[flag]: value for flag, value in flags if flag in _FLAGS}


def _pool(records: Records, row: Record, prefix: str) -> dict[str, Any]:
    def count(column: str) -> int:
        return (
            max(1, records.count(row, prefix + column))
            if stated(row, (prefix + column).replace("_", ""))
            else 1
        )

    ranks, groups, experts = (
        count("tensor_parallel"),
        count("attention_data_parallel"),
        count("expert_parallel"),
    )
    pool: dict[str, Any] = {"replicas": count("replicas"), "tensor_parallel": ranks}
    if groups > 1 and (ranks == 1 or experts != ranks * groups):
        pool |= {"tensor_parallel": ranks * groups, "data_parallel_attention": True}
    if experts > 1:
        pool["expert_parallel"] = experts
    if count("pipeline_parallel") > 1:
        pool["pipeline_parallel"] = count("pipeline_parallel")
    return pool
