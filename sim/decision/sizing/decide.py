"""Choose among the fleets that were tried: the cheapest that passed, and on a tie the simplest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property

from sim.decision.sizing.option import Option, Trials
from sim.inputs.spec.fields import DTYPE_BYTES

_ROUNDING = 1e-12
_USEFUL_HIT_RATE = 0.02  # below this, a tie goes to switching the HBM cache off


class _Effort(IntEnum):
    """Ways to cache, simplest first. Engines cache in HBM by default, so that comes first."""

    USEFUL_HBM_CACHE = auto()
    SWITCHING_HBM_CACHE_OFF = auto()
    USELESS_HBM_CACHE = auto()
    LOADING = auto()  # from a tier or from another replica


@dataclass(frozen=True)
class Decision:
    """The fleets that were tried, and the best of them. A best fleet is None if none passed."""

    trials: Trials
    policy_names: tuple[str, ...]
    tie_share: float = 0.0  # two bills that differ by less than this share are equal
    free_tier: Option | None = None  # wins ties, because its tiers cost nothing and add capacity

    def with_trials(self, trials: Iterable[Option]) -> "Decision":
        """Add trials. If a fleet was tried more than once, its first trial is kept."""
        by_fleet: dict[str, Option] = {}
        for option in (*self.trials, *trials):
            fleet_key = repr((option.name, option.candidate.overrides))
            by_fleet.setdefault(fleet_key, option)
        return replace(self, trials=tuple(by_fleet.values()))

    def among(self, is_included: Callable[[Option], bool]) -> "Decision":
        """Return the decision among only some of the fleets."""
        trials = tuple(option for option in self.trials if is_included(option))
        if self.free_tier and is_included(self.free_tier):
            return replace(self, trials=trials)
        return replace(self, trials=trials, free_tier=None)

    def without_autoscaling(self) -> "Decision":
        return self.among(lambda option: not option.is_autoscaled)

    def beats(self, option: Option, other: Option) -> bool:
        """Return whether `option` is cheaper than `other` by more than a tie."""
        return option.ranking_usd * (1 + self.tie_share + _ROUNDING) < other.ranking_usd

    def cheapest(self, options: Iterable[Option]) -> Option | None:
        """Return the simplest of the options that tie for the lowest bill."""
        options = list(options)
        if not options:
            return None
        lowest = min(options, key=lambda option: option.ranking_usd)
        tied = [option for option in options if not self.beats(lowest, option)]
        return min(tied, key=self._tie_breaker)

    def cheapest_of_each(self, groups: Iterable[list[Option]]) -> list[Option]:
        winners = [self.cheapest(group) for group in groups]
        return [winner for winner in winners if winner]

    def _tie_breaker(self, option: Option) -> tuple[object, ...]:
        """Return a sort key, in which the lower value wins."""
        lacks_free_tier = option is not self.free_tier
        # Without its tiers, the policy `load` is the same as `hbm`. Prefer the one named `hbm`.
        has_misleading_name = option.name != option.candidate.policy.kind
        return lacks_free_tier, _complexity(option), has_misleading_name

    @cached_property
    def passed(self) -> list[Option]:
        """The fleets that passed their test, and whose tiers fit in their nodes."""
        return [option for option in self.trials if option.can_be_rented]

    @cached_property
    def eligible(self) -> list[Option]:
        """The fleets that may be recommended, which excludes any whose tiers are never read."""
        return [option for option in self.passed if option.reads_its_tiers]

    @cached_property
    def options(self) -> dict[str, Option | None]:
        """The cheapest fleet of each policy."""
        return {name: self._cheapest_of_policy(name) for name in self.policy_names}

    def _cheapest_of_policy(self, name: str) -> Option | None:
        options = [option for option in self.passed if option.name == name]
        # A policy that needs its tiers is not represented by a fleet without them.
        options = [option for option in options if option.has_tiers or not option.space.needs_tiers]
        eligible = [option for option in options if option.reads_its_tiers]
        return self.cheapest(eligible or options)

    @property
    def recommended(self) -> Option | None:
        return self.with_tiers if self.tiers_win else self.without_tiers

    @cached_property
    def without_tiers(self) -> Option | None:
        return self.cheapest(option for option in self.eligible if not option.has_tiers)

    @cached_property
    def with_tiers(self) -> Option | None:
        return self.cheapest(option for option in self.eligible if option.has_tiers)

    @cached_property
    def cheapest_by_tiers(self) -> list[Option]:
        """The cheapest fleet with no tier, and the cheapest with each combination of tiers."""
        by_tiers: dict[tuple[str, ...], list[Option]] = {}
        for option in self.eligible:
            by_tiers.setdefault(tuple(option.candidate.tiers), []).append(option)
        return self.cheapest_of_each(by_tiers[names] for names in sorted(by_tiers))

    @cached_property
    def with_unread_tiers(self) -> Option | None:
        """The cheapest passing fleet that has tiers, but loaded nothing from them."""
        return self.cheapest(option for option in self.passed if not option.reads_its_tiers)

    @cached_property
    def uncached(self) -> Option | None:
        uncached = [option for option in self.eligible if not option.candidate.policy.caches]
        return self.cheapest(uncached)

    @property
    def is_tie(self) -> bool:
        """Whether the cheapest fleets with and without tiers cost the same."""
        tiered = self.with_tiers
        untiered = self.without_tiers
        if tiered is None or untiered is None:
            return False
        return not self.beats(tiered, untiered) and not self.beats(untiered, tiered)

    @property
    def tiers_win(self) -> bool:
        if self.with_tiers is None:
            return False
        if self.without_tiers is None:
            return True
        if self.is_tie:
            return self.with_tiers is self.free_tier
        return self.beats(self.with_tiers, self.without_tiers)

    @property
    def saves_usd_per_month(self) -> float | None:
        """What the recommended fleet saves over the cheapest fleet without tiers."""
        if self.recommended is None or self.without_tiers is None:
            return None
        return self.without_tiers.usd_per_month - self.recommended.usd_per_month

    @property
    def caching_wins(self) -> bool:
        """Whether a tier is recommended, or a fleet with cache hits beats every uncached fleet."""
        with_hits = [option for option in self.eligible if option.outcome.metrics["hit_rate"]]
        cached = self.cheapest(with_hits)
        if cached is None:
            return False
        if self.uncached is None or self.beats(cached, self.uncached):
            return True
        return self.tiers_win


def _complexity(option: Option) -> tuple[float, ...]:
    """Return a sort key for equal bills. At the first entry that differs, the lower value wins."""
    candidate = option.candidate
    serving = candidate.scenario.serving
    tiers = candidate.tiers.values()
    return (
        # First avoid any risk to the quality of answers: another model, lossy KV, or fewer bits.
        "model" in candidate.variant,
        any(tier.compression and tier.compression.lossy for tier in tiers),
        -DTYPE_BYTES[serving.weight_dtype],
        -DTYPE_BYTES[serving.kv_dtype],
        # Then prefer less to set up and operate.
        option.is_autoscaled,
        len(tiers),
        _caching_effort(option),
        len(candidate.variant),
        candidate.accelerators,
        sum(option.tier_bytes.values()),
    )


def _caching_effort(option: Option) -> _Effort:
    policy = option.candidate.policy
    if policy.loads:
        return _Effort.LOADING
    if not policy.caches:
        return _Effort.SWITCHING_HBM_CACHE_OFF
    if option.outcome.metrics["hit_rate"] >= _USEFUL_HIT_RATE:
        return _Effort.USEFUL_HBM_CACHE
    return _Effort.USELESS_HBM_CACHE
