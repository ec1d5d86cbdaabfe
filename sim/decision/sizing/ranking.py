"""Which policy is best at the scenario's own load, by its `objective`."""

from dataclasses import dataclass

from sim.decision.sizing.tiers import baseline_name, loaded_tokens
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.objective import MARGIN, advantage
from sim.simulator.metrics.types import Policies


@dataclass(frozen=True)
class Ranking:
    """The names are those of policies. Any but `best` is None where no such policy ran."""

    best: str
    uncached: str | None
    hbm: str | None
    cached: str | None  # the best that caches at all
    tiered: str | None  # the best that loads
    caching_gain: float | None
    tier_gain: float | None
    # `hbm`, or the tiered policy without its tiers where that is the stronger.
    tier_baseline: str | None

    @property
    def worth_it(self) -> bool | None:
        return None if self.caching_gain is None else self.caching_gain > MARGIN

    @property
    def tiers_worth_it(self) -> bool | None:
        if self.tier_gain is None:
            return None
        return self.tier_gain > MARGIN and self.worth_it is not False


def rank(scenario: Scenario, policies: Policies) -> Ranking:
    """Beside the scenario's own, `policies` may have those of `tiers.baselines`."""

    def gain(name: str, baseline: str) -> float:
        """A cache gets no credit for a gain without a hit."""
        figure = advantage(policies[name], policies[baseline], scenario.objective)
        if baseline == uncached:
            has_hits = policies[name]["hit_rate"] > 0
        else:
            has_hits = (
                baseline in loaders or name not in loaders or loaded_tokens(policies[name]) > 0
            )
        return figure if has_hits else min(figure, 0.0)

    def best_of(names: list[str | None], margin: float = 0.0) -> str | None:
        best = None
        for name in filter(None, names):
            if best is None or gain(name, best) > margin:
                best = name
        return best

    loaders = [policy.name for policy in scenario.policies if policy.loads]
    uncached = next((policy.name for policy in scenario.policies if not policy.caches), None)
    hbm = best_of([policy.name for policy in scenario.policies if policy.kind == "hbm"])
    tiered = best_of([*loaders])
    cached = best_of([hbm, tiered])
    # The simpler set-up keeps the title unless it is beaten.
    best = best_of([uncached, hbm, tiered], MARGIN)
    assert best
    caching_gain = gain(cached, uncached) if cached and uncached else None
    if not (hbm and tiered):
        return Ranking(best, uncached, hbm, cached, tiered, caching_gain, None, None)
    # What a policy gains without its tiers, by routing ahead for one, is not the tiers' gain.
    rivals = [name for name in (hbm, baseline_name(tiered)) if name in policies]
    baseline = min(rivals, key=lambda name: gain(tiered, name))
    return Ranking(
        best, uncached, hbm, cached, tiered, caching_gain, gain(tiered, baseline), baseline
    )
