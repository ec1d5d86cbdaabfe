"""Each offloading product's settings as a connector and tiers. A tier's capacity is for all of a replica's ranks."""

from typing import Any

from sim.deploy.draft import Draft, Settings, count, switch
from sim.deploy.evidence import SGLANG, SIMPLE_OFFLOAD, STATED, Evidence, Given
from sim.deploy.flags import json_object
from sim.deploy.serving import rank_token_bytes
from sim.physics.ledger import memory_ledger
from sim.spec.catalog import load_connector
from sim.units import parse_number

GIB = 2**30
HOST = "cache.tiers.dram"
_LMCACHE_HOST_GIB = 5
_HICACHE_RATIO = 2
_SIMPLE_HOST_GIB = 8
_STORED_AS = {"obj": "objects", "p2p": "memory"}  # the types of vLLM's secondary tiers that are not files


def read_cache(flags: Settings, evidence: Evidence, draft: Draft) -> None:
    named, backend = flags.take("kv-connector"), flags.take("kv-offloading-backend")
    flags.take("kv-role")
    flags.take("kv-connector-module-path")
    if backend and backend.value == "lmcache" and not flags.take("kv-offloading-size"):
        backend = None  # vLLM offloads only if it is given a size, though this backend then ignores it
    connector = str(named.value) if named else ""
    sglang = evidence.engine is not None and evidence.engine.value == SGLANG
    settings = evidence.lmcache_file | evidence.lmcache  # its variables beat its file
    lmcache, server = Settings(settings), Settings(evidence.lmcache_server or {})
    if enabled := flags.is_on("enable-hierarchical-cache"):
        _hicache(flags, enabled, draft)
    elif connector == "LMCacheMPConnector" or (backend and backend.value == "lmcache"):
        _lmcache_server(server, (named or backend), draft)
    elif (
        connector.startswith("LMCacheConnector")
        or flags.is_on("enable-lmcache")
        or (settings and not evidence.launched and not named)
    ):
        _lmcache(lmcache, named or Given(None, "LMCache's settings"), draft)
    elif connector == "MooncakeStoreConnector" and named:
        _mooncake(flags, named, draft)
    elif connector == "SimpleCPUOffloadConnector" or (not named and flags.is_on(SIMPLE_OFFLOAD)):
        _simple_offloading(flags, named, draft)
    elif not sglang and connector in ("", "OffloadingConnector"):
        _offloading(flags, named, draft)
    elif named:
        evidence.unread.append(
            f"{named.source}: this connector is not modelled; add its tiers, or for disaggregation set serving.prefill"
        )
    evidence.ignored += [*lmcache.left(), *server.left()]


def _in(unit: str, factor: float = 1) -> Any:
    return lambda amount: f"{amount * factor:.12g} {unit}"


def _connector(name: str, named: Given | None, draft: Draft, changes: dict[str, Given | None]) -> None:
    usual = load_connector(name).to_dict()
    differing = {key: given for key, given in changes.items() if given and given.value != usual[key]}
    draft.set("cache.connector.base" if differing else "cache.connector", named, lambda _: name)
    for key, given in differing.items():
        draft.set(f"cache.connector.{key}", given)


def _unsized(medium: str, given: Given, draft: Draft) -> None:
    """A tier whose size the product is not told. The command that `export` prints says which it is, and how large."""
    if not any(
        path.startswith(("cache.tiers.nvme", "cache.tiers.remote")) and value.source.endswith(STATED)
        for path, value in draft.values.items()
    ):
        draft.set(f"cache.tiers.{medium}.medium", given, lambda _: medium)
        draft.assumed.append(f"The '{medium}' tier has the size and speed of the hardware profile's.")


