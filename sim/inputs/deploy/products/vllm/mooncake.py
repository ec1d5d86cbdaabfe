"""vLLM's MooncakeStoreConnector."""

import json
import re

from sim.inputs.deploy.draft import Draft, Settings, count, switch
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.tier_reading import HOST, add_unsized, in_unit, set_connector, stated_media
from sim.inputs.deploy.tier_writing import Tiers
from sim.simulator.physics.topology import Topology

SEGMENT = "global-segment-size"
_FILE = "mooncake.json"


def read(flags: Settings, named: Given, evidence: Evidence, draft: Draft) -> None:
    if segment := flags.take(SEGMENT):  # its GB is 2**30 bytes
        flags.update(
            {SEGMENT: segment._replace(value=re.sub(r"\s*B$", "", str(segment.value).upper()))}
        )
    segment = flags.take(SEGMENT, count)
    if f"{HOST}.capacity" not in draft.values and not stated_media(draft):
        if segment and segment.value:
            accelerators = draft.scenario().serving.fleet_accelerators
            draft.set("cache.tiers.remote.capacity", segment, in_unit("B", accelerators))
        else:
            add_unsized("remote", named, draft)
            evidence.unread.append(
                f"{named.source}: the pool's size is not known; import its JSON file, or set it"
            )
    set_connector(
        "mooncake", named, draft, {"stores_outputs": flags.take("save-decode-cache", switch)}
    )


def write(tiers: Tiers) -> None:
    if (medium := tiers.only_one(("remote", "dram"))) is None:
        return
    launch, tier = tiers.launch, tiers.by_medium[medium]
    tiers.state_beside(medium)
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
    launch.command.variables["MOONCAKE_CONFIG_PATH"] = _FILE
    launch.remarks.files[_FILE] = json.dumps(config)
    launch.note(
        f"Start one mooncake_master for each {tier.scope}, and give its address in the JSON file."
    )
    stores_outputs = tiers.unsaid.pop("connector.stores_outputs", None)
    launch.add_connector(
        "MooncakeStoreConnector", {"save_decode_cache": True} if stores_outputs else None
    )
