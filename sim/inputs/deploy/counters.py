"""What happened between two pages of metrics: the traffic, and the connector's loads."""

import re
from collections import defaultdict
from dataclasses import dataclass

from typing_extensions import TypedDict

from sim.errors import InputError
from sim.inputs.deploy.evidence import Evidence, Scrape

_IN_TIERS = ("host", "storage", "disk")


class Traffic(TypedDict):
    """Means over the time that the counters cover. What they do not show is None."""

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
    """The rates are those of one load, over all ranks, in bytes of KV a second."""

    seconds: float  # that all loads took
    into_hbm: float | None  # from the first tier
    lower: list[float | None]  # of each lower tier, on its way into host memory
    whole: float | None  # from wherever it was, where the series do not tell the tiers apart
    host_share: float | None  # of the tokens that the tiers supplied


class Counters:
    def __init__(self, evidence: Evidence) -> None:
        if len(evidence.scrapes) > 2:
            third = evidence.scrapes[2].file
            raise InputError(
                f"{third}: a third page of metrics; give one, or two of the same replica"
            )
        self._scrapes = sorted(
            evidence.scrapes, key=lambda scrape: scrape.totals.get("prompt_tokens", 0)
        )
        *earlier, self._last = self._scrapes
        since = {
            name: total - sum(s.totals.get(name, 0) for s in earlier)
            for name, total in self._last.totals.items()
        }
        self._counts = defaultdict(float, since)
        self.source = f"{self._last.file}: its counters"

    def _in_tiers(self, name: str) -> float:
        return sum(self._counts[f"{name}/{source}"] for source in _IN_TIERS)

    def _ratio(self, amount: str, per: str, factor: float = 1.0) -> float | None:
        counts = self._counts
        return (
            factor * counts[amount] / counts[per]
            if counts[per] > 0 and counts[amount] > 0
            else None
        )

    def _tier_tokens(self) -> float:
        return (
            self._counts["external_prefix_cache_hits"]
            or self._in_tiers("prompt_tokens_cached_by_source")
            or self._in_tiers("cached_tokens")
            or self._counts["lmcache_num_hit_tokens"] / self._last.lmcache_workers
        )

    def traffic(self, interval_s: float | None, assumed: list[str]) -> Traffic:
        counts = self._counts
        answered = counts["time_to_first_token_seconds_count"]
        requests = answered or counts["request_success"] or counts["num_requests"]
        requests = requests or counts["request_prompt_tokens_count"]
        if requests <= 0 or counts["prompt_tokens"] <= 0 or counts["generation_tokens"] < 0:
            between = " between the two pages" if len(self._scrapes) > 1 else ""
            raise InputError(
                f"{self._last.file}: its counters show no requests{between}; save it after some "
                "traffic"
            )
        queries = counts["prefix_cache_queries"]
        in_tiers = self._tier_tokens() / (queries or counts["prompt_tokens"])
        if queries:
            hit_rate = counts["prefix_cache_hits"] / queries + in_tiers
        else:
            hit_rate = counts["cached_tokens"] / counts["prompt_tokens"] or in_tiers
        queue = (
            "request_queue_time_seconds"
            if counts["request_queue_time_seconds_count"]
            else "queue_time_seconds"
        )
        return {
            "requests": requests,
            "requests_per_s": _rate(requests, self._scrapes, interval_s, assumed),
            "prompt_tokens": counts["prompt_tokens"] / requests,
            "output_tokens": counts["generation_tokens"] / requests,
            "hit_rate": _share(hit_rate)
            if queries or hit_rate or "cached_tokens" in self._last.totals
            else None,
            "tier_hit_rate": _share(in_tiers),
            "ttft_s": self._ratio(
                "time_to_first_token_seconds_sum", "time_to_first_token_seconds_count"
            ),
            "queue_s": self._ratio(f"{queue}_sum", f"{queue}_count"),
        }

    def loads(self, token_bytes: float, ranks: int) -> Loads:
        """Each rank counts its own part of a load and its own time, and the ranks load side by
        side.
        """
        counts = self._counts
        mooncake_s = "mooncake_store_operation_time_seconds_sum/load_get"
        retrieving_s = counts["lmcache_time_to_retrieve_sum"] / self._last.lmcache_workers
        retrieved_tokens = (
            counts["lmcache_num_hit_tokens"] / self._last.lmcache_workers or self._tier_tokens()
        )
        retrieved = (
            retrieved_tokens * token_bytes / retrieving_s
            if retrieving_s > 0 < retrieved_tokens
            else None
        )
        copying_s = (
            counts["kv_offload_load_time"]
            + counts["load_back_duration_seconds_sum"]
            + counts[mooncake_s]
        )
        return Loads(
            seconds=max(
                0.0, retrieving_s + copying_s / ranks + counts["kv_offload_tiering_read_time"]
            ),
            into_hbm=self._ratio("kv_offload_load_bytes", "kv_offload_load_time", ranks)
            or self._ratio("load_back_bytes", "load_back_duration_seconds_sum", ranks),
            lower=self._lower_rates(ranks),
            whole=retrieved
            or self._ratio("mooncake_store_operation_bytes/load_get", mooncake_s, ranks),
            host_share=self._host_share(),
        )

    def _lower_rates(self, ranks: int) -> list[float | None]:
        """vLLM labels its secondary tiers as 1:fs, 2:obj and so on.

        SGLang has one, and gives each read's GB/s.
        """
        name = "kv_offload_tiering_read"
        labels = re.findall(rf"(?m)^{name}_time/((\d):.*)$", "\n".join(self._counts))
        rates = {
            int(number): self._ratio(f"{name}_bytes/{label}", f"{name}_time/{label}")
            for label, number in labels
        }
        if rates:
            return [rates.get(number) for number in range(1, max(rates) + 1)]
        prefetched = self._ratio("prefetch_bandwidth_sum", "prefetch_bandwidth_count", 1e9 * ranks)
        return [self._ratio(f"{name}_bytes", f"{name}_time") or prefetched]

    def _host_share(self) -> float | None:
        for name in ("prompt_tokens_cached_by_source", "cached_tokens"):
            if (tokens := self._in_tiers(name)) > 0:
                return _share(self._counts[f"{name}/host"] / tokens)
        promoted = self._ratio("kv_offload_tiering_read_bytes", "kv_offload_load_bytes")
        return None if promoted is None else _share(1 - promoted)


def _share(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def _rate(
    requests: float, scrapes: list[Scrape], interval_s: float | None, assumed: list[str]
) -> float | None:
    first, last = scrapes[0], scrapes[-1]
    if interval_s:
        return requests / interval_s
    if first.time_s and last.time_s and last.time_s > first.time_s:
        return requests / (last.time_s - first.time_s)
    if (apart_s := last.saved_s - first.saved_s) >= 1:
        assumed.append(
            f"The pages were taken {apart_s:,.0f} s apart, as their files' times are; --interval "
            "corrects that."
        )
        return requests / apart_s
    totals = defaultdict(float, last.totals)
    present = sum(
        totals[name]
        for name in (
            "num_requests_running",
            "num_requests_waiting",
            "num_running_reqs",
            "num_queue_reqs",
        )
    )
    if (
        present > 0
        and totals["e2e_request_latency_seconds_sum"]
        > 0
        < totals["e2e_request_latency_seconds_count"]
    ):
        assumed.append(
            "The rate follows from the requests in the engine at one moment and their mean "
            "latency; --interval gives a better one."
        )
        return (
            present
            * totals["e2e_request_latency_seconds_count"]
            / totals["e2e_request_latency_seconds_sum"]
        )
    return None