def _offloading(flags: Settings, named: Given | None, draft: Draft) -> None:
    groups = draft.scenario().serving.attention_groups  # each has a host tier of its own
    size, exact = flags.take("kv-offloading-size", parse_number), flags.take("cpu-bytes-to-use", count)
    spec, lower = flags.take("spec-name"), flags.take("secondary-tiers")
    if not (size or exact or named):
        return
    chunk, host_blocks = flags.take("chunk-tokens", count), flags.take("num-cpu-blocks", count)
    if host_blocks and not (size or exact):  # as releases of 2025 were told the size
        scenario = draft.scenario()
        tokens = host_blocks.value * (chunk.value if chunk else scenario.serving.block_size)
        exact = host_blocks._replace(value=tokens * rank_token_bytes(scenario) * scenario.serving.accelerators / groups)
    draft.set(f"{HOST}.capacity", exact, _in("B", groups))
    draft.set(f"{HOST}.capacity", size, _in("GiB", groups))
    if spec and spec.value == "FSOffloadingSpec":
        flags.take("root-dir")
        _unsized("nvme", spec, draft)
    elif named and not (size or exact):
        _unsized("dram", named, draft)
    for tier in lower.value if lower and isinstance(lower.value, list) else ():
        assert lower
        _secondary_tier(json_object(lower._replace(value=tier)), lower, draft)
    if (threshold := flags.take("store-threshold", count)) and threshold.value > 1 and (size or exact):
        draft.set(f"{HOST}.admission", threshold, lambda _: "second_use")
    prompts_only, blocks = flags.take("offload-prompt-only", switch), flags.take("blocks-per-chunk", count)
    changes = {
        "stores_outputs": prompts_only and prompts_only._replace(value=not prompts_only.value),
        "chunk_tokens": blocks._replace(value=blocks.value * draft.scenario().serving.block_size) if blocks else chunk,
    }
    _connector("vllm", named or size, draft, changes)


def _secondary_tier(config: dict[str, Any], given: Given, draft: Draft) -> None:
    kind = str(config.get("type"))
    stated = [name for name in ("nvme", "remote") if f"cache.tiers.{name}.capacity" in draft.values]
    medium = "remote" if kind != "fs" or stated == ["remote"] else "nvme"
    _unsized(medium, given, draft)
    if kind in _STORED_AS:
        draft.set(f"cache.tiers.{medium}.stored_as", given, lambda _: _STORED_AS[kind])
    if type(threads := config.get("n_read_threads")) is int:
        draft.set(f"cache.tiers.{medium}.read_threads", given, lambda _: threads)


def _simple_offloading(flags: Settings, named: Given | None, draft: Draft) -> None:
    serving = draft.scenario().serving
    size, exact = flags.take("kv-offloading-size", parse_number), flags.take("cpu-bytes-to-use", count)
    per_rank = flags.take("cpu-bytes-to-use-per-rank", count)
    if not (size or named):
        return
    backend, disk_size = flags.take("kv-offload-backend"), flags.take("disk-capacity-bytes", count)
    on_disk = backend is not None and backend.value == "disk"
    tier = "cache.tiers.nvme" if on_disk else HOST
    if backend and on_disk:
        draft.set(f"{tier}.capacity", disk_size or backend._replace(value=100 * GIB), _in("B", serving.accelerators))
    else:
        default = Given(_SIMPLE_HOST_GIB * GIB, "vLLM's default cpu_bytes_to_use")
        draft.set(f"{tier}.capacity", exact or default, _in("B", serving.attention_groups))
        draft.set(f"{tier}.capacity", size, _in("GiB", serving.attention_groups))
        draft.set(f"{tier}.capacity", per_rank, _in("B", serving.accelerators))
    draft.set(f"{tier}.write", flags.is_on("lazy-offload"), lambda _: "back")
    _connector("vllm_simple", named or size, draft, {})


def _mooncake(flags: Settings, named: Given, draft: Draft) -> None:
    if f"{HOST}.capacity" not in draft.values:
        _unsized("remote", named, draft)
    _connector("mooncake", named, draft, {"stores_outputs": flags.take("save-decode-cache", switch)})


