"""The clients: they send each request at its time, after the answers that it waits for, or in a
closed loop.
"""

import math
from collections import Counter, defaultdict, deque

import simpy

from sim.inputs.workload.request import Phase, Request, Workload
from sim.simulator.engine.cluster import Cluster
from sim.simulator.engine.sequence import Sequence
from sim.simulator.engine.window_meter import WindowMeter
from sim.simulator.transfer.context import Context


class Clients:
    """A plain workload is one phase.

    Each phase of a benchmark starts when the one before has drained.
    """

    def __init__(
        self,
        context: Context,
        workload: Workload,
        sequences: list[Sequence],
        cluster: Cluster,
        meter: WindowMeter,
    ) -> None:
        self._env = context.env
        self._lookahead_s = context.policy.lookahead_s
        self._sequences = sequences
        self._cluster = cluster
        self._meter = meter
        self._followers: dict[Request, list[Sequence]] = defaultdict(list)
        self._unanswered: dict[Sequence, int] = {}
        for sequence in sequences:
            if sequence.request.after:
                self._unanswered[sequence] = len(sequence.request.after)
                for earlier in sequence.request.after:
                    self._followers[earlier].append(sequence)
        places = None if workload.chains_clients else workload.concurrency
        self._phases = deque(workload.phases or [Phase(0, len(sequences), 0.0, places)])
        # The first requests of a closed loop's sessions to come.
        self._unsent: deque[list[Sequence]] = deque()
        # The first requests of an open loop's sessions to come.
        self._timetable: deque[Sequence] = deque()
        self._session_left: Counter[int] | None = None  # requests, in a closed loop
        self._unfinished = 0  # of the phase's requests that have been given a time
        self._limit_s = math.inf
        self._has_given_up = False
        self._free_slots = workload.max_in_flight
        self._held: deque[Sequence] = deque()  # for want of a slot
        self._begin_phase(0.0)

    def has_more(self) -> bool:
        """Return whether any request is unanswered or still to come."""
        return self._unfinished > 0

    def give_up(self) -> None:
        """Send only the requests that have a timer already."""
        self._has_given_up = True
        while len(self._timetable) > 1:
            self._timetable.pop().record.arrival_s = math.nan
            self._unfinished -= 1

    def _begin_phase(self, now_s: float) -> None:
        phase = self._phases.popleft()
        start_s = now_s + phase.pause_s
        sequences = self._sequences[phase.first : phase.stop]
        openers = [sequence for sequence in sequences if not sequence.request.after]
        self._limit_s = start_s + phase.limit_s
        self._session_left = None
        if phase.concurrency:
            self._session_left = Counter(sequence.request.session for sequence in sequences)
            self._open_closed_loop(openers, phase.concurrency, start_s)
        elif self._free_slots is not None:
            for sequence in openers:
                self._send(sequence, sequence.request.arrival_s - phase.start_s + start_s)
        else:
            for sequence in openers:
                sequence.record.arrival_s = sequence.request.arrival_s - phase.start_s + start_s
            self._unfinished += len(openers)
            self._timetable = deque(openers)
            self._env.at(openers[0].record.arrival_s - self._lookahead_s, self._send_due)

    def _open_closed_loop(self, openers: list[Sequence], concurrency: int, start_s: float) -> None:
        # A session that is taken up at a fan-out starts with several requests.
        sessions: dict[int, list[Sequence]] = defaultdict(list)
        for sequence in openers:
            sessions[sequence.request.session].append(sequence)
        self._unsent = deque(sessions.values())
        for _ in range(min(concurrency, len(sessions))):
            self._start_session(start_s)

    def finished(self, sequence: Sequence) -> None:
        now = self._env.now
        self._unfinished -= 1
        if self._free_slots is not None:
            self._free_slots += 1
            if self._held:
                self._take_slot(self._held.popleft())
        if now > self._limit_s:
            sequence.record.measured = False
        for follower in self._followers.get(sequence.request, ()):
            self._unanswered[follower] -= 1
            if not self._unanswered[follower]:
                self._send(follower, now + follower.request.think_s)
        if self._session_left is not None:
            self._session_left[sequence.request.session] -= 1
            if not self._session_left[sequence.request.session] and self._unsent:
                self._start_session(now)
        if not self._unfinished:
            self._meter.phase_ended()
            if self._phases:
                self._begin_phase(now)

    def _start_session(self, start_s: float) -> None:
        for sequence in self._unsent.popleft():
            self._send(sequence, start_s)

    def _send(self, sequence: Sequence, arrival_s: float) -> None:
        if arrival_s >= self._limit_s or self._has_given_up:
            return
        self._unfinished += 1
        if self._free_slots is None:
            sequence.record.arrival_s = arrival_s
            self._env.at(arrival_s - self._lookahead_s, lambda _: self._cluster.receive(sequence))
        else:
            self._env.at(arrival_s, lambda _: self._take_slot(sequence))

    def _take_slot(self, sequence: Sequence) -> None:
        if not self._free_slots:
            self._held.append(sequence)
            return
        self._free_slots -= 1
        sequence.record.arrival_s = self._env.now
        self._env.at(self._env.now, lambda _: self._cluster.receive(sequence))

    def _send_due(self, _: simpy.Event) -> None:
        """An open loop keeps one timeout pending, however many requests are to come."""
        timetable = self._timetable
        due_s = timetable[0].record.arrival_s
        while timetable and timetable[0].record.arrival_s <= due_s:
            self._cluster.receive(timetable.popleft())
        if timetable:
            self._env.at(timetable[0].record.arrival_s - self._lookahead_s, self._send_due)
