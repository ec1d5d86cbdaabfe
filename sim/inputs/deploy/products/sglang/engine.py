"""The flags of SGLang's server."""

from sim.inputs.deploy.draft import Draft, Settings
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.launch import PREFILL, Launch
from sim.inputs.deploy.products.lmcache import in_process, server
from sim.inputs.deploy.products.sglang import hicache
from sim.inputs.deploy.split import Split, over_one

PROGRAM = ["python", "-m", "sglang.launch_server"]
CONNECTORS = {"hicache": hicache.write, "lmcache_server": server.write_for_sglang}


def read_split(flags: Settings, tensor_ranks: int, has_experts: bool) -> Split:
    data, groups = over_one(flags, "data-parallel-size"), over_one(flags, "attn-dp-size")
    experts, dealt_out = (
        over_one(flags, "expert-parallel-size"),
        flags.is_on("enable-expert-parallel"),
    )
    if flags.is_on("enable-dp-attention") and not groups:  # as releases before 1.0 were told
        data, groups = None, data
    experts = experts or (dealt_out and dealt_out._replace(value=tensor_ranks))
    return Split(tensor_ranks, groups, experts if has_experts else None, data)


def read_cache(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    if (
        (role := flags.take("disaggregation-mode"))
        and role.value != "null"
        and PREFILL not in evidence.commands
    ):
        evidence.unread.append(
            f"{role.source}: this is one of two pools; import the other too, or set serving.prefill"
        )
    if enabled := flags.is_on("enable-hierarchical-cache"):
        hicache.read(flags, enabled, draft)
    elif enabled := flags.is_on("enable-lmcache"):
        if flags.take("lmcache-config-file") or evidence.lmcache_server:
            server.read(enabled, evidence, draft)
        else:  # as releases before 1.0 had it
            in_process.read(enabled, evidence, draft)


def write(launch: Launch, checkpoint: str) -> None:
    serving, command = launch.scenario.serving, launch.command
    command.add("--model-path", checkpoint)
    launch.add_quantization()
    if dtype := launch.kv_dtype({"fp8": "fp8_e4m3", "bf16": "bfloat16"}):
        command.add("--kv-cache-dtype", dtype)
    launch.add_unless(1, "--tp-size", serving.ranks)
    launch.add_unless(1, "--attn-dp-size", serving.attention_groups)
    launch.add_unless(1, "--ep-size", serving.expert_parallel)
    launch.add_unless(1, "--pp-size", serving.pipeline_parallel)
    _write_limits(launch)
    if serving.whole_windows:
        launch.note("serving.whole_windows is not exported for SGLang.")
    if drafts := serving.speculative:
        command.add("--speculative-algorithm", "EAGLE" if drafts.draft_layers else "NGRAM")
        command.add("--speculative-num-steps", drafts.tokens)
        command.add("--speculative-eagle-topk", 1)
        command.add("--speculative-num-draft-tokens", drafts.tokens + 1)
    if not launch.scenario.policies[0].caches:
        command.add("--disable-radix-cache")


def _write_limits(launch: Launch) -> None:
    """Its limits are for a whole replica, over all of its schedulers."""
    serving, defaults = launch.scenario.serving, launch.defaults()
    is_usual_chunk = serving.max_num_batched_tokens == defaults["max_num_batched_tokens"]
    beside_chunk = (
        defaults
        if is_usual_chunk
        else launch.defaults(max_num_batched_tokens=serving.max_num_batched_tokens)
    )
    launch.add_unless(
        beside_chunk["memory_utilization"], "--mem-fraction-static", serving.memory_utilization
    )
    launch.add_unless(defaults["block_size"], "--page-size", serving.block_size)
    for flag, key in (
        ("--max-running-requests", "max_num_seqs"),
        ("--chunked-prefill-size", "max_num_batched_tokens"),
    ):
        launch.add_unless(
            defaults[key] * serving.schedulers, flag, getattr(serving, key) * serving.schedulers
        )
    if serving.kv_capacity_tokens:
        launch.command.add(
            "--max-total-tokens", serving.kv_capacity_tokens // serving.attention_groups
        )


def finish(launch: Launch) -> None:
    if launch.role:
        launch.command.add("--disaggregation-mode", launch.role)
        launch.note(
            "The two pools need the package mooncake-transfer-engine, and SGLang's router with "
            "--pd-disaggregation. On one machine, give each its own --port."
        )
