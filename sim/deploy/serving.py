"""An engine's flags as the `serving` of a scenario."""

import re

from sim.deploy.draft import Draft, Settings, count, switch
from sim.deploy.evidence import SGLANG, Evidence, Given
from sim.deploy.hub_names import weight_dtype_in
from sim.errors import InputError
from sim.physics.kv import engine_layout, kv_copies, stored_layout
from sim.spec.scenario import Scenario
from sim.spec.serving import VLLM_2025, is_vllm_of_2025
from sim.units import parse_number

_ACCEPTANCE = 0.7
_KV_DTYPES = {"fp8": "fp8", "fp4": "fp4", "int8": "int8", "bf16|bfloat16": "bf16", "^(fp16|float16|half)": "fp16"}


def read_serving(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    sglang = evidence.engine is not None and evidence.engine.value == SGLANG
    if evidence.version and is_vllm_of_2025(evidence.version.value):
        draft.set("serving.engine", evidence.version, lambda _: VLLM_2025)
    elif evidence.engine:
        draft.set("serving.engine", evidence.engine)
    else:
        draft.assume("serving.engine", "vllm", "The engine is a current vLLM with its default settings.")
    _read_speculation(flags, draft)
    _read_parallelism(flags, draft, sglang=sglang)
    # SGLang's limits are for a whole replica, and vLLM's for each of its data-parallel ranks.
    schedulers = draft.scenario().serving.schedulers if sglang else 1
    mode, defaults = flags.take("performance-mode"), draft.scenario().serving
    for key in ("max_num_seqs", "max_num_batched_tokens"):
        if mode and mode.value == "throughput":
            draft.set(f"serving.{key}", mode._replace(value=2 * getattr(defaults, key)))
        if (given := flags.take(key.replace("_", "-"), count)) and given.value == -1:
            evidence.ignored.append(f"{given.source}: prefill without chunks is not modelled")
        else:
            draft.set(f"serving.{key}", given, lambda total: max(total // schedulers, min(total, 1)))
    draft.set("serving.block_size", flags.take("block-size", count))
    draft.set("serving.memory_utilization", flags.take("gpu-memory-utilization", parse_number))
    draft.set("serving.whole_windows", flags.is_on("disable-hybrid-kv-cache-manager"))
    draft.set("serving.checkpoint_tokens", flags.take("prefix-cache-retention-interval", count))
    _read_dtypes(flags, evidence, draft)


def _read_parallelism(flags: Settings, draft: Draft, *, sglang: bool) -> None:
    def size(name: str) -> Given | None:
        given = flags.take(f"{name}-parallel-size", count)
        return given if given and given.value != 1 else None

    tensor, data, experts = flags.take("tensor-parallel-size", count), size("data"), size("expert")
    draft.set("serving.tensor_parallel", tensor)
    draft.set("serving.pipeline_parallel", size("pipeline"))
    ranks, has_experts = draft.get("serving.tensor_parallel", 1), draft.scenario().model.experts is not None
    dealt_out, by_group = flags.is_on("enable-expert-parallel"), flags.is_on("enable-dp-attention")
    if (attention := flags.take("attn-dp-size", count)) and attention.value != 1:
        draft.set("serving.replicas", data, lambda copies: copies * draft.get("serving.replicas", 1))
        data = by_group = attention
    if data and not (by_group if sglang else has_experts):  # these are whole replicas behind one port
        draft.set("serving.replicas", data, lambda copies: copies * draft.get("serving.replicas", 1))
        data = None
    if data and data.value < 1:
        raise InputError(f"{data.source}: must be 1 or more; correct it")
    groups = data.value if data else 1
    whole = ranks if sglang else ranks * groups
    if has_experts:
        draft.set("serving.expert_parallel", experts or (dealt_out and dealt_out._replace(value=whole)))
    if data and groups == whole:
        draft.set("serving.tensor_parallel", data)
        draft.set("serving.data_parallel_attention", data, bool)
    elif data:
        draft.set("serving.tensor_parallel", data, lambda _: whole // groups)
        if draft.get("serving.expert_parallel") != whole:
            draft.assume(
                "serving.expert_parallel",
                whole,
                "The experts are dealt out over all groups of attention, since no other split of them is modelled.",
            )


def _read_dtypes(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    if (kv := flags.take("kv-cache-dtype")) and kv.value != "auto":
        dtype = next((dtype for mark, dtype in _KV_DTYPES.items() if re.search(mark, str(kv.value))), None)
        if dtype is None:
            raise InputError(f"{kv.source}: this type of KV is not known; give fp8, bfloat16 or auto")
        draft.set("serving.kv_dtype", kv._replace(value=dtype))
    if method := flags.take("quantization"):
        if dtype := weight_dtype_in(str(method.value)):
            draft.set("serving.weight_dtype", method._replace(value=dtype))
        elif "serving.weight_dtype" not in draft.values:
            evidence.ignored.append(
                f"{method.source}: it does not say how wide the weights are; set serving.weight_dtype"
            )


def _read_speculation(flags: Settings, draft: Draft) -> None:
    tokens, method = flags.take("num-speculative-tokens", count), flags.take("speculative-method")
    if tokens and tokens.value:
        draft.set("serving.speculative.tokens", tokens)
    elif method:
        draft.assume("serving.speculative.tokens", 3, "Three tokens are drafted in each step.")
    else:
        draft.values.pop("serving.speculative.acceptance", None)
        return
    if method and str(method.value).lower() in ("ngram", "suffix"):
        draft.set("serving.speculative.draft_layers", method._replace(value=0))
    if "serving.speculative.acceptance" not in draft.values:
        draft.assume("serving.speculative.acceptance", _ACCEPTANCE, f"{_ACCEPTANCE:.0%} of the drafts are kept.")


def rank_token_bytes(scenario: Scenario) -> float:
    """Return what one token of a replica's capacity takes on its fullest accelerator."""
    model, serving = scenario.model, scenario.serving
    return (
        stored_layout(scenario.model, scenario.serving).token_bytes
        * kv_copies(model, serving)
        * serving.stage_share(model.layers)
        / serving.ranks
    )


def read_capacity(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    """An engine states its capacity for one rank, or in the tokens of one group of attention."""
    scenario = draft.scenario()
    groups, block, path = scenario.serving.attention_groups, scenario.serving.block_size, "serving.kv_capacity_tokens"
    token_bytes, hybrid = rank_token_bytes(scenario), engine_layout(scenario).needs_snapshots
    blocks, logged_tokens = flags.take("num-gpu-blocks-override", count), flags.take("kv-tokens", count)
    memory = flags.take("kv-cache-memory-bytes", count)
    if gib := flags.take("rank-kv-gib", parse_number):
        memory = gib._replace(value=gib.value * 2**30)
    draft.set(path, memory, lambda size: int(size / token_bytes + 1e-6))
    if not hybrid:
        draft.set(path, blocks, lambda number: number * block * groups)
        draft.set(path, logged_tokens, lambda tokens: tokens * groups)
    elif counted := logged_tokens or blocks:
        evidence.ignored.append(f"{counted.source}: vLLM's count overstates a model with windows or recurrent layers")
    draft.set(path, flags.take("max-total-tokens", count), lambda tokens: tokens * groups)


def caches_prefixes(flags: Settings) -> bool:
    enabled, disabled = flags.take("enable-prefix-caching", switch), flags.is_on("disable-radix-cache")
    return not disabled and (enabled is None or bool(enabled.value))