def _lmcache(settings: Settings, named: Given, draft: Draft) -> None:
    ranks = draft.scenario().serving.accelerators
    on_host, size = settings.take("local_cpu", switch), settings.take("max_local_cpu_size", parse_number)
    if on_host is None or on_host.value:
        if size is None:
            draft.assume(
                f"{HOST}.capacity",
                f"{_LMCACHE_HOST_GIB * ranks} GiB",
                f"LMCache has its default of {_LMCACHE_HOST_GIB} GiB a rank; import its config file, if it has one.",
            )
        draft.set(f"{HOST}.capacity", size, _in("GiB", ranks))
    disk, disk_size = settings.take("local_disk"), settings.take("max_local_disk_size", parse_number)
    if disk and disk_size and disk_size.value:
        draft.set("cache.tiers.nvme.capacity", disk_size, _in("GiB", ranks))
        draft.assumed.append(
            "LMCache's disk is as fast as the node's own drives. For a network volume, give its read_bandwidth."
        )
    if remote := settings.take("remote_url"):
        _unsized("remote", remote, draft)
    settings.take("config_file")
    layerwise, asynchronous = settings.is_on("use_layerwise"), settings.is_on("enable_async_loading")
    changes = {
        "chunk_tokens": settings.take("chunk_size", count),
        "stores_outputs": settings.take("save_decode_cache", switch),
        "load": layerwise._replace(value="layerwise")
        if layerwise
        else asynchronous and asynchronous._replace(value="async"),
    }
    _connector("lmcache", named, draft, changes)


def _lmcache_server(server: Settings, named: Given | None, draft: Draft) -> None:
    if (size := server.take("l1-size-gb", parse_number)) is None:
        draft.assume(
            f"{HOST}.medium",
            "dram",
            "The LMCache server has its share of the node's memory; import its command too, for its size.",
        )
    draft.set(f"{HOST}.capacity", size, _in("GiB"))
    if f"{HOST}.scope" not in draft.values:
        draft.assume(f"{HOST}.scope", "node", "Each node has one LMCache server, which its replicas share.")
    if adapter := server.take("l2-adapter"):
        _unsized("nvme" if str(json_object(adapter).get("type")).startswith("fs") else "remote", adapter, draft)
    server.take("eviction-policy")
    _connector("lmcache_server", named, draft, {"chunk_tokens": server.take("chunk-size", count)})


def _hicache(flags: Settings, enabled: Given, draft: Draft) -> None:
    scenario = draft.scenario()
    size, ratio = flags.take("hicache-size", parse_number), flags.take("hicache-ratio", parse_number)
    if size and size.value:
        draft.set(f"{HOST}.capacity", size, _in("GB", scenario.serving.accelerators))
    else:
        ledger = memory_ledger(scenario.model, scenario.hardware, scenario.serving)
        ratio = ratio or Given(_HICACHE_RATIO, "SGLang's default --hicache-ratio")
        draft.set(f"{HOST}.capacity", ratio, _in("B", ledger.capacity_bytes * ledger.kv_copies))
    if (write := flags.take("hicache-write-policy")) and write.value == "write_back":
        draft.set(f"{HOST}.write", write, lambda _: "back")
    elif write and write.value == "write_through_selective":
        draft.set(f"{HOST}.admission", write, lambda _: "second_use")
    if backend := flags.take("hicache-storage-backend"):
        _unsized("nvme" if backend.value in ("file", "fast_file") else "remote", backend, draft)
    if (mode := flags.take("hicache-host-memory-mode")) and mode.value == "buffer_only":
        draft.values = {path: given for path, given in draft.values.items() if not path.startswith(HOST)}
    policy = flags.take("hicache-storage-prefetch-policy")
    waits = policy._replace(value="unlimited") if policy and policy.value == "wait_complete" else None
    _connector("hicache", enabled, draft, {"staging_timeout": waits})
