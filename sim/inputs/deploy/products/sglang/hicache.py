"""SGLang's hierarchical cache."""

from sim.inputs.deploy.draft import Draft, Settings
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.launch import DECODE
from sim.inputs.deploy.tier_reading import HOST, add_unsized, in_unit, set_connector
from sim.inputs.deploy.tier_writing import Tiers
from sim.simulator.physics.ledger import pool_ledgers
from sim.units import parse_number

_RATIO = 2


def read(flags: Settings, enabled: Given, draft: Draft) -> None:
    scenario = draft.scenario()
    size, ratio = (
        flags.take("hicache-size", parse_number),
        flags.take("hicache-ratio", parse_number),
    )
    if size and size.value:
        draft.set(f"{HOST}.capacity", size, in_unit("GB", scenario.serving.entry.accelerators))
    else:
        ledger = pool_ledgers(scenario)[0]
        ratio = ratio or Given(_RATIO, "SGLang's default --hicache-ratio")
        draft.set(f"{HOST}.capacity", ratio, in_unit("B", ledger.capacity_bytes * ledger.kv_copies))
    if (writes := flags.take("hicache-write-policy")) and writes.value == "write_back":
        draft.set(f"{HOST}.write", writes, lambda _: "back")
    elif writes and writes.value == "write_through_selective":
        draft.set(f"{HOST}.admission", writes, lambda _: "second_use")
    if backend := flags.take("hicache-storage-backend"):
        add_unsized("nvme" if backend.value in ("file", "fast_file") else "remote", backend, draft)
    if (mode := flags.take("hicache-host-memory-mode")) and mode.value == "buffer_only":
        draft.values = {
            path: given for path, given in draft.values.items() if not path.startswith(HOST)
        }
    policy = flags.take("hicache-storage-prefetch-policy")
    waits = (
        policy._replace(value="unlimited") if policy and policy.value == "wait_complete" else None
    )
    set_connector("hicache", enabled, draft, {"staging_timeout": waits})


def write(tiers: Tiers) -> None:
    launch, command = tiers.launch, tiers.launch.command
    if launch.role == DECODE:  # it has no radix cache
        tiers.unsaid.clear()
        return
    rank_gb = tiers.staging_bytes() / tiers.serving.accelerators / 1e9
    command.add("--enable-hierarchical-cache")
    command.add("--hicache-size", whole_gb := max(1, round(rank_gb)))
    if abs(whole_gb - rank_gb) > 1e-6:
        launch.note(
            f"--hicache-size takes whole gigabytes for each rank, so {rank_gb:.4g} is rounded to "
            f"{whole_gb}."
        )
    if tiers.unsaid.pop("dram.write", None):
        command.add("--hicache-write-policy", "write_back")
    elif tiers.unsaid.pop("dram.admission", None):
        command.add("--hicache-write-policy", "write_through_selective")
    if not tiers.lower:
        return
    command.add("--hicache-storage-backend", "file" if tiers.lower[0] == "nvme" else "mooncake")
    if tiers.lower[0] == "remote":
        launch.note("Start Mooncake's master, and give its address in MOONCAKE_MASTER.")
    else:
        launch.note("Files are never evicted unless SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE is set.")
    tiers.unsized(tiers.lower[:1])
    for medium in tiers.lower[1:]:
        launch.note(f"The {medium} tier is left out: HiCache has one tier below host memory.")
