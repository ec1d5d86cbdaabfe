"""How much more work than average the busiest rank has under expert parallelism.

Arguments of type `Any` are numbers or NumPy arrays.
"""

from statistics import NormalDist
from typing import Any

from sim.inputs.spec.model import Experts
from sim.simulator.physics.arrays import at_most

# Some experts are always more popular than others. This is an assumed standard deviation of an
# expert's long-run load, as a share of the mean load.
_EXPERT_SKEW = 0.3


class ExpertImbalance:
    """A layer waits for its busiest rank. The ranks' loads are taken to be normally distributed."""

    def __init__(self, experts: Experts, ranks: int) -> None:
        self._ranks = ranks
        self._active_experts = experts.active
        self._experts_per_rank = experts.count / ranks
        # Blom's formula: the largest of `ranks` draws is this many deviations above their mean.
        self._deviations = NormalDist().inv_cdf((ranks - 0.375) / (ranks + 0.25))

    def token_factor(self, tokens: Any) -> Any:
        """Return the busiest rank's tokens over the mean, for a batch of `tokens`."""
        # Both variances are of a rank's load over the mean: from random routing, and from skew.
        chance_variance = (self._ranks - 1) / (tokens * self._active_experts)
        skew_variance = _EXPERT_SKEW**2 / self._experts_per_rank
        return 1 + self._deviations * (chance_variance + skew_variance) ** 0.5

    def read_share(self, mean_share: Any) -> Any:
        """Return the share of its experts that the busiest rank reads, given the mean share."""
        variance = mean_share * (1 - mean_share) / self._experts_per_rank
        return at_most(mean_share + self._deviations * variance**0.5, 1)
