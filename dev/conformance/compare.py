"""kvworth's side of a case, and how far it is from the real product's."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import kendalltau

from dev.conformance.traffic import Served, ranks
from sim.decision.runner.prepared import WorkloadCache
from sim.inputs.spec.scenario import Scenario
from sim.simulator.engine.simulation import Simulation
from sim.simulator.metrics.records import request_columns

# The bounds that every case of vLLM must keep.
MOST_HIT_GAP = 0.01  # of all prompt tokens, for each source
LEAST_IDENTICAL = 0.95  # of the requests, below saturation
MOST_TTFT_ERROR = 0.05


def simulate(scenario: Scenario) -> tuple[Served, int]:
    """Return what kvworth makes of each request, and all their prompt tokens."""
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
    served = Served(
        {source: rows[f"{source}_tokens"].tolist() for source in ("hbm", *scenario.cache.tiers)},
        rows["preemptions"].tolist(),
        ranks(np.lexsort((rows["arrival_s"], rows["admitted_s"])).tolist()),
        rows["ttft_s"].tolist(),
        stored,
    )
    return served, int(rows["prompt_tokens"].sum())


@dataclass(frozen=True)
class Comparison:
    """Each pair is kvworth's figure and then the real product's."""

    requests: int
    hit_rates: dict[str, tuple[float, float]]  # by source
    identical: float  # the share of requests with the same hits from every source
    preemptions: tuple[int, int]
    stored_error: float | None  # in the bytes written to all tiers
    swapped: float | None  # the share of pairs of requests that were admitted the other way round
    ttft_s: tuple[float, float] | None  # the mean

    @property
    def hit_gap(self) -> float:
        return max(abs(ours - real) for ours, real in self.hit_rates.values())

    @property
    def ttft_error(self) -> float:
        return self.ttft_s[0] / self.ttft_s[1] - 1 if self.ttft_s else 0.0

    def misses(self, *, saturated: bool) -> list[str]:
        checks = {
            f"a source's hits differ by {self.hit_gap:.1%} of the prompts": self.hit_gap
            > MOST_HIT_GAP,
            f"only {self.identical:.1%} have identical hits": self.identical < LEAST_IDENTICAL
            and not saturated,
            f"the mean TTFT is off by {self.ttft_error:.1%}": abs(self.ttft_error)
            > MOST_TTFT_ERROR,
        }
        return [words for words, missed in checks.items() if missed]


def compare(scenario: Scenario, real: Served) -> Comparison:
    ours, prompt_tokens = simulate(scenario)
    same = np.all([np.equal(ours.hits[source], hits) for source, hits in real.hits.items()], axis=0)
    stored = sum(real.stored_bytes.values())
    return Comparison(
        len(same),
        {
            source: (sum(ours.hits[source]) / prompt_tokens, sum(hits) / prompt_tokens)
            for source, hits in real.hits.items()
        },
        float(same.mean()),
        (sum(ours.preemptions), sum(real.preemptions)),
        sum(ours.stored_bytes.values()) / stored - 1 if stored else None,
        (1 - kendalltau(ours.admission_rank, real.admission_rank).statistic) / 2
        if real.admission_rank
        else None,
        (float(np.mean(ours.ttft_s)), float(np.mean(real.ttft_s))) if real.ttft_s else None,
    )
