"""Import and export the flags of `vllm serve`."""

import math

from sim.errors import BadKey
from sim.inputs.deploy.draft import Draft
from sim.inputs.deploy.evidence import SIMPLE_OFFLOAD_VARIABLE, Evidence
from sim.inputs.deploy.flag_names import KV_TRANSFER_CONFIG, MODEL
from sim.inputs.deploy.flags import (
    Flag,
    SourcedValue,
    add_setting,
    compact_json,
    require_json_objects,
)
from sim.inputs.deploy.invocation import PREFILL
from sim.inputs.deploy.launch import Launch
from sim.inputs.deploy.products.lmcache import in_process as lmcache_in_process
from sim.inputs.deploy.products.lmcache import server as lmcache_server
from sim.inputs.deploy.products.vllm import mooncake, offloading, simple, tpu
from sim.inputs.deploy.settings import Settings, parse_flag_count
from sim.inputs.deploy.split import Split, take_parallel_size
from sim.simulator.physics.kv import engine_layout, rank_token_bytes
from sim.simulator.physics.ledger import memory_ledger

PROGRAM = ["vllm", "serve"]
CONNECTORS = {
    "vllm": offloading.write,
    "vllm_simple": simple.write,
    "mooncake": mooncake.write,
    "lmcache": lmcache_in_process.write,
    "lmcache_server": lmcache_server.write_for_vllm,
}
# These connectors hand KV over from a prefill pool to a decode pool. They do not offload it.
_HANDOFF_CONNECTORS = (
    "NixlConnector",
    "P2pNcclConnector",
    "MooncakeConnector",
    "MoRIIOConnector",
    "TPUConnector",
)
# The KV memory is only an estimate, so `--max-model-len auto` is added unless the longest context
# fits this many times over. The flag does no harm if the context fits after all.
_CONTEXT_SAFETY_FACTOR = 2


def read_split(flags: Settings, tensor_ranks: int, has_experts: bool) -> Split:
    """Read data parallelism as replicas of a dense model, or as attention groups of an MoE."""
    data_parallel = take_parallel_size(flags, "data-parallel-size")
    expert_parallel = flags.take_if_on("enable-expert-parallel")
    if not has_experts:
        return Split(tensor_ranks, replicas=data_parallel)
    ranks = tensor_ranks
    if data_parallel:
        ranks *= data_parallel.value
    expert_ranks = expert_parallel.with_value(ranks) if expert_parallel else None
    return Split(ranks, attention_groups=data_parallel, expert_ranks=expert_ranks)


