"""Capacity and money as they stand in the JSON. docs/api.md says what each field means."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict


class LoadPoint(TypedDict):
    rate: float
    requests_per_s: float
    ttft_s: float
    tpot_s: float
    slo_attainment: float
    overloaded: bool


class PolicyCapacity(TypedDict):
    max_rate: float
    max_requests_per_s: float
    max_load_factor: float
    error: float
    limited_by: str | None
    steady: bool
    usd_per_million_requests: float | None
    accelerators: float | None
    replicas: int | None
    usd_per_month: float | None
    curve: list[LoadPoint]


class SizePoint(TypedDict):
    capacity_bytes: float | None  # None if unlimited
    saves_usd_per_month: float | None
    error_usd_per_month: float | None


class TierValue(TypedDict):
    policy: str
    usd_per_month: float
    saves_usd_per_month: float | None
    breakeven_usd_per_gb_month: float | None
    knee_bytes: NotRequired[float | None]
    sizes: NotRequired[list[SizePoint]]


class CapacityFigures(TypedDict):
    rate: float
    requests_per_s: float
    scaled_by: Literal["sessions", "copies"]
    policies: dict[str, PolicyCapacity]
    tiers: dict[str, TierValue]
