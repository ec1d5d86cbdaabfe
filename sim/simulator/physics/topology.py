"""Which links a transfer crosses. Replicas fill the nodes in order."""

import math
from collections import Counter
from dataclasses import dataclass

from sim.inputs.spec.parallelism import Parallelism
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier
from sim.simulator.physics.kv import block_tokens, engine_layout, kv_copies
from sim.simulator.physics.storage import Access, access, stored_as


@dataclass(frozen=True)
class Hop:
    link: str  # its kind and direction, as results name it
    instance: int
    bytes_per_s: float
    load: float  # bytes on this link for each raw byte of KV


@dataclass(frozen=True)
class Path:
    hops: tuple[Hop, ...]
    latency_s: float
    transfer_limit_bytes_per_s: float = math.inf  # on one transfer, however empty the links
    transfers: int = 0  # that move at once, while others wait their turn. 0 is any number

    @property
    def bytes_per_s(self) -> float:
        """Raw KV bytes a second, with nothing else on the links."""
        return min(
            [self.transfer_limit_bytes_per_s, *(hop.bytes_per_s / hop.load for hop in self.hops)]
        )

    def seconds(self, kv_bytes: float) -> float:
        return self.latency_s + kv_bytes / self.bytes_per_s


class Topology:
    def __init__(
        self, scenario: Scenario, link_speed: float = 1.0, *, decoding: bool = False
    ) -> None:
        """Every link that carries KV runs at `link_speed` times its stated rate.

        Paths and shares are those of a replica that prefills, or with `decoding` of one that
        decodes.
        """
        self._speed = link_speed
        self._hardware, self._serving, self._cache = (
            scenario.hardware,
            scenario.serving,
            scenario.cache,
        )
        self._shape = shape = scenario.serving if decoding else scenario.serving.entry
        self._ranks = shape.accelerators
        self._copies = kv_copies(scenario.model, shape)
        self._connector = connector = scenario.cache.connector_in_use
        self._host_copies = connector.latent_copies if scenario.model.latent else connector.copies
        layout = engine_layout(scenario)
        chunk_tokens = max(connector.chunk_tokens, block_tokens(scenario.model, scenario.serving))
        self._rank_chunk_bytes = layout.token_bytes * chunk_tokens * self._copies / self._ranks
        self._readers = self._ranks if connector.threads_of == "each_rank" else 1
        self._file_bytes = (layout.growth_bytes or layout.token_bytes) * chunk_tokens
        self._layers = scenario.model.layers

    def _path(
        self, hops: list[Hop], latency_s: float, limit: float = math.inf, transfers: int = 0
    ) -> Path:
        merged: dict[tuple[str, int], Hop] = {}
        for hop in hops:
            if math.isfinite(hop.bytes_per_s):
                same = merged.get((hop.link, hop.instance))
                load = hop.load + (same.load if same else 0)
                merged[hop.link, hop.instance] = Hop(
                    hop.link, hop.instance, hop.bytes_per_s * self._speed, load
                )
        return Path(tuple(merged.values()), latency_s, limit * self._speed, transfers)

    def _shape_of(self, replica: int) -> Parallelism:
        pool = self._serving.prefill
        return pool if pool and replica < pool.replicas else self._serving

    def _accelerators(self, replica: int) -> range:
        """A pool with a shape of its own comes first, and the next starts where its replicas do not
        straddle nodes.
        """
        pool, size = self._serving.prefill, self._shape_of(replica).accelerators
        if pool is None or replica < pool.replicas:
            return range(replica * size, (replica + 1) * size)
        grain = math.gcd(size, self._hardware.accelerators_per_node)
        first = (
            math.ceil(pool.replicas * pool.accelerators / grain) * grain
            + (replica - pool.replicas) * size
        )
        return range(first, first + size)

    def instance(self, tier: Tier, replica: int) -> int:
        """Which instance of the tier a replica uses."""
        if tier.scope == "node":
            return self._accelerators(replica).start // self._hardware.accelerators_per_node
        return replica if tier.scope == "replica" else 0

    def instances(self, tier: Tier) -> int:
        return len(
            {self.instance(tier, replica) for replica in range(self._serving.fleet_replicas)}
        )

    def stored_share(self, name: str, *, with_residual: bool = True) -> float:
        """Bytes in the tier for each raw byte of KV."""
        return self._compressed_share(name, with_residual) * self.stored_copies(name)

    def room_share(self, name: str) -> float:
        """Bytes of the tier's capacity that a raw byte of KV uses up, with those that the connector
        leaves idle.
        """
        if not self.is_connectors_memory(name):
            return self.stored_share(name)
        idle_ranks = self._copies if self._host_copies == "first_rank" else 1
        return self.stored_share(name) * idle_ranks / self._connector.high_watermark

    def is_connectors_memory(self, name: str) -> bool:
        """Return whether a tier is host memory, or a pool of it that the connector uses in its
        place.
        """
        tier, connector = self._cache.tiers[name], self._connector
        is_pool = (
            tier.medium == "remote"
            and not connector.staged
            and stored_as(tier, connector) == "memory"
        )
        return tier.medium == "dram" or is_pool

    def stored_copies(self, name: str) -> float:
        return (
            self._copies
            if self._host_copies == "each_rank" and self._cache.tiers[name].medium == "dram"
            else 1
        )

    def _compressed_share(self, name: str, with_residual: bool) -> float:
        base_name = self._cache.residual_tiers.get(name, name)
        compression = self._cache.tiers[base_name].compression
        if compression is None:
            return 1.0
        residual = compression.residual
        holds_residual = with_residual and residual and (residual.tier or base_name) == name
        base = 1 / compression.ratio if base_name == name else 0
        return base + (1 / residual.ratio if residual and holds_residual else 0)

    def read(self, name: str, replica: int, *, with_residual: bool = True) -> Path:
        share = self.stored_share(name, with_residual=with_residual)
        return self._between_hbm_and(
            name, replica, share, self._device(name, replica, "read", share), "in"
        )

    def write(self, name: str, replica: int, *, buffered: bool = False) -> Path:
        share = self.stored_share(name)
        target = self._target(name, replica, share, buffered)
        return self._between_hbm_and(name, replica, share, target, "out", by_threads=not buffered)

    def access(self, name: str, way: str) -> Access:
        """Return what a replica's threads achieve with a tier, in bytes as it stores them."""
        tested = self._tested_bytes_per_s(name, way)
        return access(
            self._cache.tiers[name], self._connector, tested, self.file_bytes(name), self._readers
        )

    def file_bytes(self, name: str) -> float:
        return self._file_bytes * self.stored_share(name) / self._readers

    def _tested_bytes_per_s(self, name: str, way: str) -> float:
        tier = self._cache.tiers[name]
        return tier.read_bytes_per_s if way == "in" else tier.write_bytes_per_s

    def _threads(self, name: str, replica: int, way: str, share: float) -> list[Hop]:
        """They count as a link only where they are slower than the tier, so that results name the
        real limit.
        """
        rate, tested = self.access(name, way).bytes_per_s, self._tested_bytes_per_s(name, way)
        return [Hop(f"{name} threads {way}", replica, rate, share)] if rate < 0.999 * tested else []

    def demote(self, upper: str, lower: str, replica: int, *, buffered: bool = False) -> Path:
        """From one tier to the next, by way of host memory."""
        source, target = self._cache.tiers[upper], self._cache.tiers[lower]
        read, written = self.stored_share(upper), self.stored_share(lower)
        hops = [
            self._device(upper, replica, "read", read),
            self._target(lower, replica, written, buffered),
        ]
        hops += self._host_side(source, replica, read, "in") + self._host_side(
            target, replica, written, "out"
        )
        hops += self._codec(source, upper, replica, "in") + self._codec(
            target, lower, replica, "out"
        )
        hops += self._host_memory(replica, written)
        if source.medium == "direct":
            hops += self._pcie(replica, read, "out")
        ends = [(upper, "in", read)] if buffered else [(upper, "in", read), (lower, "out", written)]
        hops += [
            hop for name, way, share in ends for hop in self._threads(name, replica, way, share)
        ]
        limit = min(
            self.access(name, way).transfer_bytes_per_s / share for name, way, share in ends
        )
        transfers = min(
            filter(None, (self.access(name, way).transfers for name, way, _ in ends)), default=0
        )
        return self._path(hops, source.latency_s + target.latency_s, limit, transfers)

    def drain(self, name: str, replica: int) -> Path:
        """From a tier's write buffer into the tier."""
        return self._path([self._device(name, replica, "write", self.stored_share(name))], 0)

    def peer(self, source: int, target: int) -> Path:
        """From another replica's HBM to that of `target`, which needs all of its copies."""
        hardware = self._hardware
        first, last = (
            self._accelerators(min(source, target))[0],
            self._accelerators(max(source, target))[-1],
        )
        if first // hardware.domain != last // hardware.domain:
            name, rate, latency_s = (
                "network",
                hardware.network.bytes_per_s,
                hardware.network.latency_s,
            )
        elif hardware.interconnect:
            name, latency_s = "interconnect", hardware.performance.allreduce_s
            rate = (
                hardware.interconnect.bytes_per_s * hardware.performance.allreduce_bandwidth_share
            )
        else:
            hops = self._pcie(source, self._copies, "out") + self._pcie(target, self._copies, "in")
            return self._path(
                hops,
                hardware.pcie.latency_s,
                self._one_group(hardware.pcie.achieved_bytes_per_s, source),
            )
        hops = [
            Hop(f"{name} out", source, rate * self._shape_of(source).accelerators, self._copies),
            Hop(f"{name} in", target, rate * self._ranks, self._copies),
        ]
        return self._path(hops, latency_s, self._one_group(rate, source))

    def peer_host(self, name: str, source: int, target: int) -> Path:
        """From another replica's instance of a host tier to the HBM of `target`."""
        hardware, own, share = self._hardware, self.read(name, target), self.stored_share(name)
        per_node = hardware.accelerators_per_node
        pull = self._host_memory(source, share) + self._host_memory(target, share)
        if (
            self._accelerators(source).start // per_node
            != self._accelerators(target).start // per_node
        ):
            rate = hardware.network.bytes_per_s * self._ranks
            pull += [
                Hop("network out", source, rate, share),
                Hop("network in", target, rate, share),
            ]
        pulled = self._path(pull, hardware.network.latency_s)
        limit = own.transfer_limit_bytes_per_s
        if self._connector.staged:  # the copy to HBM starts only when the pull has ended
            limit = 1 / (1 / pulled.bytes_per_s + 1 / own.bytes_per_s)
        near = [hop for hop in own.hops if hop.link != "host memory"]
        return Path((*pulled.hops, *near), pulled.latency_s + own.latency_s, limit)

    def _one_group(self, bytes_per_s: float, other: int) -> float:
        """With data-parallel attention, at either end, a sequence's KV has only the links of its
        own group.
        """
        shapes = [
            shape for shape in (self._shape, self._shape_of(other)) if shape.attention_groups > 1
        ]
        links = min(
            (shape.attention_ranks * shape.pipeline_parallel for shape in shapes), default=math.inf
        )
        return bytes_per_s * links / self._copies

    def _between_hbm_and(
        self,
        name: str,
        replica: int,
        share: float,
        device: Hop,
        way: str,
        *,
        by_threads: bool = True,
    ) -> Path:
        tier, pcie = self._cache.tiers[name], self._hardware.pcie
        threads = self.access(name, way) if by_threads else Access()
        threads_limit = threads.transfer_bytes_per_s / share
        hops = [device, *self._codec(tier, name, replica, way)]
        hops += self._threads(name, replica, way, share) if by_threads else []
        if tier.medium == "direct":
            limit = min(threads_limit, self._hardware.hbm.bytes_per_s * self._ranks / self._copies)
            return self._path(hops, tier.latency_s, limit, threads.transfers)
        # Every copy is loaded, and those that the tier keeps are stored.
        crossing = share * self._copies / self.stored_copies(name) if way == "in" else share
        near = self._pcie(replica, crossing, way) + self._host_memory(replica, crossing)
        near += self._copy_engine(replica, crossing, way)
        far = hops + self._host_side(tier, replica, share, way)
        limit = self._one_group(pcie.achieved_bytes_per_s / share, replica)
        if self._host_copies == "first_rank":
            limit = self._rank_bytes_per_s(way) * self._shape.pipeline_parallel / share
        limit = min(limit, threads_limit)
        if self._connector.staged and tier.medium != "dram" and way == "in":
            read_byte_s = max(1 / threads_limit, *(hop.load / hop.bytes_per_s for hop in far))
            limit = min(limit, 1 / (read_byte_s + max(hop.load / hop.bytes_per_s for hop in near)))
        latency_s = tier.latency_s + pcie.latency_s + (self._connector.load_s if way == "in" else 0)
        return self._path(far + near, latency_s, limit, threads.transfers)

    def _rank_bytes_per_s(self, way: str) -> float:
        """What the connector's copies achieve over one accelerator's host link, with the cost of
        each piece.
        """
        connector = self._connector
        share = connector.load_share if way == "in" else connector.store_share
        pieces = self._layers if connector.load == "layerwise" and way == "in" else 1
        byte_s = 1 / (share * self._hardware.pcie.achieved_bytes_per_s)
        return 1 / (byte_s + pieces * connector.piece_s / self._rank_chunk_bytes)

    def _copy_engine(self, replica: int, load: float, way: str) -> list[Hop]:
        rate = self._rank_bytes_per_s(way)
        slower = rate < 0.999 * self._hardware.pcie.achieved_bytes_per_s
        return [Hop(f"connector {way}", replica, rate * self._ranks, load)] if slower else []

    def store_byte_s(self, name: str) -> float:
        """Return how long the copy out of HBM takes for each raw byte that is stored, whatever the
        tier does then.
        """
        ranks = self._shape.pipeline_parallel * (
            1 if self._host_copies == "first_rank" else self._shape.attention_ranks
        )
        return self.stored_share(name) / (self._rank_bytes_per_s("out") * ranks * self._speed)

    def _device(self, name: str, replica: int, access: str, share: float) -> Hop:
        tier = self._cache.tiers[name]
        rate = tier.read_bytes_per_s if access == "read" else tier.write_bytes_per_s
        return Hop(f"{name} {access}", self.instance(tier, replica), rate, share)

    def _target(self, name: str, replica: int, share: float, buffered: bool) -> Hop:
        tier = self._cache.tiers[name]
        if buffered and tier.write_buffer:
            return Hop(
                f"{name} buffer",
                self.instance(tier, replica),
                tier.write_buffer.write_bytes_per_s,
                share,
            )
        return self._device(name, replica, "write", share)

    def _codec(self, tier: Tier, name: str, replica: int, way: str) -> list[Hop]:
        if tier.compression is None:
            return []
        if way == "in":
            return [Hop(f"{name} decoder", replica, tier.compression.decode_bytes_per_s, 1)]
        return [Hop(f"{name} encoder", replica, tier.compression.encode_bytes_per_s, 1)]

    def _host_side(self, tier: Tier, replica: int, share: float, way: str) -> list[Hop]:
        """What lies between a tier and this replica's host memory."""
        nodes = self._serving.fleet_accelerators / self._hardware.accelerators_per_node
        far = tier.medium == "remote" or (
            tier.scope == "cluster" and nodes > 1 and self._serving.fleet_replicas > 1
        )
        hops = self._host_memory(replica, share) if far or tier.medium == "nvme" else []
        if far:
            hops.append(
                Hop(
                    f"network {way}",
                    replica,
                    self._hardware.network.bytes_per_s * self._ranks,
                    share,
                )
            )
        return hops

    def _host_memory(self, replica: int, load: float) -> list[Hop]:
        hardware = self._hardware
        return self._shared(
            "host memory",
            replica,
            hardware.accelerators_per_node,
            hardware.host_memory.bytes_per_s,
            load,
        )

    def _pcie(self, replica: int, load: float, way: str) -> list[Hop]:
        pcie = self._hardware.pcie
        rate = pcie.achieved_bytes_per_s
        hops = [Hop(f"pcie {way}", replica, rate * self._shape_of(replica).accelerators, load)]
        if pcie.accelerators_per_switch > 1:
            hops += self._shared(
                f"pcie switch {way}", replica, pcie.accelerators_per_switch, rate, load
            )
        return hops + self._shared(
            f"pcie root {way}", replica, pcie.accelerators_per_root, pcie.root_bytes_per_s, load
        )

    def _shared(
        self, link: str, replica: int, group: int, bytes_per_s: float, load: float
    ) -> list[Hop]:
        """A link that each `group` of accelerators shares; the replica loads each by its ranks
        there.
        """
        ranks = Counter(rank // group for rank in self._accelerators(replica))
        return [
            Hop(link, instance, bytes_per_s, load * count / ranks.total())
            for instance, count in ranks.items()
        ]
