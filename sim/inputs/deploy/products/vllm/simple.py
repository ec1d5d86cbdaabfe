"""vLLM's SimpleCPUOffloadConnector."""

from typing import Any

from sim.inputs.deploy.draft import Draft, Settings, count
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.tier_reading import HOST, in_unit, set_connector
from sim.inputs.deploy.tier_writing import FOLDERS, GIB, Tiers
from sim.units import parse_number

_HOST_GIB = 8
_DISK_GIB = 100


def read(flags: Settings, named: Given | None, draft: Draft) -> None:
    serving = draft.scenario().serving.entry
    size, exact = (
        flags.take("kv-offloading-size", parse_number),
        flags.take("cpu-bytes-to-use", count),
    )
    per_rank = flags.take("cpu-bytes-to-use-per-rank", count)
    if not (size or named):
        return
    backend, disk_size = flags.take("kv-offload-backend"), flags.take("disk-capacity-bytes", count)
    tier = HOST
    if backend and backend.value == "disk":
        tier = "cache.tiers.nvme"
        disk_size = disk_size or backend._replace(value=_DISK_GIB * GIB)
        draft.set(f"{tier}.capacity", disk_size, in_unit("B", serving.accelerators))
    else:
        default = Given(_HOST_GIB * GIB, "vLLM's default cpu_bytes_to_use")
        draft.set(f"{tier}.capacity", exact or default, in_unit("B", serving.attention_groups))
        draft.set(f"{tier}.capacity", size, in_unit("GiB", serving.attention_groups))
        draft.set(f"{tier}.capacity", per_rank, in_unit("B", serving.accelerators))
    draft.set(f"{tier}.write", flags.is_on("lazy-offload"), lambda _: "back")
    set_connector("vllm_simple", named or size, draft, {})


def write(tiers: Tiers) -> None:
    if (medium := tiers.only_one(("dram", "nvme"))) is None:
        return
    rank_bytes = round(tiers.replica_bytes(medium) / tiers.serving.accelerators)
    extra: dict[str, Any] = {"cpu_bytes_to_use_per_rank": rank_bytes}
    if medium == "nvme":
        extra = {
            "kv_offload_backend": "disk",
            "disk_path": FOLDERS[medium],
            "disk_capacity_bytes": rank_bytes,
        }
    if tiers.unsaid.pop(f"{medium}.write", None):
        extra["lazy_offload"] = True
    tiers.launch.add_connector("SimpleCPUOffloadConnector", extra)
