"""Import and export vLLM's MooncakeStoreConnector.

Each accelerator gives one segment of its host's memory to a pool that all replicas share.
"""

import json
import re

from sim.inputs.deploy.draft import Draft
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import SourcedValue
from sim.inputs.deploy.settings import Settings
from sim.inputs.deploy.tier_reading import (
    HOST_TIER,
    add_unsized_tier,
    as_size,
    media_in_closing_comment,
    set_connector,
)
from sim.inputs.deploy.tier_writing import Tiers
from sim.simulator.physics.topology import Topology

SEGMENT_SIZE = "global-segment-size"
_CONFIG_FILE = "mooncake.json"


def read(flags: Settings, connector: SourcedValue, evidence: Evidence, draft: Draft) -> None:
    segment_bytes = _take_segment_bytes(flags)
    # If `export` wrote the command, its closing comment has already given the pool's size.
    is_sized = f"{HOST_TIER}.capacity" in draft.values or media_in_closing_comment(draft)
    if not is_sized:
        if segment_bytes and segment_bytes.value:
            accelerators = draft.scenario().serving.fleet_accelerators
            draft.set(
                "cache.tiers.remote.capacity", segment_bytes, as_size("B", times=accelerators)
            )
        else:
            add_unsized_tier("remote", connector, draft)
            evidence.unread.append(
                f"{connector.source}: the pool's size is not known; import its JSON file, or set it"
            )
    options = {"stores_outputs": flags.take_switch("save-decode-cache")}
    set_connector("mooncake", connector, draft, options)


def _take_segment_bytes(flags: Settings) -> SourcedValue | None:
    size = flags.take(SEGMENT_SIZE)
    if size is None:
        return None
    # Mooncake writes 80 GiB as "80GB". Dropping the B gives vLLM's spelling of that size, "80G".
    without_b = re.sub(r"\s*B$", "", str(size.value).upper())
    flags.update({SEGMENT_SIZE: size.with_value(without_b)})
    return flags.take_count(SEGMENT_SIZE)


def write(tiers: Tiers) -> None:
    medium = tiers.choose_single_tier("remote", "dram")
    if medium is None:
        return
    launch = tiers.launch
    tier = tiers.by_medium[medium]
    tiers.add_to_closing_comment(medium)
    if tier.is_unlimited:
        segment_bytes = tiers.replica_bytes(medium) / tiers.serving.accelerators
    else:
        pool_bytes = tier.capacity_bytes * Topology(tiers.scenario).instances(tier)
        segment_bytes = pool_bytes / tiers.serving.fleet_accelerators
    config = {
        "metadata_server": "P2PHANDSHAKE",
        "master_server_address": "localhost:50051",
        "protocol": "rdma",
        "device_name": "",
        "global_segment_size": round(segment_bytes),
    }
    launch.command.variables["MOONCAKE_CONFIG_PATH"] = _CONFIG_FILE
    launch.extras.files[_CONFIG_FILE] = json.dumps(config)
    launch.note(
        f"Start one mooncake_master for each {tier.scope}, and give its address in the JSON file."
    )
    extra_config = {}
    # `unwritten` holds the settings that differ from the defaults. Popping one marks it as
    # exported.
    if tiers.unwritten.pop("connector.stores_outputs", None):
        extra_config["save_decode_cache"] = True
    launch.add_vllm_connector("MooncakeStoreConnector", extra_config)
