"""The set-ups that a scenario compares."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from sim.errors import BadKey
from sim.inputs.spec.choice import built_in_spelling, name_schema
from sim.inputs.spec.fields import Efficiency, Seconds, Spec
from sim.inputs.spec.tier import OwnCache

POLICY_KINDS = ("recompute", "hbm", "load", "adaptive", "hybrid")
PolicyKind = Annotated[
    str,
    BeforeValidator(lambda word: built_in_spelling(word, POLICY_KINDS)),
    WithJsonSchema(name_schema(POLICY_KINDS)),
]


class Policy(Spec):
    """A policy says what a request does about a prefix that was seen before.

    A bare word is its kind.
    """

    name: str = Field(description="What results call it. Default: the kind.")
    kind: PolicyKind = Field(description="Whether it caches, and when it loads. Default: the name.")
    prefetch: bool = Field(False, description="Start loads while a request queues.")
    lookahead_s: Seconds = Field(
        0,
        alias="lookahead",
        description="How long before it arrives a request is known, and its load can start.",
    )
    prefetch_share: Efficiency = Field(
        0.25, description="The share of KV memory that prefetched KV may take."
    )
    overlap: bool = Field(False, description="Compute each layer as soon as its KV is in.")
    peers: bool = Field(False, description="Load from other replicas too.")
    peer_memory: Literal["hbm", "host"] = Field(
        "hbm", description="Whether from their HBM, or from their host tiers."
    )
    read_residual: bool = Field(
        True, description="With false, a lossy base is served without its residual."
    )
    cache: OwnCache | None = Field(
        None, description="It replaces the keys of the scenario's `cache` that it names."
    )
    options: dict[str, Any] | None = Field(
        None, description="The keyword arguments of a plug-in's class."
    )

    @property
    def caches(self) -> bool:
        return self.kind != "recompute"

    @property
    def loads(self) -> bool:
        return self.kind not in ("recompute", "hbm")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"kind": data}
        if isinstance(data, dict) and ("kind" in data or "name" in data):
            data = {"kind": data.get("name"), "name": str(data.get("kind")).strip().lower()} | data
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        asked = {
            "prefetch": self.prefetch,
            "lookahead": self.lookahead_s,
            "overlap": self.overlap,
            "peers": self.peers,
            "cache.tiers": self.cache and self.cache.tiers,
            "cache.connector": self.cache and self.cache.connector,
        }
        if self.peer_memory != "hbm" and not self.peers:
            raise BadKey("peer_memory", "has no effect alone; add peers: true")
        for key, value in asked.items():
            if value and not self.loads:
                raise BadKey(key, f"'{self.kind}' never loads; use kind load, adaptive or hybrid")
        return self
