"""The launch command of one policy, in its product's own units."""

import json
import math
import re
import shlex
from dataclasses import dataclass
from typing import Any

from sim.deploy.evidence import BESIDE, SGLANG, VLLM
from sim.deploy.hub_names import HUB_NAMES
from sim.deploy.launch_tiers import Launch, add_tiers
from sim.deploy.serving import rank_token_bytes
from sim.errors import BadKey, InputError, quoted, suggest
from sim.physics.kv import engine_layout
from sim.physics.ledger import memory_ledger
from sim.spec import catalog
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.serving import ROUTER_NAMES

_QUANTIZATION = {"fp8": "fp8", "fp4": "modelopt_fp4", "int4": "awq"}
_LEDGER_MARGIN = 2  # `auto` does no harm where the whole context fits after all
_ONLY_IN_VLLM = ("vllm", "vllm_simple", "mooncake", "lmcache_server")


@dataclass
class ExportResult:
    policy: str
    command: str
    notes: list[str]  # what has no counterpart in the product

    def to_dict(self) -> dict[str, Any]:
        return {"policy": self.policy, "command": self.command, "notes": self.notes}


def export(scenario: Scenario, policy: str | None = None) -> ExportResult:
    """The command that starts one replica under a policy: by default, the first that has the scenario's tiers."""
    chosen = _policy(scenario, policy)
    own = scenario.only(chosen)
    own = own.tuned(serving=own.serving.entry)
    product = re.sub(r" \(changed\)$", "", own.cache.connector_in_use.name) if own.cache.tiers else None
    simulated = own.serving.traits.program or VLLM
    engine = SGLANG if product == "hicache" else VLLM if product in _ONLY_IN_VLLM else simulated
    launch = Launch(engine)
    if own.serving.traits.program is None:
        launch.notes.append(
            f"No command is written for the engine {own.serving.traits.name}. This one is for {engine}."
        )
    elif own.serving.engine != engine:
        launch.notes.append(
            f"The command is for {engine}, and the figures were not simulated with serving.engine: {engine}."
        )
    _add_model(own, launch)
    (_add_sglang if engine == SGLANG else _add_vllm)(own, launch)
    if not chosen.caches:
        launch.add("--disable-radix-cache" if engine == SGLANG else "--no-enable-prefix-caching")
    if product:
        add_tiers(own, product, launch)
    _add_fleet(own, chosen, launch)
    words = [*(f"{name}={shlex.quote(value)}" for name, value in launch.variables.items()), shlex.join(launch.words)]
    lines = [*([f"{shlex.join(launch.server)} &"] if launch.server else []), " ".join(words)]
    lines += [f"{BESIDE} {' '.join(f'{key}={value}' for key, value in launch.beside.items())}"] if launch.beside else []
    return ExportResult(chosen.name, "\n".join(lines), launch.notes)


def _policy(scenario: Scenario, name: str | None) -> Policy:
    if name is None:
        return max(
            scenario.policies, key=lambda p: (p.cache is None, p.loads and bool(scenario.cache_of(p).tiers), p.caches)
        )
    names = [policy.name for policy in scenario.policies]
    if name not in names:
        raise InputError(f"policy: the scenario has none named {quoted(name)}; {suggest(name, names)}")
    return scenario.policy_named(name)


def _add_model(scenario: Scenario, launch: Launch) -> None:
    model, serving = scenario.model, scenario.serving
    name = HUB_NAMES.get(model.name)
    if name is None:
        name = model.name if not model.name.startswith("-") else f"./{model.name}"
        launch.notes.append(
            "The model is not in the catalog, so put its hub name or its folder in the place of its name."
        )
    launch.add(
        *(("python", "-m", "sglang.launch_server", "--model-path") if launch.engine == SGLANG else ("vllm", "serve")),
        name,
    )
    if serving.weight_dtype != model.weight_dtype:
        if method := _QUANTIZATION.get(serving.weight_dtype):
            launch.add("--quantization", method)
        else:
            launch.beside["serving.weight_dtype"] = serving.weight_dtype
        if serving.weight_dtype == "fp8":
            launch.notes.append(
                "The engine quantizes the weights as it starts; name an FP8 checkpoint if you have one."
            )
        else:
            launch.notes.append(f"Weights in {serving.weight_dtype} need a checkpoint that has them; name that one.")
    if serving.kv_dtype != (model.kv_dtype or "bf16"):
        names = {"fp8": "fp8_e4m3" if launch.engine == SGLANG else "fp8", "bf16": "bfloat16"}
        if serving.kv_dtype in names:
            launch.add("--kv-cache-dtype", names[serving.kv_dtype])
        elif serving.kv_dtype == "fp16":
            launch.notes.append("KV keeps the model's own 16-bit type, which has the same size as fp16.")
        else:
            launch.notes.append(f"KV in {serving.kv_dtype} has no flag.")


