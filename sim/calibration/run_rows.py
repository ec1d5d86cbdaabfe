"""What the columns of a table of closed-loop runs say about the fleet, the engine and the row's worth."""

import math
import re
from typing import Any

from sim.files.records import Record, Records
from sim.spec.serving import VLLM_2025, is_vllm_of_2025

# Protocol A does not record the KV type. Its script says FP8; on the H100 the runs fill memory where
# 16-bit KV would, and on these two where FP8 would.
_PROTOCOL_A_FP8_KV = {("llama-3.1-70b", "h200"), ("llama-3.1-70b", "b200")}
_HARMLESS_FLAGS = re.compile(r"source_says_\d+_gpus|mean_input_\d+_output_\d+")
# An assumption, for random prompts. DeepSeek's report on V3 has 85 to 90% for a first draft on real text.
_MTP_ACCEPTANCE = 0.7
_TRTLLM_HOLD_STEPS = 60  # an assumption, after the `timeout_iters` of its attention_dp_config


def stated(row: Record, key: str) -> bool:
    return str(row.get(key) or "").lower() not in ("", "unknown", "default")


def serving_of(records: Records, row: Record, clients: int) -> dict[str, Any]:
    """vLLM of no stated release or under a protocol, and any engine but it and SGLang, count as vLLM of 2025."""
    serving = _pool(records, row, "")
    groups = serving["tensor_parallel"] if serving.get("data_parallel_attention") else 1
    serving["max_num_seqs"] = max(
        1, math.ceil(clients / serving["replicas"] / (groups if "expert_parallel" in serving else 1))
    )
    if stated(row, "prefillreplicas"):
        serving["prefill"] = _pool(records, row, "prefill_")
    if stated(row, "engine") or stated(row, "protocol"):
        serving["engine"] = VLLM_2025
    if str(row.get("engine")).lower().startswith("sglang"):
        serving["engine"] = "sglang"
    elif str(row.get("engine")).lower() == "vllm" and stated(row, "engineversion") and not stated(row, "protocol"):
        serving["engine"] = VLLM_2025 if is_vllm_of_2025(str(row.get("engineversion"))) else "vllm"
    elif str(row.get("engine")).lower() == "trtllm" and groups > 1 and "expert_parallel" in serving:
        serving["hold_prefill_steps"] = 0 if "prefill" in serving else _TRTLLM_HOLD_STEPS
    pair = (str(row.get("model")).lower(), str(row.get("hardware")).lower())
    if str(row.get("protocol")).upper() == "A" and (pair in _PROTOCOL_A_FP8_KV or "mode" in row):
        serving["kv_dtype"] = "fp8"
    if str(row.get("speculative")).startswith("mtp"):
        # These are the draft lengths of InferenceX's scripts.
        serving["speculative"] = {"tokens": 1 if groups > 1 else 3, "acceptance": _MTP_ACCEPTANCE}
    for column, key in (
        ("maxbatchedtokens", "max_num_batched_tokens"),
        ("maxseqs", "max_num_seqs"),
        ("memoryutilization", "memory_utilization"),
    ):
        serving |= {key: row[column]} if stated(row, column) else {}
    return serving


def _pool(records: Records, row: Record, prefix: str) -> dict[str, Any]:
    def count(column: str) -> int:
        return max(1, records.count(row, prefix + column)) if stated(row, (prefix + column).replace("_", "")) else 1

    ranks, groups, experts = count("tensor_parallel"), count("attention_data_parallel"), count("expert_parallel")
    pool: dict[str, Any] = {"replicas": count("replicas"), "tensor_parallel": ranks}
    if groups > 1 and (ranks == 1 or experts != ranks * groups):
        pool |= {"tensor_parallel": ranks * groups, "data_parallel_attention": True}
    if experts > 1:
        pool["expert_parallel"] = experts
    if count("pipeline_parallel") > 1:
        pool["pipeline_parallel"] = count("pipeline_parallel")
    return pool


def doubt_of(row: Record) -> str | None:
    if stated(row, "flag") and not _HARMLESS_FLAGS.fullmatch(str(row["flag"])):
        return str(row["flag"])
    # Half of the published disaggregated set-ups speculate, and few of the others.
    return "speculation unknown" if row.get("speculative") == "unknown" and stated(row, "prefillreplicas") else None
