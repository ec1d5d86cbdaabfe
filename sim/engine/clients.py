"""The clients: they send each request at its time, after the answers that it waits for, or in a closed loop."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable

import simpy

from sim.engine.cluster import Cluster
from sim.engine.sequence import Sequence
from sim.transfer.context import Context
from sim.workload.request import Request


class Clients:
    def __init__(self, context: Context, sequences: list[Sequence], concurrency: int | None, cluster: Cluster) -> None:
        self._env, self._step, self._lookahead_s = context.env, context.step, context.policy.lookahead_s
        self._cluster = cluster
        self._followers: dict[Request, list[Sequence]] = defaultdict(list)
        self._unanswered: dict[Sequence, int] = {}
        openers = []
        for sequence in sequences:
            if sequence.request.after:
                self._unanswered[sequence] = len(sequence.request.after)
                for earlier in sequence.request.after:
                    self._followers[earlier].append(sequence)
            else:
                openers.append(sequence)
        self._session_left = Counter(sequence.request.session for sequence in sequences) if concurrency else None
        if concurrency:
            self._unsent = deque(openers[concurrency:])
            for sequence in openers[:concurrency]:
                self._send(sequence, 0.0)
        else:
            for sequence in openers:
                self._stamp(sequence, sequence.request.arrival_s)
            self._unsent = deque(sorted(openers, key=self._known_s))
            self._send_due()

    def finished(self, sequence: Sequence) -> None:
        now = self._env.now
        for follower in self._followers.get(sequence.request, ()):
            self._unanswered[follower] -= 1
            if not self._unanswered[follower]:
                self._send(follower, now + follower.request.think_s)
        if self._session_left is not None:
            self._session_left[sequence.request.session] -= 1
            if not self._session_left[sequence.request.session] and self._unsent:
                self._send(self._unsent.popleft(), now)

    def _stamp(self, sequence: Sequence, arrival_s: float) -> None:
        sequence.record.arrival_s, sequence.record.overhead_s = (
            arrival_s,
            self._step.request_s(sequence.request.prompt_tokens),
        )

    def _known_s(self, sequence: Sequence) -> float:
        return (
            sequence.record.arrival_s - self._lookahead_s
            if self._lookahead_s
            else sequence.record.arrival_s + sequence.record.overhead_s
        )

    def _send(self, sequence: Sequence, arrival_s: float) -> None:
        self._stamp(sequence, arrival_s)
        self._at(self._known_s(sequence), lambda _: self._know(sequence))

    def _send_due(self, timer: simpy.Event | None = None) -> None:
        """An open loop keeps one timeout pending, however many requests are to come."""
        unsent = self._unsent
        due_s = self._known_s(unsent[0])
        if timer is not None:
            self._know(unsent.popleft())
            while unsent and (next_s := self._known_s(unsent[0])) <= due_s:
                self._know(unsent.popleft())
            if not unsent:
                return
            due_s = next_s
        self._at(due_s, self._send_due)

    def _know(self, sequence: Sequence) -> None:
        self._cluster.announce(sequence)
        if self._lookahead_s:
            self._at(sequence.record.arrival_s + sequence.record.overhead_s, lambda _: self._cluster.enter(sequence))
        else:
            self._cluster.enter(sequence)

    def _at(self, time_s: float, then: Callable[[simpy.Event], None]) -> None:
        self._env.timeout(max(0.0, time_s - self._env.now)).callbacks.append(then)
