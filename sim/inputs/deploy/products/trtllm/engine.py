"""The flags of `trtllm-serve`, and its file of further options."""

import json
from typing import Any

from sim.inputs.deploy.draft import Draft, Settings, count, switch
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import MODEL, Flag, Given, canonical
from sim.inputs.deploy.launch import PREFILL, Launch
from sim.inputs.deploy.split import Split, over_one
from sim.inputs.deploy.tier_reading import HOST, in_unit, set_connector
from sim.inputs.deploy.tier_writing import Tiers

PROGRAM = ["trtllm-serve"]
OPTION_KEYS = {
    "kv_cache_config",
    "enable_attention_dp",
    "cuda_graph_config",
    "cache_transceiver_config",
}
_KV_KEYS = {
    "dtype": "kv-cache-dtype",
    "max_tokens": "max-total-tokens",
    "enable_block_reuse": "enable-prefix-caching",
}


def read_options(data: dict[str, Any], file: str) -> dict[str, Given]:
    kv = data["kv_cache_config"] if isinstance(data.get("kv_cache_config"), dict) else {}
    settings = {
        canonical(key): Given(value, f"{file}: {key}")
        for key, value in data.items()
        if value is not kv
    }
    return settings | {
        _KV_KEYS.get(key) or canonical(key): Given(value, f"{file}: {key}")
        for key, value in kv.items()
    }


def read_split(flags: Settings, tensor_ranks: int, has_experts: bool) -> Split:
    by_rank, experts = flags.is_on("enable-attention-dp"), over_one(flags, "expert-parallel-size")
    return Split(
        tensor_ranks,
        by_rank and by_rank._replace(value=tensor_ranks),
        experts if has_experts else None,
        None,
    )


def read_cache(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    if not ((chunked := flags.take("enable-chunked-prefill", switch)) and chunked.value):
        draft.assumed.append(
            "Prefills are chunked, though nothing turns that on: no other way is modelled."
        )
    if (size := flags.take("host-cache-size", count)) and size.value:
        draft.set(
            f"{HOST}.capacity", size, in_unit("B", draft.scenario().serving.entry.accelerators)
        )
        draft.assumed.append("host_cache_size is for each rank.")
        set_connector("trtllm", size, draft, {})


def write(launch: Launch, checkpoint: str) -> None:
    serving, defaults = launch.scenario.serving, launch.defaults()
    launch.command.flags.append(Flag(MODEL, "", (checkpoint,)))
    launch.add_quantization()
    launch.add_unless(1, "--tp_size", serving.ranks)
    launch.add_unless(1, "--ep_size", serving.expert_parallel)
    launch.add_unless(1, "--pp_size", serving.pipeline_parallel)
    launch.add_unless(defaults["max_num_seqs"], "--max_batch_size", serving.max_num_seqs)
    launch.add_unless(
        defaults["max_num_batched_tokens"], "--max_num_tokens", serving.max_num_batched_tokens
    )
    kv = {
        "dtype": launch.kv_dtype({"fp8": "fp8", "fp4": "nvfp4"}),
        "max_tokens": serving.kv_capacity_tokens
        and serving.kv_capacity_tokens // serving.attention_groups,
        "enable_block_reuse": None if launch.scenario.policies[0].caches else False,
    }
    for option, key in (
        ("tokens_per_block", "block_size"),
        ("free_gpu_memory_fraction", "memory_utilization"),
    ):
        kv[option] = None if getattr(serving, key) == defaults[key] else getattr(serving, key)
    launch.options = {
        "enable_chunked_prefill": True,
        "kv_cache_config": {k: v for k, v in kv.items() if v is not None},
    }
    if serving.attention_groups > 1:
        launch.options["enable_attention_dp"] = True
    if serving.speculative or serving.whole_windows or 1 < serving.attention_groups < serving.ranks:
        launch.note(
            "Speculation, whole windows and groups of several ranks are not exported for "
            "TensorRT-LLM."
        )


def _write_host_cache(tiers: Tiers) -> None:
    if tiers.only_one(("dram",)):
        rank_bytes = round(tiers.replica_bytes("dram") / tiers.serving.accelerators)
        tiers.launch.options["kv_cache_config"]["host_cache_size"] = rank_bytes


CONNECTORS = {"trtllm": _write_host_cache}


def finish(launch: Launch) -> None:
    if launch.role:
        launch.options["cache_transceiver_config"] = {"backend": "DEFAULT"}
        launch.note(
            "Start `trtllm-serve disaggregated` in front, with the addresses of the two pools in "
            "its file."
        )
    name = "trtllm-prefill.yaml" if launch.role == PREFILL else "trtllm.yaml"
    launch.remarks.files[name] = json.dumps(launch.options)
    launch.command.add("--extra_llm_api_options", name)
