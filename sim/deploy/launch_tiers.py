"""A scenario's tiers as the flags and variables of an offloading product."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from sim.deploy.evidence import SGLANG
from sim.deploy.tiers import GIB
from sim.physics.storage import stored_as
from sim.physics.topology import Topology
from sim.spec import catalog
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier
from sim.units import SIZE

_FOLDERS = {"nvme": "/mnt/nvme/kv", "remote": "/mnt/shared/kv"}
_STAGING_BYTES = 16 * GIB  # for a product that cannot do without host memory
_BEHAVIOUR = ("chunk_tokens", "stores_outputs", "load", "store")


@dataclass
class Launch:
    engine: str
    words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    server: list[str] = field(default_factory=list)  # a command that starts first
    beside: dict[str, Any] = field(default_factory=dict)  # keys of the scenario that no flag can carry
    notes: list[str] = field(default_factory=list)

    def add(self, *words: object) -> None:
        self.words += map(str, words)

    def add_over_one(self, sizes: dict[str, int]) -> None:
        self.add(*(word for flag, size in sizes.items() if size > 1 for word in (flag, size)))

    def add_connector(self, name: str, extra: dict[str, Any] | None = None, module: str | None = None) -> None:
        keys = {"kv_connector_module_path": module, "kv_connector_extra_config": extra}
        config = {"kv_connector": name, "kv_role": "kv_both"} | {key: value for key, value in keys.items() if value}
        self.add("--kv-transfer-config", json.dumps(config, separators=(",", ":")))


class _Tiers:
    """The first tier of each medium, and what a product has not yet been told about them."""

    def __init__(self, scenario: Scenario, product: str, launch: Launch) -> None:
        self.scenario, self.launch, self.serving = scenario, launch, scenario.serving
        self.by_medium: dict[str, Tier] = {}
        self.unsaid: dict[str, Any] = {}
        usual, connector = catalog.load_connector(product), scenario.cache.connector_in_use
        if not connector.is_ideal:
            self.unsaid = {
                f"connector.{key}": getattr(connector, key)
                for key in _BEHAVIOUR
                if getattr(connector, key) != getattr(usual, key)
            }
        for name, tier in scenario.cache.tiers.items():
            if tier.medium in self.by_medium or tier.medium == "direct" or not tier.capacity_bytes:
                launch.notes.append(f"The tier '{name}' has no counterpart, and is left out.")
                continue
            self.by_medium[tier.medium] = tier
            plain = {
                "placement": "inclusive",
                "admission": "always",
                "eviction": None,
                "in_place": False,
                "compression": None,
                "write_buffer": None,
                "banks": None,
                "ttl_s": math.inf,
                "read_threads": None,
            }
            self.unsaid |= {
                f"{tier.medium}.{key.removesuffix('_s')}": getattr(tier, key)
                for key, value in plain.items()
                if getattr(tier, key) != value
            }
            if tier.stored_as and tier.stored_as != stored_as(tier.model_copy(update={"stored_as": None}), usual):
                self.unsaid[f"{tier.medium}.stored_as"] = tier.stored_as
            self.unsaid |= {f"{tier.medium}.write": "back"} if tier.writes_back else {}
        self.lower = [medium for medium in self.by_medium if medium != "dram"]

    def replica_bytes(self, medium: str) -> float:
        """Return one replica's share of a tier."""
        tier = self.by_medium[medium]
        if tier.is_unlimited:
            hardware = self.scenario.hardware
            self.launch.notes.append(
                f"An unlimited {medium} tier cannot be launched, so it is given the replica's share of a node's."
            )
            node_bytes = hardware.host_memory.capacity_bytes if medium == "dram" else hardware.nvme.capacity_bytes
            return node_bytes * self.serving.accelerators / hardware.accelerators_per_node
        sharing = self.serving.fleet_replicas / Topology(self.scenario).instances(tier)
        if sharing > 1:
            self.launch.notes.append(
                f"Replicas cannot share the {medium} tier in this product, so each is given its part."
            )
        return tier.capacity_bytes / sharing

    def staging_bytes(self) -> float:
        if "dram" in self.by_medium:
            return self.replica_bytes("dram")
        self.launch.notes.append(
            f"The product needs host memory to stage in, and is given {SIZE.exact(_STAGING_BYTES)}."
        )
        return _STAGING_BYTES

    def state_beside(self, medium: str) -> None:
        """Put a tier's size and scope into the command's closing comment."""
        tier = self.by_medium[medium]
        self.launch.beside[f"cache.tiers.{medium}.capacity"] = SIZE.exact(tier.capacity_bytes).replace(" ", "")
        self.launch.beside[f"cache.tiers.{medium}.scope"] = tier.scope

    def unsized(self, mediums: list[str]) -> None:
        for medium in mediums:
            tier = self.by_medium[medium]
            self.state_beside(medium)
            self.launch.notes.append(
                f"The {medium} tier's size has no flag, and its place in the command is an example: "
                f"give it {SIZE.short(tier.capacity_bytes)} for each {tier.scope}."
            )


