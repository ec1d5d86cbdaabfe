"""One whole set-up that a search may try."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier

Sizes = Mapping[str, float]  # the bytes of one instance, for each tier that is present
Overrides = dict[str, Any]  # values by their dotted paths in a scenario


class Replicas(NamedTuple):
    decode: int  # all replicas, where there is no prefill pool
    prefill: int = 0

    @property
    def entry(self) -> int:
        """The replicas that prefill, which are the ones that a tier can spare."""
        return self.prefill or self.decode

    def with_entry(self, count: int) -> "Replicas":
        if self.prefill:
            return self._replace(prefill=count)
        return self._replace(decode=count)


@dataclass(frozen=True)
class Candidate:
    scenario: Scenario  # of one policy, with the tiers that it uses
    replicas: Replicas
    overrides: Overrides  # that turn the user's scenario into this one
    variant: Overrides  # the overrides other than the replicas and the tiers' sizes

    @property
    def policy(self) -> Policy:
        return self.scenario.policies[0]

    @property
    def tiers(self) -> dict[str, Tier]:
        return self.scenario.cache.tiers

    @property
    def sizes(self) -> Sizes:
        """Tiers of residuals are left out, since their sizes follow those of their bases."""
        followers = self.scenario.cache.residual_tiers
        return {
            name: tier.capacity_bytes for name, tier in self.tiers.items() if name not in followers
        }

    @property
    def accelerators(self) -> int:
        return self.scenario.serving.fleet_accelerators

    def is_same_as(self, other: "Candidate") -> bool:
        """Return whether the two differ at most in their policies' names."""
        own = self.scenario.only(self.policy)
        return own.to_dict() == other.scenario.only(other.policy).to_dict()
