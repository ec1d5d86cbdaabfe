"""An engine's flags as the `serving` of a scenario."""

import re

from sim.errors import InputError
from sim.inputs.deploy.draft import Draft, Settings, count, switch
from sim.inputs.deploy.evidence import SGLANG, Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.hub_names import weight_dtype_in
from sim.inputs.deploy.products.engines import ENGINES
from sim.inputs.deploy.split import over_one, set_split
from sim.inputs.spec.serving import VLLM_2025, is_vllm_of_2025
from sim.simulator.physics.kv import engine_layout, rank_token_bytes
from sim.units import parse_number

_ACCEPTANCE = 0.7
_KV_DTYPES = {
    "fp8": "fp8",
    "fp4": "fp4",
    "int8": "int8",
    "bf16|bfloat16": "bf16",
    "^(fp16|float16|half)": "fp16",
}


def read_serving(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    if evidence.version and is_vllm_of_2025(evidence.version.value):
        draft.set("serving.engine", evidence.version, lambda _: VLLM_2025)
    elif evidence.engine:
        draft.set("serving.engine", evidence.engine)
    else:
        draft.assume(
            "serving.engine", "vllm", "The engine is a current vLLM with its default settings."
        )
    _read_speculation(flags, draft)
    _read_split(flags, "serving", evidence, draft)
    # SGLang's limits are for a whole replica, and vLLM's for each of its data-parallel ranks.
    schedulers = draft.scenario().serving.schedulers if evidence.product == SGLANG else 1
    mode, defaults = flags.take("performance-mode"), draft.scenario().serving
    for key in ("max_num_seqs", "max_num_batched_tokens"):
        if mode and mode.value == "throughput":
            draft.set(f"serving.{key}", mode._replace(value=2 * getattr(defaults, key)))
        if (given := flags.take(key.replace("_", "-"), count)) and given.value == -1:
            evidence.ignored.append(f"{given.source}: prefill without chunks is not modelled")
        else:
            draft.set(
                f"serving.{key}", given, lambda total: max(total // schedulers, min(total, 1))
            )
    draft.set("serving.block_size", flags.take("block-size", count))
    draft.set("serving.memory_utilization", flags.take("gpu-memory-utilization", parse_number))
    draft.set("serving.whole_windows", flags.is_on("disable-hybrid-kv-cache-manager"))
    draft.set("serving.checkpoint_tokens", flags.take("prefix-cache-retention-interval", count))
    _read_dtypes(flags, evidence, draft)


def read_prefill_pool(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    """Only its shape and its token budget may differ from those of the pool that decodes."""
    draft.values.setdefault("serving.prefill.replicas", Given(1, "the command that prefills"))
    draft.set("serving.prefill.tensor_parallel", Given(1, "the engine's default"))
    _read_split(flags, "serving.prefill", evidence, draft)
    schedulers = draft.scenario().serving.entry.schedulers if evidence.product == SGLANG else 1
    if (budget := flags.take("max-num-batched-tokens", count)) and budget.value > 0:
        draft.set(
            "serving.prefill.max_num_batched_tokens",
            budget,
            lambda total: max(1, total // schedulers),
        )


def _read_split(flags: Settings, pool: str, evidence: Evidence, draft: Draft) -> None:
    draft.set(f"{pool}.tensor_parallel", flags.take("tensor-parallel-size", count))
    draft.set(f"{pool}.pipeline_parallel", over_one(flags, "pipeline-parallel-size"))
    ranks, has_experts = (
        draft.get(f"{pool}.tensor_parallel", 1),
        draft.scenario().model.experts is not None,
    )
    set_split(ENGINES[evidence.product].read_split(flags, ranks, has_experts), pool, draft)


def _read_dtypes(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    if (kv := flags.take("kv-cache-dtype")) and kv.value != "auto":
        dtype = next(
            (dtype for mark, dtype in _KV_DTYPES.items() if re.search(mark, str(kv.value))), None
        )
        if dtype is None:
            raise InputError(
                f"{kv.source}: this type of KV is not known; give fp8, bfloat16 or auto"
            )
        draft.set("serving.kv_dtype", kv._replace(value=dtype))
    if method := flags.take("quantization"):
        if dtype := weight_dtype_in(str(method.value)):
            draft.set("serving.weight_dtype", method._replace(value=dtype))
        elif "serving.weight_dtype" not in draft.values:
            evidence.ignored.append(
                f"{method.source}: it does not say how wide the weights are; set "
                "serving.weight_dtype"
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
        draft.assume(
            "serving.speculative.acceptance",
            _ACCEPTANCE,
            f"{_ACCEPTANCE:.0%} of the drafts are kept.",
        )


def read_capacity(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    """An engine states its capacity for one rank, or in the tokens of one group of attention."""
    scenario = draft.scenario()
    groups, block, path = (
        scenario.serving.attention_groups,
        scenario.serving.block_size,
        "serving.kv_capacity_tokens",
    )
    token_bytes, hybrid = rank_token_bytes(scenario), engine_layout(scenario).needs_snapshots
    blocks, logged_tokens = (
        flags.take("num-gpu-blocks-override", count),
        flags.take("kv-tokens", count),
    )
    memory = flags.take("kv-cache-memory-bytes", count)
    if gib := flags.take("rank-kv-gib", parse_number):
        memory = gib._replace(value=gib.value * 2**30)
    draft.set(path, memory, lambda size: int(size / token_bytes + 1e-6))
    if not hybrid:
        draft.set(path, blocks, lambda number: number * block * groups)
        draft.set(path, logged_tokens, lambda tokens: tokens * groups)
    elif counted := logged_tokens or blocks:
        evidence.ignored.append(
            f"{counted.source}: vLLM's count overstates a model with windows or recurrent layers"
        )
    draft.set(path, flags.take("max-total-tokens", count), lambda tokens: tokens * groups)


def caches_prefixes(flags: Settings) -> bool:
    enabled, disabled = (
        flags.take("enable-prefix-caching", switch),
        flags.is_on("disable-radix-cache"),
    )
    return not disabled and (enabled is None or bool(enabled.value))
