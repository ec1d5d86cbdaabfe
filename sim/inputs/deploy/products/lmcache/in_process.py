"""LMCache inside vLLM's process, which takes its settings from variables and from a file."""

from sim.inputs.deploy.draft import Draft, Settings, count, switch
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.tier_reading import HOST, add_unsized, in_unit, set_connector
from sim.inputs.deploy.tier_writing import FOLDERS, Tiers, gib
from sim.inputs.spec.catalog import load_connector
from sim.inputs.spec.serving import VLLM_2025
from sim.units import parse_number

_HOST_GIB = 5


def read(named: Given, evidence: Evidence, draft: Draft) -> None:
    settings = Settings(evidence.lmcache_file | evidence.lmcache)  # its variables beat its file
    ranks = draft.scenario().serving.entry.accelerators
    on_host, size = (
        settings.take("local_cpu", switch),
        settings.take("max_local_cpu_size", parse_number),
    )
    if on_host is None or on_host.value:
        if size is None:
            why = f"LMCache has its default of {_HOST_GIB} GiB a rank."
            draft.assume(f"{HOST}.capacity", f"{_HOST_GIB * ranks} GiB", why)
        draft.set(f"{HOST}.capacity", size, in_unit("GiB", ranks))
    disk, disk_size = (
        settings.take("local_disk"),
        settings.take("max_local_disk_size", parse_number),
    )
    if disk and disk_size and disk_size.value:
        draft.set("cache.tiers.nvme.capacity", disk_size, in_unit("GiB", ranks))
    if remote := settings.take("remote_url"):
        add_unsized("remote", remote, draft)
    if (file := settings.take("config_file")) and not evidence.lmcache_file:
        evidence.unread.append(f"{file.source}: it names a file of settings; import that too")
    layerwise, asynchronous = (
        settings.is_on("use_layerwise"),
        settings.is_on("enable_async_loading"),
    )
    load = asynchronous and asynchronous._replace(value="async")
    changes = {
        "chunk_tokens": settings.take("chunk_size", count),
        "stores_outputs": settings.take("save_decode_cache", switch),
        "load": layerwise._replace(value="layerwise") if layerwise else load,
    }
    set_connector("lmcache", named, draft, changes)
    evidence.lmcache, evidence.lmcache_file = settings.rest(), {}


def write(tiers: Tiers) -> None:
    launch = tiers.launch
    ranks, variables = tiers.serving.accelerators, launch.command.variables
    chunk = tiers.unsaid.pop("connector.chunk_tokens", None)
    if chunk or "LMCACHE_CHUNK_SIZE" in launch.stated:
        variables["LMCACHE_CHUNK_SIZE"] = str(chunk or load_connector("lmcache").chunk_tokens)
    if "dram" not in tiers.by_medium or "LMCACHE_LOCAL_CPU" in launch.stated:
        variables["LMCACHE_LOCAL_CPU"] = str("dram" in tiers.by_medium)
    variables["LMCACHE_MAX_LOCAL_CPU_SIZE"] = gib(tiers.staging_bytes() / ranks)
    if "nvme" in tiers.by_medium:
        variables["LMCACHE_LOCAL_DISK"] = FOLDERS["nvme"]
        variables["LMCACHE_MAX_LOCAL_DISK_SIZE"] = gib(tiers.replica_bytes("nvme") / ranks)
    if "remote" in tiers.by_medium:
        variables["LMCACHE_REMOTE_URL"] = f"fs://localhost:0{FOLDERS['remote']}"
        # Or else each replica hashes chunks in its own way, and none are shared.
        variables["PYTHONHASHSEED"] = "0"
        tiers.unsized(["remote"])
    if tiers.scenario.model.recurrent:
        launch.note(
            "LMCache inside the engine does not start with recurrent layers; use `lmcache_server`."
        )
    if tiers.unsaid.pop("connector.stores_outputs", None):
        variables["LMCACHE_SAVE_DECODE_CACHE"] = "True"
    if load := tiers.unsaid.pop("connector.load", None):
        variables[
            "LMCACHE_USE_LAYERWISE" if load == "layerwise" else "LMCACHE_ENABLE_ASYNC_LOADING"
        ] = "True"
    if tiers.serving.engine == VLLM_2025:
        launch.add_connector("LMCacheConnectorV1")
    else:  # that one no longer imports
        launch.add_connector(
            "LMCacheConnectorV1Dynamic", module="lmcache.integration.vllm.lmcache_connector_v1"
        )
