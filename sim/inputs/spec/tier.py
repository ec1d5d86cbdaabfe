"""The cache: HBM's eviction rule and the tiers below it."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from sim.errors import BadKey, quoted, suggest
from sim.inputs.files.yaml_reader import MEDIUM_NAMES
from sim.inputs.spec.choice import Choice, choice_schema, one_of
from sim.inputs.spec.connector import IDEAL, ConnectorSpec
from sim.inputs.spec.fields import (
    Amount,
    Bandwidth,
    BandwidthLimit,
    Bytes,
    Capacity,
    Count,
    Devices,
    Factor,
    Ratio,
    Seconds,
    SecondsLimit,
    Spec,
)
from sim.inputs.spec.hardware import Hardware
from sim.units import BANDWIDTH, SIZE, UNLIMITED

EVICTION_NAMES = ("lru", "lfu", "fifo", "s3fifo", "cost", "clairvoyant")
EvictionRule = Annotated[Choice, one_of(EVICTION_NAMES), choice_schema(EVICTION_NAMES)]
PEER = "peer"
# Results list these beside the tiers' names.
_RESERVED = (
    "prompt",
    "recomputed",
    "hbm",
    "output",
    "lossy",
    "declined",
    "reusable",
    "accelerators",
    PEER,
)
_INF = float("inf")
_TIB = 2**40
_OBJECT_LATENCY = "30 ms"  # d-nyamkhuu/kv-tier-bench: 27 to 36 ms more than a load from host memory


class Residual(Spec):
    """What a lossy base lacks. Base and residual together are exact."""

    ratio: Ratio = Field(description="Raw bytes over the residual's bytes.")
    tier: str | None = Field(
        None,
        description=(
            "The name of a tier below, which then holds only residuals. Default: the same tier."
        ),
    )


class Compression(Spec):
    """Compressed KV takes less room and less bandwidth, and takes time to encode and decode."""

    ratio: Ratio = Field(description="Raw bytes over stored bytes.")
    encode_bytes_per_s: BandwidthLimit = Field(
        _INF,
        alias="encode_bandwidth",
        description="The raw bytes a second that one replica can compress.",
    )
    decode_bytes_per_s: BandwidthLimit = Field(
        _INF,
        alias="decode_bandwidth",
        description="The raw bytes a second that one replica can restore.",
    )
    lossy: bool = Field(
        False,
        description=(
            "Whether what is restored differs from what was stored. Results report the share of "
            "such KV."
        ),
    )
    residual: Residual | None = Field(
        None, description="It also stores what makes a lossy copy exact."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.residual and not self.lossy:
            raise BadKey("residual", "only a lossy base has a residual; add lossy: true")
        return self


class WriteBuffer(Spec):
    """A small fast-write memory that takes stores and drains into its tier."""

    capacity_bytes: Bytes = Field(alias="capacity", description="How much it holds.")
    write_bytes_per_s: BandwidthLimit = Field(
        _INF, alias="write_bandwidth", description="How fast stores land in it."
    )
    usd_per_gb_month: Amount = Field(description="Its price. Default: that of host memory.")


class Banks(Spec):
    """A memory in banks, of which only the selected one can be read."""

    count: Devices = Field(description="How many banks there are.")
    switch_s: Seconds = Field(
        alias="switch_time", description="The time that it takes to select another."
    )


class Tier(Spec):
    """A tier is memory or storage below HBM that keeps KV.

    Its size and rates are those of one instance. Keys that are left out come from the hardware
    profile.
    """

    medium: Literal["dram", "nvme", "remote", "direct"] = Field(
        description="It sets the route to HBM and the defaults. Default: the tier's name."
    )
    scope: Literal["replica", "node", "cluster"] = Field(
        description="Who shares one instance. Default: cluster if remote, else replica."
    )
    capacity_bytes: Capacity = Field(
        alias="capacity", description="The raw size of one instance, for all ranks together."
    )
    read_bytes_per_s: BandwidthLimit = Field(
        alias="read_bandwidth",
        description=(
            "The read rate that one instance achieves. The links on its route apply as well."
        ),
    )
    write_bytes_per_s: BandwidthLimit = Field(
        alias="write_bandwidth",
        description=(
            "The write rate that one instance achieves. Default: the read rate, or for NVMe the "
            "profile's."
        ),
    )
    bytes_per_s_per_tib: Bandwidth | None = Field(
        None,
        alias="bandwidth_per_tib",
        description="Both rates follow from its size, unless they are given.",
    )
    step_bytes: Bytes | None = Field(
        None, alias="step", description="It is sold in steps, so its size is rounded up."
    )
    min_bytes: Bytes | None = Field(
        None, alias="min_capacity", description="The least that is sold. Default: a step."
    )
    slowest_bytes_per_s: Bandwidth | None = Field(
        None,
        alias="slowest_read_bandwidth",
        description=(
            "Where `read_bandwidth` is a guess, the least that it may be. The verdict is stressed "
            "with it."
        ),
    )
    latency_s: Seconds = Field(
        alias="latency", description="The time that each transfer takes on top of its bytes."
    )
    stored_as: Literal["files", "objects", "memory"] | None = Field(
        None,
        description="A file system, an object store, or other machines' memory. Default: files, or "
        "for a remote tier the connector's `remote_stored_as`.",
    )
    file_s: Seconds | None = Field(
        None,
        alias="file_time",
        description="The time that a thread takes for each chunk on top of its bytes. Default for "
        "files: 0.65 ms, or 8 ms if remote.",
    )
    thread_bytes_per_s: BandwidthLimit | None = Field(
        None,
        alias="thread_bandwidth",
        description="The most that one thread reads or writes. Default for files without a "
        "`file_time`: a byte takes its time at the tier's rate, and then again at 2.4 GiB/s.",
    )
    read_threads: Count | None = Field(
        None,
        description=(
            "The threads that read it, and as many write it. Default: the connector's, or 1 if not "
            "files."
        ),
    )
    placement: Literal["inclusive", "exclusive"] = Field(
        "inclusive",
        description="An inclusive tier keeps a copy of what HBM has. An exclusive one gives it up "
        "when HBM has it again.",
    )
    write: Literal["through", "back"] | None = Field(
        None,
        description="Whether it is written when KV is computed (`through`) or evicted (`back`). "
        "Default: through, unless exclusive.",
    )
    admission: Literal["always", "second_use"] = Field(
        "always", description="Whether it stores KV at once, or only when it is used a second time."
    )
    eviction: EvictionRule | None = Field(
        None, description="What it gives up when it is full. Default: `cache.eviction`."
    )
    ttl_s: SecondsLimit = Field(
        _INF, alias="ttl", description="How long an entry stays after its last use."
    )
    backlog_s: SecondsLimit | None = Field(
        None,
        alias="write_backlog",
        description="Stores are dropped while writes are this far behind. Default: unlimited where "
        "the connector writes it from a host tier, which then fills up; otherwise 10 s.",
    )
    copy_bytes_per_s: BandwidthLimit = Field(
        _INF,
        alias="copy_bandwidth",
        description="The rate of the copy kernels, which stall the replica while they run.",
    )
    in_place: bool = Field(False, description="Attention reads it without a copy into HBM.")
    compression: Compression | None = Field(None, description="It stores KV compressed.")
    write_buffer: WriteBuffer | None = Field(
        None, description="It puts a fast buffer in front of slow writes."
    )
    banks: Banks | None = Field(None, description="It splits the tier into banks that take turns.")
    usd_per_gb_month: Amount = Field(
        description=(
            "Its price by size. Default: the profile's, or 0 beside either of the next two keys."
        )
    )
    usd_per_month: Amount | None = Field(
        None, description="A flat price for the whole tier, whatever its size."
    )
    comes_with_node: bool = Field(
        False,
        description="It is paid for with the accelerators, and so costs nothing. Default: yes for "
        "an instance's own memory and drives.",
    )
    usd_per_gb_read: Amount | None = Field(None, description="A fee for what is read.")
    usd_per_gb_written: Amount | None = Field(None, description="A fee for what is written.")
    usd_per_million_reads: Amount | None = Field(
        None, description="A fee for each million chunks that are read."
    )
    usd_per_million_writes: Amount | None = Field(
        None, description="A fee for each million chunks that are written."
    )
    source: str | None = Field(None, description="Where its figures come from.")
    endurance_dwpd: Factor | None = Field(
        None, description="Drive writes a day that it bears for five years."
    )

    def sold_bytes(self, wanted_bytes: float) -> float:
        """Return the least size that can be bought, of those that hold so much."""
        return _sold_bytes(wanted_bytes, self.step_bytes, self.min_bytes)

    @model_serializer(mode="wrap")
    def _without_derived_rates(self, write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """They then follow the size again when that is changed.

        A return type would replace the schema.
        """
        data = write(self)
        if self.bytes_per_s_per_tib:
            derived = self.bytes_per_s_per_tib * self.capacity_bytes / _TIB
            if math.isclose(self.read_bytes_per_s, derived) and math.isclose(
                self.write_bytes_per_s, derived
            ):
                return {
                    key: value
                    for key, value in data.items()
                    if key not in ("read_bandwidth", "write_bandwidth")
                }
        return data

    @property
    def is_unlimited(self) -> bool:
        return self.capacity_bytes == _INF

    @property
    def is_below_host(self) -> bool:
        return self.medium in ("nvme", "remote")

    @property
    def writes_back(self) -> bool:
        """Whether it takes what the level above evicts, and not what is computed."""
        return self.write == "back" or self.placement == "exclusive"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.placement == "exclusive" and self.write == "through":
            raise BadKey(
                "write",
                "an exclusive tier takes evictions only; remove write, or make it inclusive",
            )
        if self.comes_with_node and (self.usd_per_gb_month or self.usd_per_month):
            raise BadKey(
                "comes_with_node",
                "such a tier has no price of its own; remove this key or the price",
            )
        if self.stored_as and not self.is_below_host:
            raise BadKey(
                "stored_as",
                f"is for an nvme or remote tier, and this one is {self.medium}; remove it",
            )
        if self.in_place and (self.writes_back or self.banks or self.scope != "replica"):
            raise BadKey(
                "in_place",
                "every step reads such a tier, so it must be inclusive, written through, "
                "of replica scope and without banks",
            )
        return self


def is_engine_pool(medium: str, stored_as: str | None, connector: ConnectorSpec | None) -> bool:
    """Return whether a tier is a pool that is made of the engines' own host memory."""
    if medium != "remote" or connector is None or connector.host_memory_of != "engines":
        return False
    return (stored_as or connector.remote_stored_as) == "memory"


