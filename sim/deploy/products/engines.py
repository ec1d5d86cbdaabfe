"""The engines whose commands are read and written."""

from collections.abc import Callable, Mapping
from typing import Protocol

from sim.deploy.draft import Draft, Settings
from sim.deploy.evidence import SGLANG, TRTLLM, VLLM, Evidence
from sim.deploy.launch import Launch
from sim.deploy.products.sglang import engine as sglang
from sim.deploy.products.trtllm import engine as trtllm
from sim.deploy.products.vllm import engine as vllm
from sim.deploy.split import Split
from sim.deploy.tier_writing import Tiers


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
