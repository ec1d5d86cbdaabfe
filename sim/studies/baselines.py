"""The same set-up with less of a tier, or without it. A tier gets credit only for what goes when it goes."""

from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.tier import OwnCache, Tier

_HBM = Policy.model_validate("hbm")


def tiers_of(scenario: Scenario, policy: Policy) -> dict[str, Tier]:
    return scenario.cache_of(policy).tiers if policy.loads else {}


def with_tiers(scenario: Scenario, policy: Policy, tiers: dict[str, Tier]) -> Policy:
    """Return the policy with these tiers. One that has nothing left to load from, or to route by, is `hbm`."""
    own = scenario.cache_of(policy)
    cache = OwnCache.model_construct(eviction=own.eviction, tiers=tiers, connector=own.connector)
    loads = tiers or policy.peers or policy.lookahead_s
    return (policy if loads else _HBM).model_copy(update={"cache": cache})


def without_tier(scenario: Scenario, policy: Policy, name: str) -> Policy:
    """A base takes the tier of its residuals along, and a tier of residuals its base."""
    cache = scenario.cache_of(policy)
    gone = cache.with_residuals(cache.residual_tiers.get(name, name))
    return with_tiers(scenario, policy, {key: tier for key, tier in cache.tiers.items() if key not in gone})


def resized(scenario: Scenario, policy: Policy, name: str, capacity_bytes: float) -> Policy:
    tiers = tiers_of(scenario, policy)
    return with_tiers(
        scenario, policy, tiers | {name: tiers[name].model_copy(update={"capacity_bytes": capacity_bytes})}
    )


def bare_name(name: str) -> str:
    return f"{name} without its tiers"


def bare_policies(scenario: Scenario) -> list[Policy]:
    """Return each loading policy without its tiers, where it then still differs from `hbm`.

    For a policy that has no tiers, it is its peers that go.
    """
    bare = []
    for policy in scenario.policies:
        stripped = policy if tiers_of(scenario, policy) else policy.model_copy(update={"peers": False})
        stripped = with_tiers(scenario, stripped, {})
        if policy.loads and scenario.only(stripped) != scenario.only(_HBM):
            bare.append(stripped.model_copy(update={"name": bare_name(policy.name)}))
    return bare
