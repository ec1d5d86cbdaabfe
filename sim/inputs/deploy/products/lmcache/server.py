"""The command `lmcache server`, and each engine's connection to it."""

from sim.inputs.deploy.draft import Draft, Settings, count
from sim.inputs.deploy.evidence import LMCACHE, Evidence
from sim.inputs.deploy.flags import Given, compact, json_object
from sim.inputs.deploy.invocation import Invocation
from sim.inputs.deploy.tier_reading import HOST, add_unsized, in_unit, lower_medium, set_connector
from sim.inputs.deploy.tier_writing import FOLDERS, Tiers, gib
from sim.units import parse_number

PROGRAM = ["lmcache", "server"]
ADAPTER = "l2-adapter"  # it may be given several times


def read(named: Given | None, evidence: Evidence, draft: Draft) -> None:
    server = Settings(evidence.lmcache_server)
    if (size := server.take("l1-size-gb", parse_number)) is None:
        draft.assume(
            f"{HOST}.medium",
            "dram",
            "The LMCache server has its share of the node's memory; import its command too, for "
            "its size.",
        )
    draft.set(f"{HOST}.capacity", size, in_unit("GiB"))
    if f"{HOST}.scope" not in draft.values:
        draft.assume(
            f"{HOST}.scope", "node", "Each node has one LMCache server, which its replicas share."
        )
    if adapters := server.take(ADAPTER):
        _read_adapters(adapters, evidence, draft)
    server.take("eviction-policy")
    set_connector(
        "lmcache_server", named, draft, {"chunk_tokens": server.take("chunk-size", count)}
    )
    evidence.lmcache_server = server.rest()


def _read_adapters(adapters: Given, evidence: Evidence, draft: Draft) -> None:
    taken: list[str] = []
    for text in adapters.value:
        config = json_object(adapters._replace(value=text))
        medium = lower_medium(str(config.get("type")).startswith("fs"), taken, draft)
        if medium in taken:
            evidence.unread.append(f"{adapters.source}: a second remote tier is left out; add it")
        elif (
            isinstance(size := config.get("max_capacity_gb"), int | float)
            and size > 0
            and "eviction" in config
        ):
            draft.set(
                f"cache.tiers.{medium}.capacity", adapters._replace(value=size), in_unit("GiB")
            )
        else:
            add_unsized(medium, adapters, draft)
        taken.append(medium)


def _write_server(tiers: Tiers) -> None:
    launch, host = tiers.launch, tiers.by_medium.get("dram")
    size = host.capacity_bytes if host and not host.is_unlimited else tiers.staging_bytes()
    server = launch.server = Invocation(LMCACHE, PROGRAM)
    server.add("--l1-size-gb", gib(size))
    server.add("--eviction-policy", "LRU")
    launch.remarks.beside["cache.tiers.dram.scope"] = scope = host.scope if host else "replica"
    launch.note(
        f"Start one LMCache server for each {scope}; where several share a node, give each its own "
        "port."
    )
    if chunk := tiers.unsaid.pop("connector.chunk_tokens", None):
        server.add("--chunk-size", chunk)
    for medium in tiers.lower:
        server.add(f"--{ADAPTER}", compact({"type": "fs", "base_path": FOLDERS[medium]}))
    if tiers.lower:
        launch.note(
            "This adapter never evicts. `fs_native` does, given `max_capacity_gb` and an "
            "`eviction` block."
        )
    tiers.unsized(tiers.lower)


def write_for_vllm(tiers: Tiers) -> None:
    _write_server(tiers)
    tiers.launch.add_connector("LMCacheMPConnector")
    tiers.launch.note(
        "This connector fails to import with vLLM 0.36.0 and LMCache 0.5.7.post1; use releases "
        "that match."
    )


def write_for_sglang(tiers: Tiers) -> None:
    _write_server(tiers)
    tiers.launch.command.add("--enable-lmcache")
    tiers.launch.command.add("--lmcache-config-file", "lmcache.yaml")
    tiers.launch.remarks.files["lmcache.yaml"] = "mp_host: localhost"