def _add_vllm(scenario: Scenario, launch: Launch) -> None:
    serving = scenario.serving
    groups = serving.attention_groups if scenario.model.experts else 1
    if groups != serving.attention_groups:
        launch.notes.append("vLLM has data-parallel attention only for a model with experts.")
    launch.add("--tensor-parallel-size", serving.ranks // groups)
    launch.add_over_one({"--data-parallel-size": groups, "--pipeline-parallel-size": serving.pipeline_parallel})
    if serving.expert_parallel > 1:
        launch.add("--enable-expert-parallel")
        if serving.expert_parallel < serving.ranks:
            launch.notes.append(
                f"vLLM deals the experts out over all {serving.ranks} ranks, not {serving.expert_parallel}."
            )
    if serving.memory_utilization < 1:  # 1 is the default, which vLLM refuses beside --kv-cache-memory-bytes
        launch.add("--gpu-memory-utilization", serving.memory_utilization)
    launch.add("--block-size", serving.block_size)
    launch.add("--max-num-seqs", serving.max_num_seqs, "--max-num-batched-tokens", serving.max_num_batched_tokens)
    if serving.kv_capacity_tokens:
        launch.add("--kv-cache-memory-bytes", math.ceil(serving.kv_capacity_tokens * rank_token_bytes(scenario)))
    if serving.whole_windows:
        launch.add("--disable-hybrid-kv-cache-manager")
    if scenario.model.recurrent and serving.checkpoint_tokens:
        launch.notes.append("vLLM keeps no periodic checkpoints of recurrent state; simulate checkpoint_tokens: 0.")
    _add_longest_context(scenario, launch)
    if drafts := serving.speculative:
        config = {"method": "mtp" if drafts.draft_layers else "ngram", "num_speculative_tokens": drafts.tokens}
        launch.add("--speculative-config", json.dumps(config, separators=(",", ":")))


def _add_longest_context(scenario: Scenario, launch: Launch) -> None:
    """vLLM refuses to start unless one request of the model's whole context fits its KV memory."""
    context = scenario.model.context_tokens
    try:
        room_bytes = memory_ledger(scenario.model, scenario.hardware, scenario.serving).sequence_limit_bytes
    except BadKey as error:
        launch.notes.append(f"It will not start, since {error}.")
        return
    if context and engine_layout(scenario).bytes(context) * _LEDGER_MARGIN > room_bytes:
        launch.add("--max-model-len", "auto")


def _add_sglang(scenario: Scenario, launch: Launch) -> None:
    serving = scenario.serving
    launch.add("--tp-size", serving.ranks)
    launch.add_over_one(
        {
            "--attn-dp-size": serving.attention_groups,
            "--ep-size": serving.expert_parallel,
            "--pp-size": serving.pipeline_parallel,
        }
    )
    launch.add("--mem-fraction-static", serving.memory_utilization, "--page-size", serving.block_size)
    launch.add("--max-running-requests", serving.max_num_seqs * serving.schedulers)
    launch.add("--chunked-prefill-size", serving.max_num_batched_tokens * serving.schedulers)
    if serving.kv_capacity_tokens:
        launch.add("--max-total-tokens", serving.kv_capacity_tokens // serving.attention_groups)
    if serving.whole_windows:
        launch.notes.append("serving.whole_windows is not exported for SGLang.")
    if drafts := serving.speculative:
        launch.add(
            "--speculative-algorithm",
            "EAGLE" if drafts.draft_layers else "NGRAM",
            "--speculative-num-steps",
            drafts.tokens,
        )
        launch.add("--speculative-eagle-topk", 1, "--speculative-num-draft-tokens", drafts.tokens + 1)


def _add_fleet(scenario: Scenario, policy: Policy, launch: Launch) -> None:
    serving, notes = scenario.serving, launch.notes
    if scenario.hardware.name in catalog.names(catalog.HARDWARE):
        launch.beside = {"hardware": scenario.hardware.name, **launch.beside}
    if serving.replicas > 1:
        launch.beside["serving.replicas"] = serving.replicas
        if serving.routing.kind in ROUTER_NAMES:
            launch.beside["serving.routing"] = serving.routing.kind
        ideal = (
            ", which has perfect knowledge; llm-d's precise index is nearest"
            if serving.routing.kind == "prefix_aware"
            else ""
        )
        notes.append(
            f"Start {serving.replicas} of these behind a router. The figures are for '{serving.routing.kind}'{ideal}."
        )
    if serving.accelerators > scenario.hardware.accelerators_per_node:
        notes.append("A replica spans nodes, so add the flags that give each node its rank and the others' addresses.")
    if serving.prefilling_replicas:
        notes.append(
            "This is a replica that prefills. The decode pool, and the connector between the two, are not exported."
        )
    if drafts := serving.speculative:
        launch.beside["serving.speculative.acceptance"] = drafts.acceptance
        if drafts.draft_layers:
            notes.append("The drafts come from the model's own MTP layer; for a model without one, name a draft model.")
    if policy.loads and policy.kind != "load" and scenario.cache.tiers:
        notes.append(f"The product loads every hit, as the policy 'load' does; '{policy.kind}' has no counterpart.")
    asked = {
        "prefetch": policy.prefetch,
        "lookahead": policy.lookahead_s,
        "overlap": policy.overlap,
        "peers": policy.peers,
    }
    asked |= {
        "cache.eviction": scenario.cache.eviction.kind != "lru",
        "serving.hold_prefill_steps": serving.hold_prefill_steps,
    }
    notes += [f"`{key}` has no counterpart." for key, value in asked.items() if value]
