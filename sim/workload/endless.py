"""Generated traffic as a stretch of a service that has been running for long, for `warmup: auto`.

The sessions that the scenario asks for start from time 0 on, and are measured. Others are generated before them, as far
back as the caches and the sessions need, and a few after them. Each batch has random streams of its own, so the
measured requests are the same however far back the traffic goes.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import count, takewhile
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sim.errors import KeyPath
from sim.spec.workload import Generated, WorkloadSpec, endless_parts, requests_per_session
from sim.workload.build import generate
from sim.workload.content.common import CommonText
from sim.workload.content.single_turn import check_size
from sim.workload.request import NOMINAL_TOKEN_S, Cut, Request, Segment, Workload, lineage, session_lengths_s
from sim.workload.sampling import Streams

MAX_LEAD_IN_REQUESTS = 100_000
_BATCH_REQUESTS = 512
_SAMPLE_REQUESTS = 4000
# A cache has settled once all but this share of the measured prompt tokens' common text has come by before.
_UNSEEN_SHARE = 0.01
_TIMED_SHARE = 0.15  # of the measured time: queues near saturation build up slowly


@dataclass(frozen=True)
class Shape:
    """What a workload's sessions are like, whatever their number. Times are nominal, and means but for the last."""

    rate: float  # sessions a second
    requests_per_s: float
    prompt_tokens: float
    request_s: float
    serving_s: float  # the part of a session in which it is being answered
    session_s: float
    longest_session_s: float  # the 99th percentile


class _Totals(NamedTuple):
    """What the past holds, back to some batch."""

    start_s: float
    requests: int
    distinct_tokens: int
    unseen_tokens: int  # of the common text that the measured requests use


