"""The metrics of one policy, as they stand in the JSON. docs/api.md says what each means."""

from typing import NotRequired

from typing_extensions import TypedDict


class Spread(TypedDict):
    mean: float
    p50: float
    p90: float
    p99: float


class SpreadOrUnknown(TypedDict):
    mean: float | None
    p50: float | None
    p90: float | None
    p99: float | None


class MissedTokens(TypedDict):
    new: int
    declined: int
    not_held: int


class TierUse(TypedDict):
    capacity_bytes: float
    peak_bytes: int
    fullest_bytes: int
    lifetime_years: float | None


class TierTraffic(TypedDict):
    read_bytes: int
    written_bytes: int
    dropped_stores: int
    dropped_bytes: int
    bank_switches: int


class TierMetrics(TierTraffic, TierUse):
    usd_per_hour: float


class Prefetched(TypedDict):
    bytes: int
    wasted_bytes: int


class Period(TypedDict):
    """The requests that arrived in one stretch of a run whose traffic or fleet changes."""

    start_s: float
    seconds: float
    requests: int  # with those that failed
    failed_requests: int
    replicas_mean: float
    billed_replicas_mean: float
    nodes_mean: float
    slo_attainment: float | None
    hit_rate: float | None
    ttft_s: float | None  # the mean


class Rented(TypedDict):
    """The means of a fleet that changes. A replica is billed from when it is asked for."""

    replicas: float
    nodes: float


class Metrics(TypedDict):
    requests: int  # that were answered
    # Results that were stored before fleets changed lack these six.
    failed_requests: NotRequired[int]
    replicas_mean: NotRequired[float]  # of those that serve
    rented: NotRequired[Rented | None]
    recovery_s: NotRequired[float | None]
    over_time: NotRequired[list[Period]]
    worst_hour_slo_attainment: NotRequired[float | None]
    duration_s: float
    makespan_s: float
    overloaded: bool
    steady: NotRequired[bool]  # absent in results that were stored before it was measured
    ttft_s: Spread
    tpot_s: SpreadOrUnknown
    e2e_s: Spread
    ttft_split_s: dict[str, float]
    requests_per_s: float
    output_tokens_per_s: float
    slo_attainment: float
    hit_rate: float
    tokens: dict[str, int]
    missed_tokens: MissedTokens
    lossy_share: float
    tiers: dict[str, TierMetrics]
    prefetch: Prefetched
    peer_bytes: int
    handoff_bytes: int
    link_busy: dict[str, float]
    prefill_busy: float
    preemptions: int
    usd_per_hour: float
    usd: float
    usd_per_million_requests: float
    # Of a closed loop, as a share; it is also that of its costs.
    throughput_error: NotRequired[float | None]
    stages: NotRequired[list["Metrics | None"]]  # None for a stage that has no measured request


class SloMargin(TypedDict):
    """The latencies here are those that `slo.attainment` of the requests stay within."""

    slo_ratio: float  # to the nearer limit of the SLO, which is met up to 1
    slo_ratio_error: float  # the standard error of its logarithm
    ttft_s: float
    tpot_s: float
    busy: float  # the share of the time that prefill or the busiest link takes
    limited_by: str
    idle_miss_share: float  # the requests that would miss the SLO even on an idle replica


class TrafficFacts(TypedDict):
    """What holds for the measured requests under any policy."""

    requests: int  # that the scenario asks for
    history_requests: int  # before the measured ones
    open_loop: bool
    steady_state: bool  # whether a past was made for it
    longest_prompt_tokens: int
    reuse_known: bool
    ideal_hit_rate: float
    working_set_bytes: int  # an LRU of this size gets 90% of the possible hits
    # Sizes of an LRU in tokens, each with the tokens that would hit in it.
    reuse_curve: list[tuple[int, int]]
    typical_prefix_tokens: int
    notes: list[str]


Policies = dict[str, Metrics]
TTFT_PARTS = ("queue", "load", "compute", "overhead")