class Cache(Spec):
    """The cache is whatever HBM running requests leave free, and the tiers below it."""

    eviction: EvictionRule = Field(
        "lru", validate_default=True, description="What a full cache gives up first."
    )
    tiers: dict[str, Tier] = Field(
        default_factory=dict, description="The tiers below HBM by name, nearest first."
    )
    connector: ConnectorSpec | None = Field(
        None,
        description=(
            "The product that moves the KV: a name, a file, or changes to a `base`. Default: the "
            "engine's own."
        ),
    )

    @property
    def connector_in_use(self) -> ConnectorSpec:
        return self.connector if self.connector and self.tiers else IDEAL

    def is_engine_pool(self, tier: Tier) -> bool:
        return is_engine_pool(tier.medium, tier.stored_as, self.connector)

    @property
    def staging_tier(self) -> str | None:
        """The host tier that lower tiers are read into and written from.

        Without one, a transfer crosses both links.
        """
        connector, tiers = self.connector_in_use, list(self.tiers.values())
        if not connector.staged or connector.load == "blocking" or len(tiers) < 2:
            return None
        if tiers[0].medium != "dram" or tiers[0].writes_back or tiers[0].admission != "always":
            return None
        if any(
            tier.compression or tier.banks or tier.in_place or tier.write_buffer for tier in tiers
        ):
            return None
        return next(iter(self.tiers))

    def as_placed(self) -> "Cache":
        """Return this cache with the connector's placement for each host tier that has no way of
        writing set.
        """
        if self.connector_in_use.host_placement == "inclusive":
            return self
        tiers = dict(self.tiers)
        for name, tier in self.tiers.items():
            if tier.medium == "dram" and tier.write is None and not tier.in_place:
                tiers[name] = tier.model_copy(update={"placement": "exclusive"})
        return self.model_copy(update={"tiers": tiers})

    @property
    def residual_tiers(self) -> dict[str, str]:
        """For each tier that holds only residuals, the tier that holds their bases."""
        residuals = {
            name: tier.compression and tier.compression.residual
            for name, tier in self.tiers.items()
        }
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

    eviction: EvictionRule | None = Field(
        None, description="What a full cache gives up first. Default: the scenario's rule."
    )
    tiers: dict[str, Tier] | None = Field(
        None, description="These replace all of the scenario's tiers."
    )
    connector: ConnectorSpec | None = Field(
        None, description="The product that moves the KV. Default: the scenario's."
    )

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
            raise BadKey(
                ("tiers", name), "results use this name for something else; choose another"
            )
    for holder, base in cache.residual_tiers.items():
        at = ("tiers", base, "compression", "residual", "tier")
        if holder not in order[order.index(base) + 1 :]:
            raise BadKey(
                at, f"{quoted(holder)} is not a tier below '{base}'; add it, or remove this key"
            )
        if (
            cache.tiers[holder].compression
            or cache.tiers[holder].in_place
            or cache.tiers[base].in_place
        ):
            raise BadKey(
                at, "a tier of residuals takes no compression, and neither tier is read in place"
            )


