"""The flags of `vllm serve`."""

import math

from sim.errors import BadKey
from sim.inputs.deploy.draft import Draft, Settings, count
from sim.inputs.deploy.evidence import SIMPLE_OFFLOAD, Evidence
from sim.inputs.deploy.flags import MODEL, Flag, Given, compact, json_object, set_flag
from sim.inputs.deploy.launch import PREFILL, Launch
from sim.inputs.deploy.products.lmcache import in_process, server
from sim.inputs.deploy.products.vllm import mooncake, offloading, simple, tpu
from sim.inputs.deploy.split import Split, over_one
from sim.simulator.physics.kv import engine_layout, rank_token_bytes
from sim.simulator.physics.ledger import memory_ledger

PROGRAM = ["vllm", "serve"]
CONNECTORS = {
    "vllm": offloading.write,
    "vllm_simple": simple.write,
    "mooncake": mooncake.write,
    "lmcache": in_process.write,
    "lmcache_server": server.write_for_vllm,
}
_HANDS_OVER = (
    "NixlConnector",
    "P2pNcclConnector",
    "MooncakeConnector",
    "MoRIIOConnector",
    "TPUConnector",
)
_LEDGER_MARGIN = 2  # `auto` does no harm where the whole context fits after all


def read_split(flags: Settings, tensor_ranks: int, has_experts: bool) -> Split:
    data, dealt_out = over_one(flags, "data-parallel-size"), flags.is_on("enable-expert-parallel")
    if not has_experts:
        return Split(tensor_ranks, None, None, data)
    ranks = tensor_ranks * (data.value if data else 1)
    return Split(ranks, data, dealt_out and dealt_out._replace(value=ranks), None)