def add_tiers(scenario: Scenario, product: str, launch: Launch) -> None:
    if product not in _PRODUCTS:
        native = "hicache" if launch.engine == SGLANG else "vllm"
        launch.notes.append(
            f"The connector '{product}' cannot be exported, so the command uses '{native}'; simulate that one too."
        )
        product = native
    tiers = _Tiers(scenario, product, launch)
    if tiers.by_medium:
        _PRODUCTS[product](tiers, launch)
    launch.notes += [f"The tier or connector setting `{key}` has no counterpart." for key in tiers.unsaid]


def _gib(size_bytes: float) -> str:
    return f"{size_bytes / GIB:.7g}"


def _offloading(tiers: _Tiers, launch: Launch) -> None:
    extra: dict[str, Any] = {}
    size = tiers.replica_bytes("dram") / tiers.serving.attention_groups if "dram" in tiers.by_medium else None
    if size:
        launch.notes.append(
            f"The host tier lies in /dev/shm, so a container needs a --shm-size above {SIZE.short(size)}."
        )
    if tiers.lower:
        launch.notes.append(
            "vLLM never evicts from a tier below host memory, so something else has to keep it in size."
        )
    elif tiers.unsaid.pop("dram.admission", None):  # it refuses this beside a lower tier
        extra["store_threshold"] = 2
    if tiers.unsaid.pop("connector.stores_outputs", None):
        extra["offload_prompt_only"] = False
    if chunk := tiers.unsaid.pop("connector.chunk_tokens", None):
        extra["blocks_per_chunk"] = max(1, chunk // tiers.serving.block_size)
    if size is None:
        extra |= {"spec_name": "FSOffloadingSpec", "root_dir": _FOLDERS[tiers.lower[0]]}
        launch.notes += [
            f"The {medium} tier is left out: without host memory there is only one." for medium in tiers.lower[1:]
        ]
    elif tiers.lower:
        extra |= {
            "spec_name": "TieringOffloadingSpec",
            "secondary_tiers": [_secondary_tier(tiers, medium) for medium in tiers.lower],
        }
    tiers.unsized(tiers.lower if size else tiers.lower[:1])
    if size and not extra:
        launch.add("--kv-offloading-size", _gib(size))
    else:
        launch.add_connector("OffloadingConnector", ({"cpu_bytes_to_use": round(size)} if size else {}) | extra)


def _secondary_tier(tiers: _Tiers, medium: str) -> dict[str, Any]:
    tier = tiers.by_medium[medium]
    if tier.stored_as == "objects":
        del tiers.unsaid[f"{medium}.stored_as"]
        return {"type": "obj", "store_config": {"bucket": "kv", "endpoint_override": "localhost:9000"}}
    config: dict[str, Any] = {"type": "fs", "root_dir": _FOLDERS[medium]}
    if threads := tiers.unsaid.pop(f"{medium}.read_threads", None):
        config |= {"n_read_threads": threads, "n_write_threads": threads}
    return config


def _only_one(tiers: _Tiers, launch: Launch, mediums: tuple[str, ...]) -> str | None:
    """Return the first of `mediums` that the scenario has, for a product with a single tier."""
    used = next((medium for medium in mediums if medium in tiers.by_medium), None)
    launch.notes += [
        f"The {medium} tier is left out: this product has one tier." for medium in tiers.by_medium if medium != used
    ]
    return used


def _simple_offloading(tiers: _Tiers, launch: Launch) -> None:
    if (medium := _only_one(tiers, launch, ("dram", "nvme"))) is None:
        return
    rank_bytes = round(tiers.replica_bytes(medium) / tiers.serving.accelerators)
    extra: dict[str, Any] = {"cpu_bytes_to_use_per_rank": rank_bytes}
    if medium == "nvme":
        extra = {"kv_offload_backend": "disk", "disk_path": _FOLDERS[medium], "disk_capacity_bytes": rank_bytes}
    if tiers.unsaid.pop(f"{medium}.write", None):
        extra["lazy_offload"] = True
    launch.add_connector("SimpleCPUOffloadConnector", extra)


def _mooncake(tiers: _Tiers, launch: Launch) -> None:
    if (medium := _only_one(tiers, launch, ("remote", "dram"))) is None:
        return
    tier = tiers.by_medium[medium]
    launch.variables["MOONCAKE_CONFIG_PATH"] = "mooncake.json"
    tiers.state_beside(medium)
    accelerators = tiers.serving.fleet_accelerators / Topology(tiers.scenario).instances(tier)
    segment_bytes = (
        tiers.replica_bytes(medium) / tiers.serving.accelerators
        if tier.is_unlimited
        else tier.capacity_bytes / accelerators
    )
    launch.notes.append(
        f"Start one mooncake_master for each {tier.scope}. In mooncake.json give its master_server_address, a "
        f"metadata_server, and a global_segment_size of {round(segment_bytes)}, which each accelerator's host adds."
    )
    stores_outputs = tiers.unsaid.pop("connector.stores_outputs", None)
    launch.add_connector("MooncakeStoreConnector", {"save_decode_cache": True} if stores_outputs else None)


def _lmcache(tiers: _Tiers, launch: Launch) -> None:
    ranks, variables = tiers.serving.accelerators, launch.variables
    variables["LMCACHE_CHUNK_SIZE"] = str(tiers.unsaid.pop("connector.chunk_tokens", None) or 256)
    variables["LMCACHE_LOCAL_CPU"] = str("dram" in tiers.by_medium)
    variables["LMCACHE_MAX_LOCAL_CPU_SIZE"] = _gib(tiers.staging_bytes() / ranks)
    if "nvme" in tiers.by_medium:
        variables |= {
            "LMCACHE_LOCAL_DISK": _FOLDERS["nvme"],
            "LMCACHE_MAX_LOCAL_DISK_SIZE": _gib(tiers.replica_bytes("nvme") / ranks),
        }
    if "remote" in tiers.by_medium:
        variables["LMCACHE_REMOTE_URL"] = f"fs://localhost:0{_FOLDERS['remote']}"
        variables["PYTHONHASHSEED"] = "0"  # or else each replica hashes chunks in its own way, and none are shared
        tiers.unsized(["remote"])
    if tiers.scenario.model.recurrent:
        launch.notes.append("LMCache inside the engine does not start with recurrent layers; use `lmcache_server`.")
    if tiers.unsaid.pop("connector.stores_outputs", None):
        variables["LMCACHE_SAVE_DECODE_CACHE"] = "True"
    if load := tiers.unsaid.pop("connector.load", None):
        variables["LMCACHE_USE_LAYERWISE" if load == "layerwise" else "LMCACHE_ENABLE_ASYNC_LOADING"] = "True"
    if launch.engine == SGLANG:
        launch.add("--enable-lmcache")
        launch.notes.append("SGLang reaches LMCache through its server: start one, and give its `mp_host`.")
    else:
        launch.add_connector("LMCacheConnectorV1Dynamic", module="lmcache.integration.vllm.lmcache_connector_v1")


def _lmcache_server(tiers: _Tiers, launch: Launch) -> None:
    host = tiers.by_medium.get("dram")
    size = host.capacity_bytes if host and not host.is_unlimited else tiers.staging_bytes()
    launch.server = ["lmcache", "server", "--l1-size-gb", _gib(size), "--eviction-policy", "LRU"]
    launch.beside["cache.tiers.dram.scope"] = scope = host.scope if host else "replica"
    launch.notes.append(
        f"Start one LMCache server for each {scope}; where several share a node, give each its own port."
    )
    if chunk := tiers.unsaid.pop("connector.chunk_tokens", None):
        launch.server += ["--chunk-size", str(chunk)]
    for medium in tiers.lower:
        launch.server += [
            "--l2-adapter",
            json.dumps({"type": "fs", "base_path": _FOLDERS[medium]}, separators=(",", ":")),
        ]
    tiers.unsized(tiers.lower)
    launch.add_connector("LMCacheMPConnector")
    launch.notes.append(
        "This connector fails to import with vLLM 0.36.0 and LMCache 0.5.7.post1; use releases that match."
    )


def _hicache(tiers: _Tiers, launch: Launch) -> None:
    rank_gb = tiers.staging_bytes() / tiers.serving.accelerators / 1e9
    launch.add("--enable-hierarchical-cache", "--hicache-size", whole_gb := max(1, round(rank_gb)))
    if abs(whole_gb - rank_gb) > 1e-6:
        launch.notes.append(
            f"--hicache-size takes whole gigabytes for each rank, so {rank_gb:.4g} is rounded to {whole_gb}."
        )
    if tiers.unsaid.pop("dram.write", None):
        launch.add("--hicache-write-policy", "write_back")
    elif tiers.unsaid.pop("dram.admission", None):
        launch.add("--hicache-write-policy", "write_through_selective")
    if tiers.lower:
        launch.add("--hicache-storage-backend", "file" if tiers.lower[0] == "nvme" else "mooncake")
        if tiers.lower[0] == "remote":
            launch.notes.append("Start Mooncake's master, and give its address in MOONCAKE_MASTER.")
        else:
            launch.notes.append("Files are never evicted unless SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE is set.")
        tiers.unsized(tiers.lower[:1])
        launch.notes += [
            f"The {medium} tier is left out: HiCache has one tier below host memory." for medium in tiers.lower[1:]
        ]


_PRODUCTS = {
    "vllm": _offloading,
    "vllm_simple": _simple_offloading,
    "mooncake": _mooncake,
    "lmcache": _lmcache,
    "lmcache_server": _lmcache_server,
    "hicache": _hicache,
}
