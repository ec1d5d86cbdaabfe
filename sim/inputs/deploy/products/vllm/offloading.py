"""vLLM's OffloadingConnector."""

from typing import Any

from sim.inputs.deploy.draft import Draft, Settings, count, switch
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import TRANSFER, Given, json_object
from sim.inputs.deploy.products.vllm import tpu
from sim.inputs.deploy.tier_reading import HOST, add_unsized, in_unit, lower_medium, set_connector
from sim.inputs.deploy.tier_writing import FOLDERS, Tiers, gib
from sim.simulator.physics.kv import rank_token_bytes
from sim.units import SIZE, parse_number

# The types of its secondary tiers that are not files.
_STORED_AS = {"obj": "objects", "p2p": "memory"}


def read(flags: Settings, named: Given | None, evidence: Evidence, draft: Draft) -> None:
    scenario = draft.scenario()
    serving = scenario.serving.entry
    groups = serving.attention_groups  # each has a host tier of its own
    size, exact = (
        flags.take("kv-offloading-size", parse_number),
        flags.take("cpu-bytes-to-use", count),
    )
    spec, lower = flags.take("spec-name"), flags.take("secondary-tiers")
    if not (size or exact or named):
        return
    chunk, host_blocks = flags.take("chunk-tokens", count), flags.take("num-cpu-blocks", count)
    if host_blocks and not (size or exact):  # as releases of 2025 were told the size
        tokens = host_blocks.value * (chunk.value if chunk else serving.block_size)
        exact = host_blocks._replace(
            value=tokens * rank_token_bytes(scenario) * serving.accelerators / groups
        )
    draft.set(f"{HOST}.capacity", exact, in_unit("B", groups))
    draft.set(f"{HOST}.capacity", size, in_unit("GiB", groups))
    if spec and spec.value == "FSOffloadingSpec":
        flags.take("root-dir")
        add_unsized("nvme", spec, draft)
    elif named and not (size or exact):
        add_unsized("dram", named, draft)
    if lower:
        _read_secondary_tiers(lower, evidence, draft)
    if (
        (threshold := flags.take("store-threshold", count))
        and threshold.value > 1
        and (size or exact)
    ):
        draft.set(f"{HOST}.admission", threshold, lambda _: "second_use")
    prompts_only, blocks = (
        flags.take("offload-prompt-only", switch),
        flags.take("blocks-per-chunk", count),
    )
    changes = {
        "stores_outputs": prompts_only and prompts_only._replace(value=not prompts_only.value),
        "chunk_tokens": blocks._replace(value=blocks.value * serving.block_size)
        if blocks
        else chunk,
    }
    set_connector("vllm", named or size, draft, changes)


def _read_secondary_tiers(given: Given, evidence: Evidence, draft: Draft) -> None:
    taken: list[str] = []
    for item in given.value if isinstance(given.value, list) else [None]:
        config = json_object(given._replace(value=item))
        kind = str(config.get("type"))
        medium = lower_medium(kind == "fs", taken, draft)
        if medium in taken:
            evidence.unread.append(f"{given.source}: a second remote tier is left out; add it")
            continue
        taken.append(medium)
        add_unsized(medium, given, draft)
        if kind in _STORED_AS:
            draft.set(f"cache.tiers.{medium}.stored_as", given._replace(value=_STORED_AS[kind]))
        if type(threads := config.get("n_read_threads")) is int:
            draft.set(f"cache.tiers.{medium}.read_threads", given._replace(value=threads))


def write(tiers: Tiers) -> None:
    launch = tiers.launch
    if tiers.scenario.hardware.device.startswith("tpu"):
        tpu.write(tiers)
        return
    extra: dict[str, Any] = {}
    size = (
        tiers.replica_bytes("dram") / tiers.serving.attention_groups
        if "dram" in tiers.by_medium
        else None
    )
    if size:
        launch.note(
            "The host tier lies in /dev/shm, so a container needs a --shm-size above "
            f"{SIZE.short(size)}."
        )
    if tiers.lower:
        launch.note(
            "vLLM never evicts from a tier below host memory, so something else has to keep it in "
            "size."
        )
    elif tiers.unsaid.pop("dram.admission", None):  # it refuses this beside a lower tier
        extra["store_threshold"] = 2
    if tiers.unsaid.pop("connector.stores_outputs", None):
        extra["offload_prompt_only"] = False
    if chunk := tiers.unsaid.pop("connector.chunk_tokens", None):
        extra["blocks_per_chunk"] = max(1, chunk // tiers.serving.block_size)
    if size is None:
        extra |= {"spec_name": "FSOffloadingSpec", "root_dir": FOLDERS[tiers.lower[0]]}
        for medium in tiers.lower[1:]:
            launch.note(f"The {medium} tier is left out: without host memory there is only one.")
    elif tiers.lower:
        secondary = [_secondary_tier(tiers, medium) for medium in tiers.lower]
        extra |= {"spec_name": "TieringOffloadingSpec", "secondary_tiers": secondary}
    tiers.unsized(tiers.lower if size else tiers.lower[:1])
    if size and not (extra or launch.role or (launch.own and launch.own.named(TRANSFER))):
        launch.command.add("--kv-offloading-size", gib(size))
    else:
        launch.add_connector(
            "OffloadingConnector", ({"cpu_bytes_to_use": round(size)} if size else {}) | extra
        )


def _secondary_tier(tiers: Tiers, medium: str) -> dict[str, Any]:
    if tiers.by_medium[medium].stored_as == "objects":
        del tiers.unsaid[f"{medium}.stored_as"]
        return {
            "type": "obj",
            "store_config": {"bucket": "kv", "endpoint_override": "localhost:9000"},
        }
    config: dict[str, Any] = {"type": "fs", "root_dir": FOLDERS[medium]}
    if threads := tiers.unsaid.pop(f"{medium}.read_threads", None):
        config |= {"n_read_threads": threads, "n_write_threads": threads}
    return config