def with_tier_defaults(
    name: str,
    given: dict[str, Any],
    hardware: Hardware,
    accelerators: dict[str, int],
    connector: ConnectorSpec | None,
) -> Any:
    """Return `given` with unset keys from the profile. `accelerators` has each scope's number."""
    if name not in MEDIUM_NAMES and "medium" not in given:
        problem = "a tier of your own needs a medium: dram, nvme, remote or direct"
        raise BadKey(("tiers", name), f"{problem}; or {suggest(name, MEDIUM_NAMES)}")
    medium = str(given.get("medium", name)).lower()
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
        defaults |= {
            key: value for key, value in hardware.remote.to_dict().items() if key != "source"
        }
    elif medium == "dram":
        defaults["capacity"] = SIZE.exact(hardware.node_bytes("dram") * nodes)
        defaults["read_bandwidth"] = UNLIMITED
    stored_as = str(given.get("stored_as") or "").lower()
    is_pool = is_engine_pool(medium, stored_as, connector)
    if is_pool:
        defaults["capacity"] = SIZE.exact(hardware.node_bytes("dram") * nodes)
        defaults["usd_per_gb_month"] = hardware.host_memory.usd_per_gb_month
    if stored_as == "objects":
        defaults["latency"] = _OBJECT_LATENCY
    is_priced = given.get("usd_per_gb_month") or given.get("usd_per_month")
    is_in_node = is_pool or medium in ("dram", "nvme")
    if hardware.price.whole_nodes and is_in_node and not is_priced:
        defaults["comes_with_node"] = True
    if (defaults | given).get("comes_with_node") is True or given.get("usd_per_month") is not None:
        defaults["usd_per_gb_month"] = 0
    tier = defaults | _as_sold(name, given, defaults.get("capacity"))
    if "read_bandwidth" in tier:
        tier.setdefault("write_bandwidth", tier["read_bandwidth"])
    if isinstance(tier.get("write_buffer"), dict):
        tier["write_buffer"] = {"usd_per_gb_month": hardware.host_memory.usd_per_gb_month} | tier[
            "write_buffer"
        ]
    return tier


