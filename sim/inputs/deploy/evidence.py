"""What the files of a deployment say, before any of it is turned into a scenario."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sim.errors import InputError
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.invocation import Invocation

VLLM, SGLANG, TRTLLM, LMCACHE = "vllm", "sglang", "trtllm", "lmcache"
BESIDE = "# Not in the command:"  # `export` ends with this comment, and `import` reads it
# These variables are read as if they were flags.
SIMPLE_OFFLOAD, TPU_CHUNKS = "VLLM_USE_SIMPLE_KV_OFFLOAD", "TPU_OFFLOAD_NUM_CPU_CHUNKS"
STATED = "its closing comment"


class Scrape(NamedTuple):
    """One saved metrics page.

    Each metric is summed over its labels, and as `name/value` over those that split it.
    """

    file: str
    totals: dict[str, float]
    time_s: float | None  # of its samples
    saved_s: float  # of its file
    lmcache_workers: int  # each counts every load


@dataclass
class Evidence:
    engine: Given | None = None
    commands: dict[str, Invocation] = field(default_factory=dict)  # by process, with their secrets
    version: Given | None = None
    # Of each pool, by their canonical names.
    flags: dict[str, dict[str, Given]] = field(default_factory=dict)
    variables: dict[str, Given] = field(default_factory=dict)  # those that are read as flags
    configured: dict[str, Given] = field(default_factory=dict)  # the same from a config file
    # The same from a log, and what the engine allocated.
    logged: dict[str, Given] = field(default_factory=dict)
    # Its variables, in its config file's spelling.
    lmcache: dict[str, Given] = field(default_factory=dict)
    lmcache_file: dict[str, Given] = field(default_factory=dict)
    lmcache_server: dict[str, Given] = field(default_factory=dict)
    keys: dict[str, Given] = field(default_factory=dict)  # of the scenario, by their dotted paths
    model_hints: list[Given] = field(default_factory=list)
    hardware_hint: Given | None = None
    router_hint: Given | None = None
    has_service: bool = False  # a Kubernetes Service
    scrapes: list[Scrape] = field(default_factory=list)
    workload: Given | None = None
    assumed: list[str] = field(default_factory=list)
    # What may change the answer, and could not be worked out.
    unread: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # never with a value, which could be a secret

    @property
    def product(self) -> str:
        return str(self.engine.value) if self.engine else VLLM

    def runs(self, engine: str, source: str) -> None:
        if self.engine and self.engine.value != engine:
            raise InputError(
                f"{source} is from {engine} and {self.engine.source} from {self.engine.value}; "
                "import one deployment"
            )
        self.engine = self.engine or Given(engine, source)
