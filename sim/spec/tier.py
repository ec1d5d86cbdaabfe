"""The cache: HBM's eviction rule and the tiers below it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sim.errors import BadKey, quoted, suggest
from sim.files.yaml_reader import MEDIUM_NAMES
from sim.spec.choice import Choice, choice_schema, one_of
from sim.spec.connector import IDEAL, ConnectorSpec
from sim.spec.fields import (
    Amount,
    BandwidthLimit,
    Bytes,
    Capacity,
    Devices,
    Factor,
    Ratio,
    Seconds,
    SecondsLimit,
    Spec,
)
from sim.spec.hardware import Hardware
from sim.units import BANDWIDTH, SIZE, UNLIMITED

EVICTION_NAMES = ("lru", "lfu", "fifo", "s3fifo", "cost", "clairvoyant")
EvictionRule = Annotated[Choice, one_of(EVICTION_NAMES), choice_schema(EVICTION_NAMES)]
PEER = "peer"
# Results list these beside the tiers' names.
_RESERVED = ("prompt", "recomputed", "hbm", "output", "lossy", "declined", "reusable", PEER)
_INF = float("inf")


class Residual(Spec):
    """What a lossy base lacks. Base and residual together are exact."""

    ratio: Ratio = Field(description="Raw bytes over the residual's bytes.")
    tier: str | None = Field(None, description="A tier below, which then holds only residuals.")


class Compression(Spec):
    ratio: Ratio = Field(description="Raw bytes over stored bytes.")
    encode_bytes_per_s: BandwidthLimit = Field(_INF, alias="encode_bandwidth", description="Raw, per replica.")
    decode_bytes_per_s: BandwidthLimit = Field(_INF, alias="decode_bandwidth", description="Raw, per replica.")
    lossy: bool = False
    residual: Residual | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.residual and not self.lossy:
            raise BadKey("residual", "only a lossy base has a residual; add lossy: true")
        return self


class WriteBuffer(Spec):
    """A small fast-write memory that takes stores and drains into its tier."""

    capacity_bytes: Bytes = Field(alias="capacity")
    write_bytes_per_s: BandwidthLimit = Field(_INF, alias="write_bandwidth")
    usd_per_gb_month: Amount = Field(description="Default: the price of host memory.")


class Banks(Spec):
    """Only the selected bank can be read."""

    count: Devices
    switch_s: Seconds = Field(alias="switch_time")


class Tier(Spec):
    medium: Literal["dram", "nvme", "remote", "direct"] = Field(
        description="Sets the route and the defaults. Default: the tier's name, or dram."
    )
    scope: Literal["replica", "node", "cluster"] = Field(description="Default: cluster if remote, else replica.")
    capacity_bytes: Capacity = Field(alias="capacity", description="Of one instance.")
    read_bytes_per_s: BandwidthLimit = Field(alias="read_bandwidth", description="Achieved, by one instance.")
    write_bytes_per_s: BandwidthLimit = Field(alias="write_bandwidth")
    latency_s: Seconds = Field(alias="latency")
    placement: Literal["inclusive", "exclusive"] = "inclusive"
    write: Literal["through", "back"] | None = Field(None, description="Default: through, unless exclusive.")
    admission: Literal["always", "second_use"] = "always"
    eviction: EvictionRule | None = Field(None, description="Default: cache.eviction.")
    ttl_s: SecondsLimit = Field(_INF, alias="ttl", description="Since an entry's last use.")
    backlog_s: SecondsLimit = Field(
        10, alias="write_backlog", description="Stores are dropped while writes are this far behind."
    )
    copy_bytes_per_s: BandwidthLimit = Field(
        _INF, alias="copy_bandwidth", description="Copy kernels stall the replica for bytes moved over this."
    )
    in_place: bool = Field(False, description="Attention reads it without a copy into HBM.")
    compression: Compression | None = None
    write_buffer: WriteBuffer | None = None
    banks: Banks | None = None
    usd_per_gb_month: Amount = Field(description="Default: the profile's, or 0 beside either of the next two keys.")
    usd_per_month: Amount | None = Field(None, description="A flat price for the whole tier, whatever its size.")
    comes_with_node: bool = Field(False, description="It is paid for with the accelerators, and so costs nothing.")
    endurance_dwpd: Factor | None = Field(None, description="Drive writes a day that it bears for five years.")

    @property
    def writes_back(self) -> bool:
        """Whether it takes what the level above evicts, and not what is computed."""
        return self.write == "back" or self.placement == "exclusive"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.placement == "exclusive" and self.write == "through":
            raise BadKey("write", "an exclusive tier takes evictions only; remove write, or make it inclusive")
        if self.comes_with_node and (self.usd_per_gb_month or self.usd_per_month):
            raise BadKey("comes_with_node", "such a tier has no price of its own; remove this key or the price")
        if self.in_place and (self.writes_back or self.banks or self.scope != "replica"):
            raise BadKey(
                "in_place",
                "every step reads such a tier, so it must be inclusive, written through, "
                "of replica scope and without banks",
            )
        return self


class Cache(Spec):
    eviction: EvictionRule = Field("lru", validate_default=True)
    tiers: dict[str, Tier] = Field(default_factory=dict, description="Below HBM, nearest first.")
    connector: ConnectorSpec | None = Field(
        None, description="A name, a file, or changes to a `base`. Default: `ideal`."
    )

    @property
    def connector_in_use(self) -> ConnectorSpec:
        return self.connector if self.connector and self.tiers else IDEAL

    @property
    def residual_tiers(self) -> dict[str, str]:
        """For each tier that holds only residuals, the tier that holds their bases."""
        residuals = {name: tier.compression and tier.compression.residual for name, tier in self.tiers.items()}
        return {r.tier: name for name, r in residuals.items() if r and r.tier and r.tier != name}

    def with_residuals(self, name: str) -> list[str]:
        """A tier, and the one that holds its residuals if another does."""
        return [name, *(holder for holder, base in self.residual_tiers.items() if base == name)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_tiers(self)
        return self


class OwnCache(Spec):
    """A policy's own cache, so that one run compares sizes or products."""

    eviction: EvictionRule | None = Field(None, description="Default: the scenario's.")
    tiers: dict[str, Tier] | None = Field(None, description="These replace all of the scenario's tiers.")
    connector: ConnectorSpec | None = Field(None, description="Default: the scenario's.")

    def over(self, cache: Cache) -> Cache:
        return cache.model_copy(update={key: value for key, value in self if value is not None})

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_tiers(Cache.model_construct(tiers=self.tiers or {}))
        return self