def read_cache(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    named, backend = _offloading_connector(flags, evidence), flags.take("kv-offloading-backend")
    flags.take("kv-role")
    flags.take("kv-connector-module-path")
    if backend and backend.value == "lmcache" and not flags.take("kv-offloading-size"):
        # vLLM offloads only if it is given a size, though this backend then ignores it.
        backend = None
    connector = str(named.value) if named else ""
    has_settings = evidence.lmcache or evidence.lmcache_file
    if connector == "LMCacheMPConnector" or (backend and backend.value == "lmcache"):
        server.read(named or backend, evidence, draft)
    elif connector.startswith("LMCacheConnector") or (
        has_settings and not evidence.commands and not named
    ):
        in_process.read(named or Given(None, "LMCache's settings"), evidence, draft)
    elif connector == "SimpleCPUOffloadConnector" or (not named and flags.is_on(SIMPLE_OFFLOAD)):
        simple.read(flags, named, draft)
    elif named is None or connector == "OffloadingConnector":
        offloading.read(flags, named, evidence, draft)
    elif connector == "MooncakeStoreConnector":
        mooncake.read(flags, named, evidence, draft)
    elif connector == tpu.CONNECTOR:
        tpu.read(flags, named, draft)
    elif connector in _HANDS_OVER:
        evidence.unread.append(
            f"{named.source}: this is one of two pools; import the other too, or set "
            "serving.prefill"
        )
    else:
        evidence.unread.append(f"{named.source}: this connector is not modelled; add its tiers")


def _offloading_connector(flags: Settings, evidence: Evidence) -> Given | None:
    """Pass over the connector between two pools, and give the keys of one within a MultiConnector
    to `flags`.
    """
    named = flags.take("kv-connector")
    if named and named.value == "MultiConnector" and (listed := flags.take("connectors")):
        items = listed.value if isinstance(listed.value, list) else [None]
        configs = [json_object(listed._replace(value=item)) for item in items]
        others = [config for config in configs if config.get("kv_connector") not in _HANDS_OVER]
        is_half = len(others) < len(configs) and PREFILL not in evidence.commands
        if len(others) > 1 or is_half:
            evidence.unread.append(
                f"{listed.source}: only the first connector that offloads is read"
            )
        inner: dict[str, Given] = {}
        set_flag(inner, "kv-transfer-config", listed._replace(value=others[0] if others else {}))
        flags.update(inner)
        named = flags.take("kv-connector")
    return None if named and named.value in _HANDS_OVER and PREFILL in evidence.commands else named


def write(launch: Launch, checkpoint: str) -> None:
    scenario, command = launch.scenario, launch.command
    serving, defaults = scenario.serving, launch.defaults()
    command.flags.append(Flag(MODEL, "", (checkpoint,)))
    launch.add_quantization()
    if dtype := launch.kv_dtype({"fp8": "fp8", "bf16": "bfloat16"}):
        command.add("--kv-cache-dtype", dtype)
    _write_split(launch)
    if serving.kv_capacity_tokens:
        command.add(
            "--kv-cache-memory-bytes",
            math.ceil(serving.kv_capacity_tokens * rank_token_bytes(scenario)),
        )
    # It refuses 1 beside a size in bytes.
    if serving.memory_utilization < 1 or not serving.kv_capacity_tokens:
        launch.add_unless(
            defaults["memory_utilization"], "--gpu-memory-utilization", serving.memory_utilization
        )
    for key in ("block_size", "max_num_seqs", "max_num_batched_tokens"):
        launch.add_unless(defaults[key], f"--{key.replace('_', '-')}", getattr(serving, key))
    if serving.whole_windows:
        command.add("--disable-hybrid-kv-cache-manager")
    if scenario.model.recurrent and serving.checkpoint_tokens:
        launch.note(
            "vLLM keeps no periodic checkpoints of recurrent state; simulate checkpoint_tokens: 0."
        )
    _write_longest_context(launch)
    if drafts := serving.speculative:
        config = {
            "method": "mtp" if drafts.draft_layers else "ngram",
            "num_speculative_tokens": drafts.tokens,
        }
        command.add("--speculative-config", compact(config))
    if not scenario.policies[0].caches:
        command.add("--no-enable-prefix-caching")


def finish(launch: Launch) -> None:
    """vLLM takes one connector, which may hold several."""
    connectors = launch.connectors
    if launch.role:
        role = "kv_producer" if launch.role == PREFILL else "kv_consumer"
        connectors = [{"kv_connector": "NixlConnector", "kv_role": role}, *connectors]
        launch.note(
            "The two pools need the package nixl, and a proxy that sends each request to both, "
            "such as llm-d's. On one machine, give each its own --port and "
            "VLLM_NIXL_SIDE_CHANNEL_PORT."
        )
    if len(connectors) > 1:
        several = {
            "kv_connector": "MultiConnector",
            "kv_connector_extra_config": {"connectors": connectors},
        }
        connectors = [connectors[0] | several]
    if connectors:
        launch.command.add("--kv-transfer-config", compact(connectors[0]))


def _write_split(launch: Launch) -> None:
    serving = launch.scenario.serving
    groups = serving.attention_groups if launch.scenario.model.experts else 1
    if groups != serving.attention_groups:
        launch.note("vLLM has data-parallel attention only for a model with experts.")
    launch.add_unless(1, "--tensor-parallel-size", serving.ranks // groups)
    if groups > 1:
        launch.command.add("--data-parallel-size", groups)
    launch.add_unless(1, "--pipeline-parallel-size", serving.pipeline_parallel)
    if serving.expert_parallel > 1:
        launch.command.add("--enable-expert-parallel")
        if serving.expert_parallel < serving.ranks:
            launch.note(
                f"vLLM deals the experts out over all {serving.ranks} ranks, not "
                f"{serving.expert_parallel}."
            )


def _write_longest_context(launch: Launch) -> None:
    """vLLM refuses to start unless one request of the longest context fits its KV memory."""
    scenario = launch.scenario
    try:
        room_bytes = memory_ledger(
            scenario.model, scenario.hardware, scenario.serving
        ).sequence_limit_bytes
    except BadKey as error:
        launch.note(f"It will not start, since {error}.")
        return
    context, margin = scenario.model.context_tokens, _LEDGER_MARGIN
    if own := launch.own and launch.own.value("max-model-len"):
        try:
            context, margin = count(own), 1
        except ValueError:  # auto, or a variable
            return
    if context and engine_layout(scenario).bytes(context) * margin > room_bytes:
        launch.command.add("--max-model-len", "auto")
