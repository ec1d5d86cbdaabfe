"""The one rule: of the options that were found, take the cheapest, and on a tie the simpler."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sim.decision.bill import Option
from sim.spec.fields import DTYPE_BYTES

_ROUNDING = 1e-9
_USEFUL_HIT_RATE = 0.02


@dataclass(frozen=True)
class Decision:
    found: dict[str, list[Option]]  # for each policy, the options that may stand for it
    baselines: list[Option]  # each policy without its tiers
    margin: float = 0.0  # a share of the bill, within which two options tie

    def cheapest(self, options: Iterable[Option]) -> Option | None:
        best = None
        for option in sorted(options, key=_complexity):
            if best is None or self.beats(option.usd_per_month, best.usd_per_month):
                best = option
        return best

    def beats(self, usd: float, other_usd: float) -> bool:
        return usd * (1 + self.margin + _ROUNDING) < other_usd

    @cached_property
    def eligible(self) -> list[Option]:
        own = [
            option
            for options in self.found.values()
            for option in options
            if option.uses_what_it_buys
        ]
        # Where a policy without its tiers is just `hbm`, the one that the user listed comes first.
        return sorted(
            [*own, *self.baselines], key=lambda option: option.name != option.candidate.policy.kind
        )

    @cached_property
    def options(self) -> dict[str, Option | None]:
        return {
            name: self.cheapest(option for option in options if option.uses_what_it_buys)
            or self.cheapest(options)
            for name, options in self.found.items()
        }

    @cached_property
    def recommended(self) -> Option | None:
        if self.tiers_win:
            return self.with_tiers
        return self.without_tiers

    @cached_property
    def without_tiers(self) -> Option | None:
        return self.cheapest(option for option in self.eligible if not option.candidate.tiers)

    @cached_property
    def with_tiers(self) -> Option | None:
        return self.cheapest(option for option in self.eligible if option.candidate.tiers)

    @cached_property
    def cheapest_by_tiers(self) -> list[Option]:
        """The cheapest with no tier, and with each set of tiers."""
        by_tiers: dict[tuple[str, ...], list[Option]] = {}
        for option in self.eligible:
            by_tiers.setdefault(tuple(option.candidate.tiers), []).append(option)
        return list(filter(None, (self.cheapest(by_tiers[names]) for names in sorted(by_tiers))))

    @cached_property
    def with_unread_tiers(self) -> Option | None:
        return self.cheapest(
            each
            for options in self.found.values()
            for each in options
            if not each.uses_what_it_buys
        )

    @cached_property
    def uncached(self) -> Option | None:
        return self.cheapest(
            option for option in self.eligible if not option.candidate.policy.caches
        )

    @property
    def tiers_are_within_margin(self) -> bool:
        if self.with_tiers is None or self.without_tiers is None or self.tiers_win:
            return False
        return not self.beats(self.without_tiers.usd_per_month, self.with_tiers.usd_per_month)

    @property
    def tiers_win(self) -> bool:
        if self.with_tiers is None or self.without_tiers is None:
            return self.with_tiers is not None
        return self.beats(self.with_tiers.usd_per_month, self.without_tiers.usd_per_month)

    @property
    def saves_usd_per_month(self) -> float | None:
        if self.recommended is None or self.without_tiers is None:
            return None
        return self.without_tiers.usd_per_month - self.recommended.usd_per_month

    @property
    def caching_wins(self) -> bool:
        """Whether some option that hits costs less than any that caches nothing."""
        cached = self.cheapest(
            option for option in self.eligible if option.outcome.metrics["hit_rate"]
        )
        uncached = self.uncached
        return cached is not None and (
            uncached is None or self.beats(cached.usd_per_month, uncached.usd_per_month)
        )


def _complexity(option: Option) -> tuple[float, ...]:
    """What may lower the quality of answers comes last.

    Engines cache in HBM unless they are told not to, so that is the simplest wherever it hits.
    """
    policy = option.candidate.policy
    if policy.loads:
        effort = 3
    elif policy.caches:
        effort = 0 if option.outcome.metrics["hit_rate"] >= _USEFUL_HIT_RATE else 2
    else:
        effort = 1
    candidate, serving = option.candidate, option.candidate.scenario.serving
    is_lossy = any(tier.compression and tier.compression.lossy for tier in candidate.tiers.values())
    quality = (
        "model" in candidate.variant,
        is_lossy,
        -DTYPE_BYTES[serving.weight_dtype],
        -DTYPE_BYTES[serving.kv_dtype],
    )
    scales = serving.autoscaling is not None
    return (
        *quality,
        scales,
        len(candidate.tiers),
        effort,
        len(candidate.variant),
        sum(option.tier_bytes.values()),
    )