def _check_tiers(cache: Cache) -> None:
    order = list(cache.tiers)
    for name in order:
        if name.lower() in _RESERVED or not name:
            raise BadKey(("tiers", name), "results use this name for something else; choose another")
    for holder, base in cache.residual_tiers.items():
        at = ("tiers", base, "compression", "residual", "tier")
        if holder not in order[order.index(base) + 1 :]:
            raise BadKey(at, f"{quoted(holder)} is not a tier below '{base}'; add it, or remove this key")
        if cache.tiers[holder].compression or cache.tiers[holder].in_place or cache.tiers[base].in_place:
            raise BadKey(at, "a tier of residuals takes no compression, and neither tier is read in place")


def with_tier_defaults(name: str, given: dict[str, Any], hardware: Hardware, accelerators: dict[str, int]) -> Any:
    """`given`, with unset keys from the profile. `accelerators` says how many each scope has."""
    named = name in MEDIUM_NAMES
    if not named and "medium" not in given and "read_bandwidth" not in given:
        hint = f"{suggest(name, MEDIUM_NAMES)}"
        raise BadKey(("tiers", name), f"a tier of your own needs medium or read_bandwidth; or {hint}")
    medium = str(given.get("medium", name if named else "dram")).lower()
    scope = str(given.get("scope", "cluster" if medium == "remote" else "replica")).lower()
    nodes = accelerators.get(scope, 1) / hardware.accelerators_per_node
    defaults: dict[str, Any] = {"medium": medium, "scope": scope, "latency": "0 s"}
    defaults["usd_per_gb_month"] = hardware.host_memory.usd_per_gb_month
    if medium == "nvme":
        nvme = hardware.nvme
        defaults |= {key: value for key, value in nvme.to_dict().items() if key != "source"}
        defaults["capacity"] = SIZE.exact(nvme.capacity_bytes * nodes)
        defaults["read_bandwidth"] = BANDWIDTH.exact(nvme.read_bytes_per_s * nodes)
        defaults["write_bandwidth"] = BANDWIDTH.exact(nvme.write_bytes_per_s * nodes)
    elif medium == "remote":
        defaults |= {key: value for key, value in hardware.remote.to_dict().items() if key != "source"}
    elif medium == "dram":
        defaults["capacity"] = SIZE.exact(hardware.host_memory.capacity_bytes * nodes)
        defaults["read_bandwidth"] = UNLIMITED
    if given.get("comes_with_node") is True or given.get("usd_per_month") is not None:
        defaults["usd_per_gb_month"] = 0
    tier = defaults | given
    if "read_bandwidth" in tier:
        tier.setdefault("write_bandwidth", tier["read_bandwidth"])
    if isinstance(tier.get("write_buffer"), dict):
        tier["write_buffer"] = {"usd_per_gb_month": hardware.host_memory.usd_per_gb_month} | tier["write_buffer"]
    return tier
