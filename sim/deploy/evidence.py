"""What the files of a deployment say, before any of it is turned into a scenario."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim.errors import InputError

VLLM, SGLANG = "vllm", "sglang"
BESIDE = "# Not in the command:"  # `export` ends with this comment, and `import` reads it
SIMPLE_OFFLOAD = "VLLM_USE_SIMPLE_KV_OFFLOAD"  # a variable that is read as if it were a flag
STATED = "its closing comment"


class Given(NamedTuple):
    value: Any
    source: str  # the file, and the flag or line in it
    spelled_out: bool = True  # False for what a log prints whether or not it was asked for


class Scrape(NamedTuple):
    """One saved metrics page. Each metric is summed over its labels."""

    file: str
    totals: dict[str, float]
    time_s: float | None  # of its samples
    saved_s: float  # of its file


@dataclass
class Evidence:
    engine: Given | None = None
    launched: bool = False  # whether a command that starts it has been read
    version: Given | None = None
    flags: dict[str, Given] = field(default_factory=dict)  # the engine's, by the names of `flags.canonical`
    configured: dict[str, Given] = field(default_factory=dict)  # the same from a config file
    logged: dict[str, Given] = field(default_factory=dict)  # the same from a log, and what the engine allocated
    lmcache: dict[str, Given] = field(default_factory=dict)  # its variables, in its config file's spelling
    lmcache_file: dict[str, Given] = field(default_factory=dict)
    lmcache_server: dict[str, Given] | None = None
    keys: dict[str, Given] = field(default_factory=dict)  # of the scenario, by their dotted paths
    model_hints: list[Given] = field(default_factory=list)
    hardware_hint: Given | None = None
    router_hint: Given | None = None
    has_service: bool = False  # a Kubernetes Service
    scrapes: list[Scrape] = field(default_factory=list)
    workload: Given | None = None
    assumed: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # what may change the answer, and could not be worked out
    ignored: list[str] = field(default_factory=list)  # never with a value, which could be a secret

    def runs(self, engine: str, source: str) -> None:
        if self.engine and self.engine.value != engine:
            raise InputError(
                f"{source} is from {engine} and {self.engine.source} from {self.engine.value}; import one deployment"
            )
        self.engine = self.engine or Given(engine, source)
