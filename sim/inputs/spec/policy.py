"""The spec of a policy: one of the caching set-ups that a scenario compares.

The built-in kinds differ in what a request does about a prefix that was computed before:

- `recompute` has no prefix cache, and prefills every prompt in full.
- `hbm` reuses the prefixes that are still in HBM.
- `load` also loads prefixes from the cache tiers.
- `adaptive` loads or recomputes a prefix, whichever delays all requests less.
- `hybrid` recomputes the start of a prefix while it loads the rest.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from sim.errors import BadKey
from sim.inputs.spec.choice import name_schema, parse_name
from sim.inputs.spec.fields import Efficiency, Seconds, Spec
from sim.inputs.spec.tier import OwnCache

POLICY_KINDS = ("recompute", "hbm", "load", "adaptive", "hybrid")
PolicyKind = Annotated[
    str,
    BeforeValidator(lambda word: parse_name(word, POLICY_KINDS)),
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
        """Whether the policy uses a prefix cache at all."""
        return self.kind != "recompute"

    @property
    def loads(self) -> bool:
        """Whether the policy may load KV from outside the replica's own HBM."""
        return self.kind not in ("recompute", "hbm")

    @model_validator(mode="before")
    @classmethod
    def _fill_in_name_and_kind(cls, data: Any) -> Any:
        """Accept a bare word, and let `name` and `kind` default to each other."""
        if isinstance(data, str):
            data = {"kind": data}
        if not isinstance(data, dict):
            return data
        if "kind" in data:
            return {"name": str(data["kind"]).strip().lower()} | data
        if "name" in data:
            return {"kind": data["name"]} | data
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.peer_memory != "hbm" and not self.peers:
            raise BadKey("peer_memory", "has no effect alone; add peers: true")
        if self.loads:
            return self
        load_settings: dict[str, object] = {
            "prefetch": self.prefetch,
            "lookahead": self.lookahead_s,
            "overlap": self.overlap,
            "peers": self.peers,
        }
        if self.cache:
            load_settings["cache.tiers"] = self.cache.tiers
            load_settings["cache.connector"] = self.cache.connector
        for key, value in load_settings.items():
            if value:
                raise BadKey(key, f"'{self.kind}' never loads; use kind load, adaptive or hybrid")
        return self