class _Part:
    """One kind of traffic. Its sessions are numbered from 0, and backwards from there."""

    def __init__(self, spec: Generated, seed: int, number: int, parts: int, at: KeyPath) -> None:
        assert spec.rate
        self.spec, self.rate, self.common = spec, spec.rate, CommonText(Streams(seed, number))
        self._seed, self._number, self._parts, self._at = seed, number, parts, at
        self._batch = math.ceil(_BATCH_REQUESTS / requests_per_session(spec))
        self._earliest = self._next = 0

    def sessions(self, first: int, count: int) -> list[Request]:
        spec = self.spec.with_sessions(count)
        requests = generate(spec, Streams(self._seed, self._number, first), self.common, self._at).requests
        for request in requests:
            request.session = (request.session + first) * self._parts + self._number
        return requests

    def onwards(self, count: int) -> list[Request]:
        self._next += count
        return self.sessions(self._next - count, count) if count else []

    def until(self, time_s: float) -> list[Request]:
        """Return the further sessions that start before `time_s`, and perhaps a few more."""
        wanted = math.ceil(time_s * self.rate) - self._next
        return self.onwards(min(max(wanted, 0), MAX_LEAD_IN_REQUESTS * self._batch // _BATCH_REQUESTS))

    @property
    def start_s(self) -> float:
        return self._earliest / self.rate

    def one_batch_earlier(self) -> list[Request]:
        self._earliest -= self._batch
        return self.sessions(self._earliest, self._batch)


def _parts(spec: WorkloadSpec, seed: int) -> list[_Part]:
    specs = endless_parts(spec)
    places: list[KeyPath] = (
        [("workload", "parts", i) for i in range(len(specs))] if spec.kind == "mix" else [("workload",)]
    )
    return [_Part(part, seed, i, len(specs), places[i]) for i, part in enumerate(specs)]


def shape_of(spec: WorkloadSpec, seed: int) -> Shape:
    """Measure it on a sample of sessions. The workload must have `endless_parts`."""
    rates, rows, longest_s = [], [], 0.0
    for part in _parts(spec, seed):
        count = (
            math.ceil(_SAMPLE_REQUESTS / requests_per_session(part.spec))
            if part.spec.kind in ("chat", "agent")
            else 500
        )
        requests = part.sessions(0, count)
        lengths_s = session_lengths_s(requests)
        longest_s = max(longest_s, float(np.percentile(lengths_s, 99)))
        request_s = NOMINAL_TOKEN_S * fmean([request.output_tokens for request in requests])
        prompt_tokens = fmean([request.prompt_tokens for request in requests])
        rates.append((part.rate, part.rate * len(requests) / count))
        rows.append((prompt_tokens, request_s, request_s * len(requests) / count, fmean(lengths_s)))
    rate, requests_per_s = np.sum(rates, axis=0).tolist()
    means = np.average(rows, axis=0, weights=[requests_per_s for _, requests_per_s in rates]).tolist()
    return Shape(rate, requests_per_s, means[0], means[1], means[2], means[3], longest_s)


class EndlessTraffic:
    """Generates the past on demand, and keeps it for the next run of the same traffic."""

    def __init__(self, spec: WorkloadSpec, seed: int) -> None:
        self._parts, self._shape = _parts(spec, seed), shape_of(spec, seed)
        shape = self._shape
        self._measured_s = max(part.spec.sessions / part.rate for part in self._parts)
        settling_s = max(4 * shape.request_s, 3 * shape.serving_s)
        affordable_s = MAX_LEAD_IN_REQUESTS / 4 / shape.requests_per_s
        self._timed_from_s = -min(max(_TIMED_SHARE * self._measured_s, settling_s), affordable_s)
        # Traffic goes on after the measured requests, so that the last of them do not have the fleet to themselves.
        self._end_s = self._measured_s + min(shape.request_s + shape.serving_s, affordable_s)
        check_size(round(shape.requests_per_s * self._measured_s), "workload")

        self._seen: set[Segment] = set()
        self._common_uses: Counter[Segment] = Counter()
        self._batches: list[list[Request]] = []
        self._totals: list[_Totals] = []
        present = [request for part in self._parts for request in part.onwards(part.spec.sessions)]
        self._note_common_text(present)
        self._prompt_tokens = sum([request.prompt_tokens for request in present])
        later = [request for part in self._parts for request in part.until(self._end_s)]
        self._batches.append(self._trimmed(present + later))
        self._totals.append(_Totals(0.0, 0, 0, sum(self._common_uses.values())))

    def _note_common_text(self, requests: list[Request]) -> None:
        walked: set[Segment] = set()
        for request in requests:
            for segment in takewhile(lambda each: each not in walked, lineage(request.content)):
                walked.add(segment)
                if any(segment in part.common.segments for part in self._parts):
                    self._common_uses[segment] = segment.tokens

    def _trimmed(self, requests: list[Request]) -> list[Request]:
        """Drop what comes after the end. A session that is under way when timing starts is taken up there."""
        timed_from_s = self._timed_from_s
        for request in requests:
            if request.after and request.arrival_s >= timed_from_s:
                request.after = tuple(earlier for earlier in request.after if earlier.arrival_s >= timed_from_s)
        return [request for request in requests if request.arrival_s < self._end_s]

    def _go_further_back(self) -> None:
        _, requests, tokens, unseen_tokens = self._totals[-1]
        batch = self._trimmed(max(self._parts, key=lambda part: part.start_s).one_batch_earlier())
        for request in batch:
            if request.arrival_s < 0:
                tokens += (
                    request.prompt_tokens + request.output_tokens - (request.content.end if request.content else 0)
                )
                for segment in takewhile(lambda each: each not in self._seen, lineage(request.content)):
                    self._seen.add(segment)
                    tokens += segment.tokens
                    unseen_tokens -= self._common_uses[segment]
        self._batches.append(batch)
        start_s = max(part.start_s for part in self._parts)
        self._totals.append(_Totals(start_s, requests + len(batch), tokens, unseen_tokens))

    def history_for(self, cache_tokens: float, least_requests: int, most_requests: int) -> tuple[int, Cut]:
        """Return how many batches of the past it takes for the sessions, and a cache of this size, to settle.

        While the past lacks common text that the measured requests use, it goes back at least `least_requests`. It
        gives up on the cache after `most_requests`.
        """
        for batches in count():
            if batches == len(self._totals):
                self._go_further_back()
            start_s, requests, tokens, unseen_tokens = self._totals[batches]
            knows_all = unseen_tokens <= _UNSEEN_SHARE * self._prompt_tokens
            caches = knows_all or tokens >= cache_tokens
            sessions = start_s <= self._timed_from_s - self._shape.longest_session_s
            enough = requests >= most_requests or knows_all or (caches and requests >= least_requests)
            if requests >= MAX_LEAD_IN_REQUESTS or (sessions and enough):
                break
        return batches, Cut(self._timed_from_s, self._measured_s, caches, sessions)

    def workload(self, batches: int, cut: Cut) -> Workload:
        return Workload([request for batch in self._batches[: batches + 1] for request in batch], cut=cut)

    def __len__(self) -> int:
        return sum(map(len, self._batches))