def _sold_bytes(wanted_bytes: float, step_bytes: float | None, min_bytes: float | None) -> float:
    if wanted_bytes <= (min_bytes or 0):
        return min_bytes if min_bytes and wanted_bytes else 0.0
    return (
        math.ceil(round(wanted_bytes / step_bytes, 9)) * step_bytes if step_bytes else wanted_bytes
    )


def _as_sold(name: str, given: dict[str, Any], usual_capacity: str | None) -> dict[str, Any]:
    """Return a store's keys with its size in whole steps, and with the rate that follows from
    that.
    """
    if not any(given.get(key) for key in ("step", "min_capacity", "bandwidth_per_tib")):
        return given
    try:
        step, least = (
            SIZE.parse(given[key]) if given.get(key) else None for key in ("step", "min_capacity")
        )
        capacity = given.get(
            "capacity", given.get("min_capacity") or given.get("step") or usual_capacity
        )
        wanted = SIZE.parse(capacity)
        rate = (
            BANDWIDTH.parse(given["bandwidth_per_tib"]) if given.get("bandwidth_per_tib") else None
        )
    except ValueError:
        return given  # it is refused later, with its line
    if not 0 < wanted < _INF:
        raise BadKey(
            ("tiers", name, "capacity"), "this store is sold by size; give one, or remove the tier"
        )
    size = _sold_bytes(wanted, step, least)
    derived = {"read_bandwidth": BANDWIDTH.exact(rate * size / _TIB)} if rate else {}
    return derived | given | {"capacity": SIZE.exact(size)}
