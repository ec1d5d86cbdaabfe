"""A scenario's requests and their prefix tree, which runs of the same traffic share."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from sim.errors import BadKey
from sim.inputs.spec.scenario import AUTO, Scenario
from sim.inputs.spec.workload import Generated, Trace, parts_of
from sim.inputs.workload.build import build_workload, expected_requests
from sim.inputs.workload.request import Request, Workload
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.steady_state import (
    MAX_LEAD_IN_REQUESTS,
    SteadyStateTraffic,
    session_sources,
)
from sim.inputs.workload.traces.sample import LEAST_REQUESTS, LEAST_SESSIONS
from sim.inputs.workload.window import Window, is_batch, window_of
from sim.simulator.cache.tree import NodePath, build_paths
from sim.simulator.metrics.settling import auto_window
from sim.simulator.metrics.traffic import Reusable
from sim.simulator.physics.cache_size import tokens_to_settle
from sim.simulator.physics.kv import KvLayout, block_tokens, engine_layout
from sim.simulator.physics.ledger import Ledger, pool_ledgers
from sim.units import SIZE

T = TypeVar("T")

MAX_PREFILL_STEPS = 10_000_000
# The least and the most requests of the past that are generated for the caches' sake. A run goes
# further back than its caches need, so that the working set which it reports is that of a long run
# too.
_RUN_HISTORY = (16_000, MAX_LEAD_IN_REQUESTS)
_SEARCH_HISTORY = (0, 30_000)
_LONG_SESSION_REQUESTS = 64
_LARGE_REQUESTS = 100_000
_KEPT_REQUESTS = 300_000


@dataclass(frozen=True)
class PreparedScenario:
    workload: Workload
    layout: KvLayout
    paths: list[NodePath]
    reusable: Reusable

    def window(self, scenario: Scenario, cache_tokens: float) -> Window:
        if not isinstance(scenario.warmup, str):
            return window_of(self.workload, scenario.warmup)
        if self.workload.measuring or is_batch(self.workload):
            return window_of(self.workload, 0)
        return auto_window(self.workload, self.reusable, cache_tokens)


def _tightest_ledger(scenario: Scenario) -> Ledger:
    return min(pool_ledgers(scenario), key=lambda ledger: ledger.sequence_limit_bytes)


def check_fit(scenario: Scenario, requests: list[Request]) -> None:
    """Raise `BadKey` where a request does not fit KV memory, or the run would take too many
    steps.
    """
    serving = scenario.serving
    ledger = _tightest_ledger(scenario)
    longest = max(requests, key=lambda request: request.prompt_tokens + request.output_tokens)
    needed = engine_layout(scenario).bytes(longest.prompt_tokens + longest.output_tokens - 1)
    if needed > ledger.sequence_limit_bytes:
        raise BadKey(
            "workload",
            f"a prompt of {longest.prompt_tokens:,} tokens with {longest.output_tokens:,} of "
            f"output needs {SIZE.short(needed)} of KV memory, and a replica has "
            f"{SIZE.short(ledger.sequence_limit_bytes)} for it ({ledger.capacity_tokens:,} tokens "
            "in all); shorten the prompts, raise serving.tensor_parallel, or use serving.kv_dtype: "
            "fp8",
        )
    budget = serving.entry.max_num_batched_tokens
    chunks = sum([request.prompt_tokens for request in requests]) // budget
    if chunks > MAX_PREFILL_STEPS:
        raise BadKey(
            "serving.max_num_batched_tokens",
            f"at {budget:,} the prompts take {chunks:,} steps, past the limit of "
            f"{MAX_PREFILL_STEPS:,}; raise it",
        )


class _Kept(NamedTuple):
    value: Any
    requests: int


class WorkloadCache:
    """The traffic that one thread has prepared lately. No two threads share one."""

    def __init__(self) -> None:
        self._recent: LRUCache[Hashable, _Kept] = LRUCache(
            _KEPT_REQUESTS, getsizeof=attrgetter("requests")
        )

    def prepare(
        self,
        scenario: Scenario,
        traffic_key: str,
        *,
        in_search: bool = False,
        reuse_share: float = 1.0,
    ) -> PreparedScenario:
        """Scenarios with the same `traffic_key` have the same requests.

        Raises `BadKey` for one that cannot run.
        """
        workload, workload_key = self._workload(scenario, traffic_key, in_search)
        layout = engine_layout(scenario)
        block = block_tokens(scenario.model, scenario.serving)
        merges = (
            not layout.needs_snapshots and _only_lrus(scenario) and _has_long_sessions(workload)
        )

        def index() -> PreparedScenario:
            requests = (
                workload.requests
                if reuse_share == 1
                else _with_less_reuse(workload.requests, reuse_share)
            )
            paths = build_paths(requests, layout, block, merges_turns=merges)
            return PreparedScenario(workload, layout, paths, Reusable.of(workload, paths, block))

        return self._kept(
            (workload_key, layout, block, merges, reuse_share), index, lambda _: _size(workload)
        )

    def _workload(
        self, scenario: Scenario, traffic_key: str, in_search: bool
    ) -> tuple[Workload, Hashable]:
        """Return the requests, and a key that is equal where they are."""
        ledger = _tightest_ledger(scenario)  # it fails before a long trace is read
        if not in_search:
            _check_a_sample(scenario)
        traffic = None
        if scenario.warmup == AUTO:
            traffic = self._kept(
                (traffic_key, AUTO), lambda: _steady_state(scenario), lambda made: len(made or ())
            )
        if traffic is None:
            _refuse_drawing(scenario)
            workload = self._kept(
                traffic_key, lambda: build_workload(scenario.workload, scenario.seed), _size
            )
            check_fit(scenario, workload.requests)
            return workload, traffic_key
        history = traffic.history_for(
            tokens_to_settle(scenario), *(_SEARCH_HISTORY if in_search else _RUN_HISTORY)
        )
        workload = traffic.workload(*history)
        if not in_search:
            window = window_of(workload, 0)
            check_fit(scenario, workload.requests[window.first : window.stop])
        workload = _fitting(workload, engine_layout(scenario), ledger.sequence_limit_bytes)
        return workload, (traffic_key, history, len(workload.requests))

    def _kept(self, key: Hashable, make: Callable[[], T], requests: Callable[[T], int]) -> T:
        if key not in self._recent:
            made = make()
            # However long a workload is, it stays beside its index.
            self._recent[key] = _Kept(made, min(requests(made), _KEPT_REQUESTS // 2))
        value: T = self._recent[key].value
        return value


def _steady_state(scenario: Scenario) -> SteadyStateTraffic | None:
    sources = session_sources(scenario.workload, scenario.seed)
    return (
        SteadyStateTraffic(sources, getattr(scenario.workload, "concurrency", None))
        if sources
        else None
    )


def _refuse_drawing(scenario: Scenario) -> None:
    if any(isinstance(part, Trace) and part.sessions for part in parts_of(scenario.workload)):
        raise BadKey(
            "workload.sessions",
            "sessions are drawn only with `warmup: auto`, from a trace of at least "
            f"{LEAST_SESSIONS} sessions and {LEAST_REQUESTS} requests; remove this key",
        )


def _with_less_reuse(requests: list[Request], share: float) -> list[Request]:
    draws = Streams(0).stream("less reuse").random(len(requests))
    # The last requests are the same however far back the past goes.
    keeps = (draws[::-1] < share).tolist()
    return [
        request if keep else replace(request, content=None)
        for request, keep in zip(requests, keeps, strict=True)
    ]


def _only_lrus(scenario: Scenario) -> bool:
    """Return whether no cache or policy tells one node from two."""
    cache = scenario.cache
    rules = [cache.eviction, *(tier.eviction for tier in cache.tiers.values() if tier.eviction)]
    plain = all(
        tier.admission == "always"
        and not (tier.writes_back or tier.banks or tier.compression or tier.in_place)
        for tier in cache.tiers.values()
    )
    prefetches = any(policy.prefetch or policy.lookahead_s for policy in scenario.policies)
    return (
        plain
        and not prefetches
        and not scenario.plugins
        and all(rule.kind == "lru" for rule in rules)
    )


def _has_long_sessions(workload: Workload) -> bool:
    return (
        max(Counter(map(attrgetter("session"), workload.requests)).values())
        > _LONG_SESSION_REQUESTS
    )


def _check_a_sample(scenario: Scenario) -> None:
    """Refuse a large workload whose sessions do not fit before it is generated."""
    spec = scenario.workload
    if isinstance(spec, Generated) and spec.sessions and expected_requests(spec) > _LARGE_REQUESTS:
        sample = spec.with_sessions(max(1, spec.sessions // 500), profile=None)
        check_fit(scenario, build_workload(sample, scenario.seed).requests)


def _size(workload: Workload) -> int:
    return len(workload.requests)


def _fitting(workload: Workload, layout: KvLayout, limit_bytes: int) -> Workload:
    """Leave out what a server would refuse as too long, and the rest of such a session."""
    longest = max([request.prompt_tokens + request.output_tokens for request in workload.requests])
    if layout.bytes(longest - 1) <= limit_bytes:
        return workload
    refused: set[Request] = set()
    for request in workload.requests:
        too_long = layout.bytes(request.prompt_tokens + request.output_tokens - 1) > limit_bytes
        if too_long or not refused.isdisjoint(request.after):
            refused.add(request)
    if len(refused) > len(workload.requests) / 2:
        raise BadKey(
            "workload", "most requests are too long for a replica's KV memory; shorten the prompts"
        )
    return replace(
        workload, requests=[request for request in workload.requests if request not in refused]
    )
