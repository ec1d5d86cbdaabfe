"""Work out a replica's traffic and KV load rates from its Prometheus counters.

With two saved pages, the counts are the differences between them. With one page, they are the
totals since the engine started. vLLM, SGLang and LMCache name their metrics differently, so most
figures try several names in turn. A missing metric counts as 0, so `a or b` gives the first one
that the engine has. A name such as "cached_tokens/host" is the part of a metric with that label.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from typing_extensions import TypedDict

from sim.errors import InputError
from sim.inputs.deploy.evidence import Scrape

_TIER_LABELS = ("host", "storage", "disk")  # the cache sources that are not HBM
_IN_FLIGHT_GAUGES = (
    "num_requests_running",
    "num_requests_waiting",
    "num_running_reqs",
    "num_queue_reqs",
)
_MOONCAKE_LOAD_BYTES = "mooncake_store_operation_bytes/load_get"
_MOONCAKE_LOAD_TIME = "mooncake_store_operation_time_seconds_sum/load_get"
_TIER_READ_BYTES = "kv_offload_tiering_read_bytes"
_TIER_READ_TIME = "kv_offload_tiering_read_time"
# vLLM labels its secondary tiers 1:fs, 2:obj and so on, as in "kv_offload_tiering_read_time/1:fs".
_LABELLED_TIER_READ_TIME = re.compile(rf"(?m)^{_TIER_READ_TIME}/(?P<label>(?P<number>\d):.*)$")


class Traffic(TypedDict):
    """Means over the time that the counters cover. A figure that they lack is None."""

    requests: float
    requests_per_s: float | None
    prompt_tokens: float
    output_tokens: float
    hit_rate: float | None
    tier_hit_rate: float
    ttft_s: float | None
    queue_s: float | None


@dataclass(frozen=True)
class Loads:
    """How fast KV was loaded from the tiers. Each rate is that of one load, over all ranks."""

    total_s: float  # the time that all loads took
    into_hbm_bytes_per_s: float | None  # from the first tier
    into_host_bytes_per_s: list[float | None]  # from each tier below host memory
    overall_bytes_per_s: float | None  # for a connector whose metrics do not tell tiers apart
    host_share: float | None  # of the tokens that the tiers supplied


class Counters:
    """What one replica counted, from one or two saved Prometheus metrics pages."""

    def __init__(self, scrapes: list[Scrape]) -> None:
        if len(scrapes) > 2:
            raise InputError(
                f"{scrapes[2].file}: a third page of metrics; give one, or two of the same replica"
            )
        # Counters only grow, so the page with more prompt tokens is the later one.
        in_order = sorted(scrapes, key=lambda scrape: scrape.totals.get("prompt_tokens", 0))
        self._first = in_order[0]
        self._last = in_order[-1]
        self._has_two_pages = len(scrapes) == 2
        self._counts = defaultdict(float, self._last.totals)
        if self._has_two_pages:
            for name in self._last.totals:
                self._counts[name] -= self._first.totals.get(name, 0)
        self.source = f"{self._last.file}: its counters"

    def traffic(self, interval_s: float | None, assumed: list[str]) -> Traffic:
        """Return the observed traffic, and add any assumption about its rate to `assumed`."""
        counts = self._counts
        requests = (
            counts["time_to_first_token_seconds_count"]
            or counts["request_success"]
            or counts["num_requests"]
            or counts["request_prompt_tokens_count"]
        )
        if requests <= 0 or counts["prompt_tokens"] <= 0 or counts["generation_tokens"] < 0:
            between = " between the two pages" if self._has_two_pages else ""
            raise InputError(
                f"{self._last.file}: its counters show no requests{between}; save it after some "
                "traffic"
            )

        queried_tokens = counts["prefix_cache_queries"] or counts["prompt_tokens"]
        tier_hit_rate = self._tier_hit_tokens() / queried_tokens
        if counts["request_queue_time_seconds_count"]:
            queue_s = self._histogram_mean("request_queue_time_seconds")
        else:
            queue_s = self._histogram_mean("queue_time_seconds")
        return {
            "requests": requests,
            "requests_per_s": self._requests_per_s(requests, interval_s, assumed),
            "prompt_tokens": counts["prompt_tokens"] / requests,
            "output_tokens": counts["generation_tokens"] / requests,
            "hit_rate": self._hit_rate(tier_hit_rate),
            "tier_hit_rate": _clamp_share(tier_hit_rate),
            "ttft_s": self._histogram_mean("time_to_first_token_seconds"),
            "queue_s": queue_s,
        }

    def loads(self, token_bytes: float, ranks: int) -> Loads:
        """Return the observed loads.

        Each rank counts its own bytes and its own time, while the ranks load side by side. So
        summed times are divided by `ranks`, and rates are multiplied by it.
        """
        counts = self._counts
        lmcache_s = counts["lmcache_time_to_retrieve_sum"] / self._last.lmcache_workers
        summed_copy_s = (
            counts["kv_offload_load_time"]
            + counts["load_back_duration_seconds_sum"]
            + counts[_MOONCAKE_LOAD_TIME]
        )
        total_s = lmcache_s + summed_copy_s / ranks + counts[_TIER_READ_TIME]

        vllm_rate = self._ratio("kv_offload_load_bytes", "kv_offload_load_time", times=ranks)
        sglang_rate = self._ratio("load_back_bytes", "load_back_duration_seconds_sum", times=ranks)
        mooncake_rate = self._ratio(_MOONCAKE_LOAD_BYTES, _MOONCAKE_LOAD_TIME, times=ranks)
        lmcache_rate = None
        lmcache_tokens = self._lmcache_hit_tokens() or self._tier_hit_tokens()
        if lmcache_s > 0 and lmcache_tokens > 0:
            lmcache_rate = lmcache_tokens * token_bytes / lmcache_s

        return Loads(
            total_s=max(0.0, total_s),
            into_hbm_bytes_per_s=vllm_rate or sglang_rate,
            into_host_bytes_per_s=self._rates_into_host(ranks),
            overall_bytes_per_s=lmcache_rate or mooncake_rate,
            host_share=self._host_share(),
        )

    def _hit_rate(self, tier_hit_rate: float) -> float | None:
        counts = self._counts
        if counts["prefix_cache_queries"]:  # vLLM counts only the hits in HBM here
            hbm_hit_rate = counts["prefix_cache_hits"] / counts["prefix_cache_queries"]
            return _clamp_share(hbm_hit_rate + tier_hit_rate)
        if counts["cached_tokens"]:  # SGLang counts the hits in every tier here
            return _clamp_share(counts["cached_tokens"] / counts["prompt_tokens"])
        if tier_hit_rate or "cached_tokens" in self._last.totals:
            return _clamp_share(tier_hit_rate)
        return None

    def _tier_hit_tokens(self) -> float:
        return (
            self._counts["external_prefix_cache_hits"]
            or self._sum_over_tiers("prompt_tokens_cached_by_source")
            or self._sum_over_tiers("cached_tokens")
            or self._lmcache_hit_tokens()
        )

    def _lmcache_hit_tokens(self) -> float:
        return self._counts["lmcache_num_hit_tokens"] / self._last.lmcache_workers

    def _requests_per_s(
        self, requests: float, interval_s: float | None, assumed: list[str]
    ) -> float | None:
        """Return the request rate from the best source there is, or None if there is none.

        In order, the sources are --interval, the samples' timestamps, the files' modification
        times, and Little's law.
        """
        if interval_s:
            return requests / interval_s

        start_s = self._first.sampled_at_s
        end_s = self._last.sampled_at_s
        if start_s and end_s and end_s > start_s:
            return requests / (end_s - start_s)

        files_apart_s = self._last.saved_at_s - self._first.saved_at_s
        if files_apart_s >= 1:
            assumed.append(
                f"The pages were taken {files_apart_s:,.0f} s apart, as their files' times are; "
                "--interval corrects that."
            )
            return requests / files_apart_s

        return self._rate_by_littles_law(assumed)

    def _rate_by_littles_law(self, assumed: list[str]) -> float | None:
        """Return the number of requests in flight over their mean latency, if both are known."""
        totals = self._last.totals
        in_flight = sum(totals.get(name, 0.0) for name in _IN_FLIGHT_GAUGES)
        finished = totals.get("e2e_request_latency_seconds_count", 0.0)
        summed_latency_s = totals.get("e2e_request_latency_seconds_sum", 0.0)
        if in_flight > 0 and finished > 0 and summed_latency_s > 0:
            assumed.append(
                "The rate follows from the requests in the engine at one moment and their mean "
                "latency; --interval gives a better one."
            )
            return in_flight * finished / summed_latency_s
        return None

    def _rates_into_host(self, ranks: int) -> list[float | None]:
        """Return the read rate of each tier below host memory, nearest first, if measured."""
        rates_by_number = {}
        for match in _LABELLED_TIER_READ_TIME.finditer("\n".join(self._counts)):
            label = match["label"]
            rate = self._ratio(f"{_TIER_READ_BYTES}/{label}", f"{_TIER_READ_TIME}/{label}")
            rates_by_number[int(match["number"])] = rate
        if rates_by_number:
            return [rates_by_number.get(number) for number in range(1, max(rates_by_number) + 1)]

        vllm_rate = self._ratio(_TIER_READ_BYTES, _TIER_READ_TIME)
        # SGLang has one tier below host memory, and records each read's rate in GB/s.
        sglang_rate = self._histogram_mean("prefetch_bandwidth", times=1e9 * ranks)
        return [vllm_rate or sglang_rate]

    def _host_share(self) -> float | None:
        """Return the share of the tiers' hits that host memory supplied, if the metrics tell."""
        for name in ("prompt_tokens_cached_by_source", "cached_tokens"):
            tier_tokens = self._sum_over_tiers(name)
            if tier_tokens > 0:
                return _clamp_share(self._counts[f"{name}/host"] / tier_tokens)
        lower_tier_share = self._ratio(_TIER_READ_BYTES, "kv_offload_load_bytes")
        if lower_tier_share is None:
            return None
        return _clamp_share(1 - lower_tier_share)

    def _sum_over_tiers(self, name: str) -> float:
        return sum(self._counts[f"{name}/{label}"] for label in _TIER_LABELS)

    def _histogram_mean(self, name: str, *, times: float = 1.0) -> float | None:
        return self._ratio(f"{name}_sum", f"{name}_count", times=times)

    def _ratio(self, numerator: str, denominator: str, *, times: float = 1.0) -> float | None:
        """Divide one counter by another, and multiply by `times`. Return None unless both grew."""
        if self._counts[numerator] > 0 and self._counts[denominator] > 0:
            return times * self._counts[numerator] / self._counts[denominator]
        return None


def _clamp_share(value: float) -> float:
    return min(max(value, 0.0), 1.0)
