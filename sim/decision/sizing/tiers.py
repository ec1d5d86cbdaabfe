"""A policy's tiers, and the same policy without them.

A tier gets credit only for what goes when it goes.
"""

from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import OwnCache, Tier
from sim.simulator.metrics.types import Metrics

_HBM = Policy.model_validate("hbm")


def tiers_of(scenario: Scenario, policy: Policy) -> dict[str, Tier]:
    return scenario.cache_of(policy).tiers if policy.loads else {}


def without_tiers(scenario: Scenario, policy: Policy) -> Policy:
    """A policy that has nothing left to load from, or to route by, is `hbm`."""
    if not policy.loads:
        return policy
    cache = OwnCache.model_construct(
        eviction=scenario.cache_of(policy).eviction, tiers={}, connector=None
    )
    kept = policy if policy.peers or policy.lookahead_s else _HBM
    return kept.model_copy(update={"name": policy.name, "cache": cache})


def baseline_name(name: str) -> str:
    return f"{name} without its tiers"


def baselines(scenario: Scenario) -> list[Policy]:
    """Return each loading policy without its tiers, where it then still differs from `hbm`.

    For a policy that has no tiers, it is its peers that go.
    """
    found = []
    for policy in (policy for policy in scenario.policies if policy.loads):
        kept = policy if tiers_of(scenario, policy) else policy.model_copy(update={"peers": False})
        baseline = without_tiers(scenario, kept)
        if scenario.only(baseline) != scenario.only(_HBM):
            found.append(baseline.model_copy(update={"name": baseline_name(policy.name)}))
    return found


def loaded_tokens(metrics: Metrics) -> int:
    tokens = metrics["tokens"]
    return tokens["prompt"] - tokens["recomputed"] - tokens["hbm"]
