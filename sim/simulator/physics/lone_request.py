"""Loading against recomputing for a lone request, in closed form.

The request is a prefix and one new token, so that these are the TTFTs that `run` gives on an idle
system.
"""

import math
from bisect import bisect_left

from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.kv import block_tokens, engine_layout
from sim.simulator.physics.step import StepModel
from sim.simulator.physics.topology import Topology

LONGEST_TOKENS = 2**20  # searched, where the model states no context


class LoneRequest:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.layout = engine_layout(scenario)
        self.tiers = [
            name for name in scenario.cache.tiers if name not in scenario.cache.residual_tiers
        ]
        self._connector = scenario.cache.connector_in_use
        self._step = StepModel(scenario.model, scenario.hardware, scenario.serving.entry)
        self._connected = StepModel(
            scenario.model, scenario.hardware, scenario.serving.entry, self._connector
        )
        self._topology = Topology(scenario)
        block = block_tokens(scenario.model, scenario.serving)
        checkpoint = (
            0 if scenario.serving.traits.state_at_ends else scenario.serving.checkpoint_tokens
        )
        chunk = 0 if self.layout.needs_snapshots else self._connector.chunk_tokens
        self.grain = self.layout.checkpoint_interval(checkpoint, block) or max(
            block, chunk - chunk % block
        )

    def reusable(self, tokens: int) -> int:
        return tokens // self.grain * self.grain

    def recompute_s(self, tokens: int) -> float:
        return float(self._step.request_s(tokens + 1)) + self._step.prefill_s(0, tokens + 1)

    def hit_s(self, tokens: int) -> float:
        """With the prefix in HBM."""
        return float(self._step.request_s(tokens + 1)) + self._step.prefill_s(
            self.reusable(tokens), tokens + 1
        )

    def transfer_s(self, name: str, tokens: int) -> float:
        if not self.reusable(tokens):
            return 0.0
        cache, size = self.scenario.cache, self.layout.bytes(self.reusable(tokens))
        tier = cache.tiers[name]
        seconds = max(
            self._topology.read(part, 0).seconds(size) for part in cache.with_residuals(name)
        )
        if tier.in_place:
            return seconds - size * self._step.kv_byte_s
        switch_s = tier.banks.switch_s * (1 - 1 / tier.banks.count) if tier.banks else 0.0
        return max(
            seconds + switch_s, size * self._topology.stored_share(name) / tier.copy_bytes_per_s
        )

    def load_s(self, name: str, tokens: int) -> float:
        connector, transfer_s = self._connector, self.transfer_s(name, tokens)
        start = self.reusable(tokens) if self.reusable(tokens) >= connector.least_load_tokens else 0
        lookup_s, prefill_s = (
            connector.lookup_token_s * (tokens + 1),
            self._connected.prefill_s(start, tokens + 1),
        )
        hit_s = float(self._step.request_s(tokens + 1)) + prefill_s
        if not start:
            return hit_s + lookup_s
        if connector.load == "blocking":
            return hit_s + lookup_s + transfer_s
        if connector.load == "layerwise" and self.scenario.cache.tiers[name].medium == "dram":
            step_s, layers = lookup_s + prefill_s, self._step.layers
            return float(self._step.request_s(tokens + 1)) + max(
                transfer_s / layers + step_s, transfer_s + step_s / layers
            )
        if self.scenario.serving.traits.load_starts == "after_step":
            return hit_s + lookup_s + transfer_s
        return hit_s + max(lookup_s, transfer_s)

    def bytes_per_s(self, name: str) -> float:
        """Raw KV bytes a second from a tier."""
        return self._topology.read(name, 0).bytes_per_s

    def tie_bytes_per_s(self, tokens: int) -> float | None:
        """The rate of a link without latency at which both take equally long."""
        saved_s = self.recompute_s(tokens) - self.hit_s(tokens)
        return self.layout.bytes(self.reusable(tokens)) / saved_s if saved_s > 0 else None

    def saved_usd_per_gb(self, tokens: int) -> float:
        """Return what one reuse of a gigabyte saves, at the price of the accelerators that would
        have recomputed it.
        """
        scenario, reused = self.scenario, self.reusable(tokens)
        saved_s = self._step.busy_s(0, tokens + 1) - self._step.busy_s(reused, tokens + 1)
        # A lone prompt keeps one group of attention at work, and others could prefill beside it.
        accelerators = scenario.serving.entry.accelerators / scenario.serving.entry.schedulers
        saved_usd = saved_s / 3600 * accelerators * scenario.hardware.price.usd_per_hour
        return saved_usd / (self.layout.bytes(reused) / 1e9) if reused else 0.0

    def breakeven_tokens(self, name: str, longest: int) -> int | None:
        """The shortest prefix from which loading wins at every length up to `longest`."""

        def wins(units: int) -> bool:
            return self.load_s(name, units * self.grain) < self.recompute_s(units * self.grain)

        high = max(1, longest // self.grain)
        if not wins(high):
            return None
        low = high
        while low and wins(low):
            high, low = low, min(low - 1, math.floor(low * 0.9))
        return bisect_left(range(high), True, low + 1, key=wins) * self.grain
