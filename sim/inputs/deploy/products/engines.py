"""The engines whose commands are read and written."""

from collections.abc import Callable, Mapping
from typing import Protocol

from sim.inputs.deploy.draft import Draft, Settings
from sim.inputs.deploy.evidence import SGLANG, TRTLLM, VLLM, Evidence
from sim.inputs.deploy.launch import Launch
from sim.inputs.deploy.products.sglang import engine as sglang
from sim.inputs.deploy.products.trtllm import engine as trtllm
from sim.inputs.deploy.products.vllm import engine as vllm
from sim.inputs.deploy.split import Split
from sim.inputs.deploy.tier_writing import Tiers


class Engine(Protocol):
    PROGRAM: list[str]

    @property
    def CONNECTORS(self) -> Mapping[str, Callable[[Tiers], None]]:
        """What writes the tiers of each connector that it can use. The first is its own."""

    def read_split(self, flags: Settings, tensor_ranks: int, has_experts: bool) -> Split: ...

    def read_cache(self, flags: Settings, evidence: Evidence, draft: Draft) -> None: ...

    def write(self, launch: Launch, checkpoint: str) -> None:
        """Write all but the tiers."""

    def finish(self, launch: Launch) -> None:
        """Write what comes after the tiers."""


ENGINES: dict[str, Engine] = {VLLM: vllm, SGLANG: sglang, TRTLLM: trtllm}
