"""The types of the JSON that describes a decision. docs/api.md says what each field means.

These types also validate a sweep's summary.json when it is read back. A field is `NotRequired` if a
summary from an earlier release may lack it.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class LoadPoint(TypedDict):
    rate: float
    requests_per_s: float
    ttft_s: float
    tpot_s: float
    slo_attainment: float
    overloaded: bool


class GoodputJson(TypedDict):
    max_rate: float
    max_requests_per_s: float
    max_load_factor: float
    error: float
    limited_by: str | None
    steady: bool


class FleetSummary(TypedDict):
    accelerators: float | None
    replicas: int | None
    usd_per_month: float | None


class PolicyCapacity(GoodputJson, FleetSummary):
    usd_per_million_requests: float | None
    option_max_requests_per_s: NotRequired[float | None]
    curve: list[LoadPoint]


class SizePoint(TypedDict):
    capacity_bytes: float | None  # None for an unlimited tier in a stored sweep
    replicas: NotRequired[int | None]
    saves_usd_per_month: float | None
    error_usd_per_month: float | None


class TierValueJson(TypedDict):
    policy: str
    usd_per_month: float
    saves_usd_per_month: float | None
    breakeven_usd_per_gb_month: float | None
    knee_bytes: NotRequired[float | None]
    sizes: NotRequired[list[SizePoint]]


class CapacityJson(TypedDict):
    rate: float
    requests_per_s: float
    scaled_by: Literal["sessions", "copies"]
    policies: dict[str, PolicyCapacity]
    tiers: dict[str, TierValueJson]


class OptionFigures(TypedDict):
    policy: str
    replicas: int
    accelerators: int
    nodes: NotRequired[int | None]
    replicas_mean: NotRequired[float]
    worst_hour_slo_attainment: NotRequired[float | None]
    recovery_s: NotRequired[float | None]
    tiers: dict[str, float]
    slo_attainment: float
    ttft_s: float
    tpot_s: float
    hit_rate: float
    usd_per_month: float
    bill: dict[str, float]


class OptionJson(OptionFigures):
    scenario: dict[str, Any]


class StressJson(TypedDict):
    quantity: str
    factor: float
    holds: bool
    saves_usd_per_month: float | None
    recommended: NotRequired[OptionJson | None]


class AlternativeJson(TypedDict):
    change: dict[str, Any]
    option: OptionJson
    may_lower_quality: bool


class FleetKindJson(TypedDict):
    with_tiers: OptionJson | None
    without_tiers: OptionJson | None
    options: list[OptionJson]


class DecisionJson(TypedDict):
    recommended: OptionJson | None
    without_tiers: OptionJson | None
    options: dict[str, OptionJson | None]
    saves_usd_per_month: float | None
    sure: bool | None
    stress: list[StressJson] | None
    provisional: NotRequired[bool]
    margin: NotRequired[float]
    typical: NotRequired[OptionJson | None]
    wasted_usd_per_month: NotRequired[float | None]
    looser_slo: NotRequired[AlternativeJson | None]
    fixed: NotRequired[FleetKindJson | None]
    scaled: NotRequired[FleetKindJson | None]
    alternatives: NotRequired[list[AlternativeJson]]
    with_node_memory: NotRequired[AlternativeJson | None]


class Verdict(dict[str, Any]):
    """The JSON's `verdict`. Its keys can also be read as attributes, as in `verdict.text`."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None
