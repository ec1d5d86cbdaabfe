"""Simulate a conformance case in kvworth, and measure how far it is from the real product."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import kendalltau

from dev.conformance.traffic import Served, ranks
from sim.decision.runner.prepared import WorkloadCache
from sim.inputs.spec.scenario import Scenario
from sim.simulator.engine.simulation import Simulation
from sim.simulator.metrics.records import request_columns

# The bounds that every case of vLLM must keep.
MAX_HIT_GAP = 0.01  # for HBM and for each tier, as a share of all prompt tokens
MIN_IDENTICAL = 0.95  # the share of requests with identical hits, unless the case is saturated
MAX_TTFT_ERROR = 0.05


def simulate(scenario: Scenario) -> tuple[Served, int]:
    """Return kvworth's outcome for each request, and the total number of prompt tokens."""
    prepared = WorkloadCache().prepare(scenario, "")
    simulation = Simulation(
        scenario, prepared.workload, prepared.paths, prepared.window(scenario, 0)
    )
    rows = request_columns(simulation.run(), prepared.workload, scenario.cache.tiers)
    context = simulation.context
    stored = {
        name: round(tier.written_bytes / context.topology.stored_share(name))
        for name, tier in context.counters.tiers.items()
    }
    sources = ("hbm", *scenario.cache.tiers)
    # Sort by the time of admission, and break ties by the time of arrival.
    admission_order = np.lexsort((rows["arrival_s"], rows["admitted_s"])).tolist()
    served = Served(
        hits={source: rows[f"{source}_tokens"].tolist() for source in sources},
        preemptions=rows["preemptions"].tolist(),
        admission_rank=ranks(admission_order),
        ttft_s=rows["ttft_s"].tolist(),
        stored_bytes=stored,
    )
    return served, int(rows["prompt_tokens"].sum())


@dataclass(frozen=True)
class Comparison:
    """How kvworth and a real product differ on a case. Each pair is (kvworth, real product)."""

    requests: int
    hit_rates: dict[str, tuple[float, float]]  # by source
    identical: float  # the share of requests with the same hits from every source
    preemptions: tuple[int, int]
    stored_error: float | None  # the relative error in the bytes written to all tiers
    swapped: float | None  # the share of pairs of requests that were admitted the other way round
    ttft_s: tuple[float, float] | None  # the mean

    @property
    def hit_gap(self) -> float:
        return max(abs(ours - real) for ours, real in self.hit_rates.values())

    @property
    def ttft_error(self) -> float:
        if not self.ttft_s:
            return 0.0
        ours_s, real_s = self.ttft_s
        return ours_s / real_s - 1

    def misses(self, *, saturated: bool) -> list[str]:
        """Describe each bound that this comparison breaks."""
        reasons = []
        if self.hit_gap > MAX_HIT_GAP:
            reasons.append(f"a source's hits differ by {self.hit_gap:.1%} of the prompts")
        if self.identical < MIN_IDENTICAL and not saturated:
            reasons.append(f"only {self.identical:.1%} have identical hits")
        if abs(self.ttft_error) > MAX_TTFT_ERROR:
            reasons.append(f"the mean TTFT is off by {self.ttft_error:.1%}")
        return reasons


def compare(scenario: Scenario, real: Served) -> Comparison:
    ours, prompt_tokens = simulate(scenario)
    hit_rates = {}
    matches_by_source = []
    for source, real_hits in real.hits.items():
        our_hits = ours.hits[source]
        hit_rates[source] = (sum(our_hits) / prompt_tokens, sum(real_hits) / prompt_tokens)
        matches_by_source.append(np.equal(our_hits, real_hits))
    is_identical = np.all(matches_by_source, axis=0)

    stored_error = None
    real_stored_bytes = sum(real.stored_bytes.values())
    if real_stored_bytes:
        stored_error = sum(ours.stored_bytes.values()) / real_stored_bytes - 1

    # Only vLLM's driver runs a scheduler, so only its records have an order and TTFTs.
    swapped = None
    if real.admission_rank:
        # Kendall's tau is 1 if every pair is in the same order, and -1 if every pair is swapped.
        tau = kendalltau(ours.admission_rank, real.admission_rank).statistic
        swapped = (1 - tau) / 2
    ttft_s = None
    if real.ttft_s:
        ttft_s = (float(np.mean(ours.ttft_s)), float(np.mean(real.ttft_s)))

    return Comparison(
        requests=len(is_identical),
        hit_rates=hit_rates,
        identical=float(is_identical.mean()),
        preemptions=(sum(ours.preemptions), sum(real.preemptions)),
        stored_error=stored_error,
        swapped=swapped,
        ttft_s=ttft_s,
    )
