"""A closed loop of clients that each play one recorded session after another."""

import math
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sim.inputs.spec.workload import Trace
from sim.inputs.workload.request import NOMINAL_TOKEN_S, Request
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.sources import BATCH_REQUESTS, SessionSource
from sim.inputs.workload.traces.sample import SessionSample, TextCopies

_ROUNDS = 4  # of sessions are measured for each client,
_ENOUGH_REQUESTS = 5000  # unless fewer sessions have this many requests


class _Visit(NamedTuple):
    """One playing of a recorded session."""

    start_s: float
    recorded: int  # its position in the sample
    number: int  # each visit has private text of its own


@dataclass
class _Client:
    visits: deque[_Visit]
    first_request: Request | None = None  # of those that are timed
    last_request: Request | None = None


class DrawnClients(SessionSource):
    """Each client is one endless chain of requests, and is somewhere inside a session at time 0.

    A session may pause for hours. So requests are made by slices of time, and a client that is
    pausing holds its place in the loop.
    """

    chains_clients = True

    def __init__(self, spec: Trace, sample: SessionSample, seed: int) -> None:
        assert spec.concurrency
        self.common_text = sample.common_text
        self.reuse_known = sample.reuse_known
        self.notes = sample.notes
        self.pause_s = sample.usual_pause_s
        self.shape = sample.shape(lag_s=0.0)
        self._sample = sample.sessions
        self._copies = TextCopies(sample.common_text)
        self._lengths_s = [
            session[-1].arrival_s + NOMINAL_TOKEN_S * max(1, session[-1].output_tokens)
            for session in sample.sessions
        ]
        self.rate = spec.concurrency / float(np.mean(self._lengths_s))
        wanted = min(_ROUNDS * spec.concurrency, math.ceil(_ENOUGH_REQUESTS / self.shape.requests))
        self.measured_sessions = max(wanted, round(len(sample.sessions) * spec.copies))

        streams = Streams(seed)
        self._later_draws = streams.stream("later sessions")
        self._earlier_draws = streams.stream("earlier sessions")
        self._numbers = count()
        self._clients = self._spread_over_sample(spec.concurrency, streams.stream("ages").random())

    def _spread_over_sample(self, clients: int, offset: float) -> list[_Client]:
        """Lay the recorded sessions end to end, and place the clients along them evenly."""
        ends_s = np.cumsum(self._lengths_s)
        places_s = (np.arange(clients) + offset) / clients * ends_s[-1]
        spread = []
        for place_s in places_s.tolist():
            recorded = int(np.searchsorted(ends_s, place_s))
            age_s = place_s - (float(ends_s[recorded]) - self._lengths_s[recorded])
            spread.append(_Client(deque([_Visit(-age_s, recorded, next(self._numbers))])))
        return spread

    def sessions(self, first: int, count: int) -> list[Request]:
        """Return the requests of the time in which so many sessions start."""
        requests = []
        for number, client in enumerate(self._clients):
            chain = self._chain(number, first / self.rate, (first + count) / self.rate)
            if chain:
                chain[0].after = (client.last_request,) if client.last_request else ()
                client.first_request = client.first_request or chain[0]
                client.last_request = chain[-1]
            requests += chain
        return requests

    def earlier(self, timed_from_s: float, end_s: float) -> list[Request]:
        is_timed = self.start_s == 0
        until_s = self.start_s
        batch_requests = max(BATCH_REQUESTS, len(self._clients))
        batch_s = batch_requests / (self.rate * self.shape.requests)
        self.start_s = timed_from_s if is_timed else until_s - batch_s
        requests = []
        for number, client in enumerate(self._clients):
            chain = self._chain(number, self.start_s, until_s)
            if chain and is_timed and client.first_request:
                client.first_request.after = (chain[-1],)
            requests += chain
        return requests

    def _chain(self, client: int, from_s: float, until_s: float) -> list[Request]:
        """Return a client's requests between two times, each waiting for the one before."""
        chain: list[Request] = []
        arrival = attrgetter("arrival_s")
        for visit in self._visits_covering(self._clients[client].visits, from_s, until_s):
            session = self._sample[visit.recorded]
            first = bisect_left(session, from_s - visit.start_s, key=arrival)
            stop = bisect_left(session, until_s - visit.start_s, key=arrival)
            for recorded in session[first:stop]:
                request = self._copies.request(recorded, visit.start_s, visit.number, client)
                request.after = tuple(chain[-1:])
                chain.append(request)
        return chain

    def _visits_covering(
        self, visits: deque[_Visit], from_s: float, until_s: float
    ) -> list[_Visit]:
        while visits[0].start_s > from_s:
            recorded = int(self._earlier_draws.integers(len(self._sample)))
            start_s = visits[0].start_s - self._lengths_s[recorded]
            visits.appendleft(_Visit(start_s, recorded, next(self._numbers)))
        while self._end_s(visits[-1]) < until_s:
            recorded = int(self._later_draws.integers(len(self._sample)))
            visits.append(_Visit(self._end_s(visits[-1]), recorded, next(self._numbers)))
        return [
            visit for visit in visits if visit.start_s < until_s and self._end_s(visit) > from_s
        ]

    def _end_s(self, visit: _Visit) -> float:
        return visit.start_s + self._lengths_s[visit.recorded]
