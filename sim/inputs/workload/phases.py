"""Workloads in the shape of benchmarks: stages, and rounds of turns, each of which drains before
the next.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

import numpy as np

from sim.inputs.spec.workload import Chat, Generated, Stage, requests_per_session
from sim.inputs.workload.content.single_turn import check_size
from sim.inputs.workload.request import Phase, Request, Workload
from sim.inputs.workload.sampling import Streams

# How many sessions a time limit lets through is not known ahead, so as many are made as the fastest
# server would take.
_FASTEST_TOKEN_S, _FASTEST_REQUEST_S = 0.002, 0.01
_MOST_LIMITED_REQUESTS = 200_000


def stage_sessions(spec: Generated, stage: Stage) -> int:
    if stage.requests or not stage.duration_s:
        return stage.requests or 1
    if stage.rate:
        return max(1, round(stage.rate * stage.duration_s))
    clients, turns = stage.concurrency or 1, requests_per_session(spec)
    fastest_s = turns * (_FASTEST_REQUEST_S + _FASTEST_TOKEN_S * spec.output_tokens.typical)
    return clients + math.ceil(
        min(clients * stage.duration_s / fastest_s, _MOST_LIMITED_REQUESTS / turns)
    )


class PhaseList:
    """Lays phases end to end, in one list of requests."""

    def __init__(self) -> None:
        self._requests: list[Request] = []
        self._phases: list[Phase] = []

    def add(
        self,
        requests: list[Request],
        concurrency: int | None,
        pause_s: float = 0.0,
        limit_s: float = math.inf,
    ) -> None:
        """The times of `requests` count from the start of their phase."""
        first = len(self._requests)
        start_s = self._requests[-1].arrival_s + 1 if first else 0.0
        for request in requests:
            request.arrival_s += start_s
        self._requests += sorted(requests, key=attrgetter("arrival_s"))
        self._phases.append(
            Phase(first, len(self._requests), start_s, concurrency, pause_s, limit_s)
        )

    def workload(self) -> Workload:
        return Workload(self._requests, phases=self._phases)


def in_stages(spec: Generated, generate: Callable[[Generated, int], Workload]) -> Workload:
    """`generate` is given the spec of one stage, and its number."""
    stages, phases, sessions = spec.stages or (), PhaseList(), 0
    check_size(
        round(sum(stage_sessions(spec, stage) for stage in stages) * requests_per_session(spec)),
        "stages",
    )
    for number, stage in enumerate(stages):
        count = stage_sessions(spec, stage)
        alone = spec.with_sessions(
            count, rate=stage.rate, concurrency=stage.concurrency, stages=None
        )
        requests = generate(alone, number).requests
        for request in requests:
            request.session += sessions
        sessions += count
        phases.add(
            requests,
            stage.concurrency,
            stage.pause_s,
            (stage.concurrency and stage.duration_s) or math.inf,
        )
    return phases.workload()


def in_rounds(sessions: list[list[Request]], spec: Chat, streams: Streams) -> Workload:
    """A round has the next turn of every conversation, in a new random order, each sent after its
    think time.
    """
    phases, orders, gaps = PhaseList(), streams.stream("rounds"), streams.stream("arrivals")
    for turn in range(max(map(len, sessions))):
        numbers = [
            number
            for number in orders.permutation(len(sessions)).tolist()
            if turn < len(sessions[number])
        ]
        gaps_s = gaps.gamma(spec.burstiness, 1 / spec.burstiness, len(numbers)) / (
            spec.rate or math.inf
        )
        requests = [
            replace(
                sessions[number][turn],
                arrival_s=time_s + sessions[number][turn].think_s,
                session=number,
                after=(),
            )
            for number, time_s in zip(numbers, np.cumsum(gaps_s).tolist(), strict=True)
        ]
        phases.add(requests, None)
    workload = phases.workload()
    workload.max_in_flight = spec.concurrency
    return workload
