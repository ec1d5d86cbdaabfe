"""The one rule: of the fleets that passed, take the cheapest, and on a tie the simpler."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property

from sim.decision.sizing.option import Option, Trials
from sim.inputs.spec.fields import DTYPE_BYTES

_ROUNDING = 1e-12
_USEFUL_HIT_RATE = 0.02


class _Effort(IntEnum):
    """Engines cache in HBM unless they are told not to, so that is simplest wherever it hits."""

    USEFUL_HBM_CACHE = auto()
    SWITCHING_HBM_CACHE_OFF = auto()
    USELESS_HBM_CACHE = auto()
    LOADING = auto()


@dataclass(frozen=True)
class Decision:
    trials: Trials
    policy_names: tuple[str, ...]
    tie_share: float = 0.0  # two bills that differ by less than this share are equal
    free_tier: Option | None = None  # a fleet whose tiers cost nothing and add headroom

    def with_trials(self, trials: Iterable[Option]) -> "Decision":
        """Add the trials of fleets that are not in the table yet."""
        by_fleet: dict[str, Option] = {}
        for option in (*self.trials, *trials):
            by_fleet.setdefault(repr((option.name, option.candidate.overrides)), option)
        return replace(self, trials=tuple(by_fleet.values()))

    def among(self, is_included: Callable[[Option], bool]) -> "Decision":
        free_tier = self.free_tier if self.free_tier and is_included(self.free_tier) else None
        return replace(self, trials=tuple(filter(is_included, self.trials)), free_tier=free_tier)

    def beats(self, option: Option, other: Option) -> bool:
        return option.ranking_usd * (1 + self.tie_share + _ROUNDING) < other.ranking_usd

    def cheapest(self, options: Iterable[Option]) -> Option | None:
        """Return the simplest of the options that tie with the lowest bill."""
        options = list(options)
        lowest = min(options, key=lambda option: option.ranking_usd, default=None)
        tied = [option for option in options if lowest and not self.beats(lowest, option)]
        return min(tied, key=self._tie_breaker, default=None)

    def _tie_breaker(self, option: Option) -> tuple[object, ...]:
        # `load` without its tiers is of the kind `hbm`, and the policy of that name comes first.
        has_other_name = option.name != option.candidate.policy.kind
        return option is not self.free_tier, _complexity(option), has_other_name

    @cached_property
    def passed(self) -> list[Option]:
        return [option for option in self.trials if option.can_be_rented]

    @cached_property
    def eligible(self) -> list[Option]:
        return [option for option in self.passed if option.reads_its_tiers]

    @cached_property
    def options(self) -> dict[str, Option | None]:
        """The cheapest fleet of each policy."""
        return {name: self._cheapest_of_policy(name) for name in self.policy_names}

    def _cheapest_of_policy(self, name: str) -> Option | None:
        options = [option for option in self.passed if option.name == name]
        options = [option for option in options if option.has_tiers or not option.space.needs_tiers]
        readers = [option for option in options if option.reads_its_tiers]
        return self.cheapest(readers or options)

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
        """The cheapest fleet with no tier, and with each set of tiers."""
        by_tiers: dict[tuple[str, ...], list[Option]] = {}
        for option in self.eligible:
            by_tiers.setdefault(tuple(option.candidate.tiers), []).append(option)
        return list(filter(None, (self.cheapest(by_tiers[names]) for names in sorted(by_tiers))))

    @cached_property
    def with_unread_tiers(self) -> Option | None:
        return self.cheapest(option for option in self.passed if not option.reads_its_tiers)

    @cached_property
    def uncached(self) -> Option | None:
        uncached = [option for option in self.eligible if not option.candidate.policy.caches]
        return self.cheapest(uncached)

    @property
    def is_tie(self) -> bool:
        """Whether the cheapest fleets with and without tiers cost the same."""
        tiered = self.with_tiers
        plain = self.without_tiers
        if tiered is None or plain is None:
            return False
        return not self.beats(tiered, plain) and not self.beats(plain, tiered)

    @property
    def tiers_win(self) -> bool:
        if self.with_tiers is None or self.without_tiers is None:
            return self.with_tiers is not None
        if self.is_tie:
            return self.with_tiers is self.free_tier
        return self.beats(self.with_tiers, self.without_tiers)

    @property
    def saves_usd_per_month(self) -> float | None:
        if self.recommended is None or self.without_tiers is None:
            return None
        return self.without_tiers.usd_per_month - self.recommended.usd_per_month

    @property
    def caching_wins(self) -> bool:
        """Whether a tier is recommended, or some fleet that hits beats any that caches nothing."""
        hitting = [option for option in self.eligible if option.outcome.metrics["hit_rate"]]
        cached = self.cheapest(hitting)
        if cached is None:
            return False
        if self.uncached is None or self.beats(cached, self.uncached):
            return True
        return self.tiers_win


def _complexity(option: Option) -> tuple[float, ...]:
    """Order equal bills: first by the risk to the quality of answers, and then by effort."""
    candidate = option.candidate
    serving = candidate.scenario.serving
    tiers = candidate.tiers.values()
    return (
        "model" in candidate.variant,
        any(tier.compression and tier.compression.lossy for tier in tiers),
        -DTYPE_BYTES[serving.weight_dtype],
        -DTYPE_BYTES[serving.kv_dtype],
        option.is_scaled,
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
