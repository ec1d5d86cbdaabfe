"""The TPUOffloadConnector of vllm-project/tpu-inference. Its host tier is sized in blocks."""

from sim.inputs.deploy.draft import Draft, Settings, count
from sim.inputs.deploy.evidence import TPU_CHUNKS
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.tier_reading import HOST, in_unit, set_connector
from sim.inputs.deploy.tier_writing import Tiers
from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.kv import rank_token_bytes

CONNECTOR = "TPUOffloadConnector"
_DEFAULT_CHUNKS = 1024


def _chunk_bytes(scenario: Scenario) -> float:
    return rank_token_bytes(scenario) * scenario.serving.accelerators * scenario.serving.block_size


def read(flags: Settings, named: Given, draft: Draft) -> None:
    chunks = flags.take(TPU_CHUNKS, count) or Given(_DEFAULT_CHUNKS, f"the default of {TPU_CHUNKS}")
    draft.set(f"{HOST}.capacity", chunks, in_unit("B", _chunk_bytes(draft.scenario())))
    draft.assumed.append(
        f"{CONNECTOR} behaves as vLLM's own connector does, and each of its chunks is one block."
    )
    set_connector("vllm", named, draft, {})


def write(tiers: Tiers) -> None:
    if tiers.only_one(("dram",)):
        chunks = round(tiers.replica_bytes("dram") / _chunk_bytes(tiers.scenario))
        tiers.launch.command.variables[TPU_CHUNKS] = str(max(1, chunks))
        tiers.launch.add_connector(CONNECTOR, module="tpu_inference.offload.tpu_offload_connector")
        tiers.launch.note(
            f"{TPU_CHUNKS} counts blocks of {tiers.serving.block_size} tokens; check the engine's "
            "log."
        )