def read_cache(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    connector = _take_offloading_connector(flags, evidence)
    lmcache_backend = _take_lmcache_backend(flags)
    # These two need no modelling. Taking them keeps them off the list of ignored flags.
    flags.take("kv-role")
    flags.take("kv-connector-module-path")

    has_lmcache_settings = bool(evidence.lmcache_variables or evidence.lmcache_config)
    # Without a connector flag, LMCache's own settings, a variable or --kv-offloading-size may still
    # turn offloading on.
    if lmcache_backend:
        lmcache_server.read(connector or lmcache_backend, evidence, draft)
    elif connector:
        _read_connector(connector, flags, evidence, draft)
    elif has_lmcache_settings and not evidence.commands:
        lmcache_in_process.read(SourcedValue(None, "LMCache's settings"), evidence, draft)
    elif flags.take_if_on(SIMPLE_OFFLOAD_VARIABLE):
        simple.read(flags, connector=None, draft=draft)
    else:
        offloading.read(flags, connector=None, evidence=evidence, draft=draft)


def _read_connector(
    connector: SourcedValue, flags: Settings, evidence: Evidence, draft: Draft
) -> None:
    name = str(connector.value)
    if name == "LMCacheMPConnector":
        lmcache_server.read(connector, evidence, draft)
    elif name.startswith("LMCacheConnector"):
        lmcache_in_process.read(connector, evidence, draft)
    elif name == "SimpleCPUOffloadConnector":
        simple.read(flags, connector, draft)
    elif name == "OffloadingConnector":
        offloading.read(flags, connector, evidence, draft)
    elif name == "MooncakeStoreConnector":
        mooncake.read(flags, connector, evidence, draft)
    elif name == tpu.CONNECTOR:
        tpu.read(flags, connector, draft)
    elif name in _HANDOFF_CONNECTORS:
        evidence.unread.append(
            f"{connector.source}: this is one of two pools; import the other too, or set "
            "serving.prefill"
        )
    else:
        evidence.unread.append(f"{connector.source}: this connector is not modelled; add its tiers")


def _take_lmcache_backend(flags: Settings) -> SourcedValue | None:
    """Return --kv-offloading-backend if it turns LMCache's server mode on."""
    backend = flags.take("kv-offloading-backend")
    if backend is None or backend.value != "lmcache":
        return None
    # vLLM offloads only if it is given a size, even though this backend then ignores the size.
    if flags.take("kv-offloading-size") is None:
        return None
    return backend


def _take_offloading_connector(flags: Settings, evidence: Evidence) -> SourcedValue | None:
    """Return the connector's name, unless it only hands KV over between two imported pools."""
    connector = flags.take("kv-connector")
    if connector and connector.value == "MultiConnector":
        inner_connectors = flags.take("connectors")
        if inner_connectors:
            flags.update(_unwrap_multi_connector(inner_connectors, evidence))
            connector = flags.take("kv-connector")
    if connector and connector.value in _HANDOFF_CONNECTORS and PREFILL in evidence.commands:
        return None
    return connector


def _unwrap_multi_connector(
    connectors: SourcedValue, evidence: Evidence
) -> dict[str, SourcedValue]:
    """Return the settings of the first offloading connector inside a MultiConnector."""
    configs = require_json_objects(connectors)
    offloading_configs = [
        config for config in configs if config.get("kv_connector") not in _HANDOFF_CONNECTORS
    ]
    has_handoff = len(offloading_configs) < len(configs)
    lacks_other_pool = has_handoff and PREFILL not in evidence.commands
    if len(offloading_configs) > 1 or lacks_other_pool:
        evidence.unread.append(
            f"{connectors.source}: only the first connector that offloads is read"
        )
    settings: dict[str, SourcedValue] = {}
    if offloading_configs:
        add_setting(settings, KV_TRANSFER_CONFIG, connectors.with_value(offloading_configs[0]))
    return settings


def write(launch: Launch, checkpoint: str) -> None:
    scenario = launch.scenario
    serving = scenario.serving
    command = launch.command
    command.flags.append(Flag(MODEL, spelling="", values=(checkpoint,)))
    launch.add_quantization()
    kv_dtype = launch.kv_dtype_name({"fp8": "fp8", "bf16": "bfloat16"})
    if kv_dtype:
        command.add("--kv-cache-dtype", kv_dtype)
    _write_parallelism(launch)
    _write_limits(launch)
    if serving.whole_windows:
        command.add("--disable-hybrid-kv-cache-manager")
    if scenario.model.recurrent and serving.checkpoint_tokens:
        launch.note(
            "vLLM keeps no periodic checkpoints of recurrent state; simulate checkpoint_tokens: 0."
        )
    _write_max_model_len(launch)
    if serving.speculative:
        config = {
            "method": "mtp" if serving.speculative.draft_layers else "ngram",
            "num_speculative_tokens": serving.speculative.tokens,
        }
        command.add("--speculative-config", compact_json(config))
    if not launch.caches_prefixes:
        command.add("--no-enable-prefix-caching")


def finish(launch: Launch) -> None:
    """Write --kv-transfer-config. It takes one connector, so several go in a MultiConnector."""
    connectors = launch.vllm_connectors
    if launch.role:
        kv_role = "kv_producer" if launch.role == PREFILL else "kv_consumer"
        connectors = [{"kv_connector": "NixlConnector", "kv_role": kv_role}, *connectors]
        launch.note(
            "The two pools need the package nixl, and a proxy that sends each request to both, "
            "such as llm-d's. On one machine, give each its own --port and "
            "VLLM_NIXL_SIDE_CHANNEL_PORT."
        )
    if not connectors:
        return
    config = dict(connectors[0])
    if len(connectors) > 1:
        config["kv_connector"] = "MultiConnector"
        config["kv_connector_extra_config"] = {"connectors": connectors}
    launch.command.add("--kv-transfer-config", compact_json(config))


def _write_parallelism(launch: Launch) -> None:
    serving = launch.scenario.serving
    groups = serving.attention_groups
    if groups > 1 and not launch.scenario.model.experts:
        launch.note("vLLM has data-parallel attention only for a model with experts.")
        groups = 1
    launch.add_unless_default("--tensor-parallel-size", serving.ranks // groups, default=1)
    if groups > 1:
        launch.command.add("--data-parallel-size", groups)
    launch.add_unless_default("--pipeline-parallel-size", serving.pipeline_parallel, default=1)
    if serving.expert_parallel > 1:
        launch.command.add("--enable-expert-parallel")
        if serving.expert_parallel < serving.ranks:
            launch.note(
                f"vLLM deals the experts out over all {serving.ranks} ranks, not "
                f"{serving.expert_parallel}."
            )


def _write_limits(launch: Launch) -> None:
    serving = launch.scenario.serving
    defaults = launch.engine_defaults()
    if serving.kv_capacity_tokens:
        rank_bytes = math.ceil(serving.kv_capacity_tokens * rank_token_bytes(launch.scenario))
        launch.command.add("--kv-cache-memory-bytes", rank_bytes)
    # vLLM refuses a utilization of 1 together with a size in bytes.
    if serving.memory_utilization < 1 or not serving.kv_capacity_tokens:
        launch.add_unless_default(
            "--gpu-memory-utilization",
            serving.memory_utilization,
            default=defaults["memory_utilization"],
        )
    for key in ("block_size", "max_num_seqs", "max_num_batched_tokens"):
        spelling = "--" + key.replace("_", "-")
        launch.add_unless_default(spelling, getattr(serving, key), default=defaults[key])


def _write_max_model_len(launch: Launch) -> None:
    """Let vLLM shorten the context if needed. It will not start unless the longest one fits."""
    scenario = launch.scenario
    try:
        ledger = memory_ledger(scenario.model, scenario.hardware, scenario.serving)
    except BadKey as error:
        launch.note(f"It will not start, since {error}.")
        return

    context_tokens = scenario.model.context_tokens
    safety_factor = _CONTEXT_SAFETY_FACTOR
    user_limit = launch.user_command.value("max-model-len") if launch.user_command else None
    if user_limit:
        try:
            context_tokens = parse_flag_count(user_limit)
        except ValueError:  # the user's limit is `auto`, or a variable
            return
        safety_factor = 1  # the user's limit is replaced only if it clearly does not fit
    if not context_tokens:
        return
    context_bytes = engine_layout(scenario).bytes(context_tokens)
    if context_bytes * safety_factor > ledger.sequence_limit_bytes:
        launch.command.add("--max-model-len", "auto")
