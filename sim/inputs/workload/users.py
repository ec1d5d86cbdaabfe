"""Turning a number of users into a rate of sessions, by Little's law.

A session is open for its pauses and for the time that its requests take. Only a simulation knows
the second part, so a nominal time stands in for it until one has run.
"""

import math
from collections import defaultdict
from statistics import fmean

from sim.errors import BadKey, KeyPath
from sim.inputs.spec.workload import (
    Agent,
    Chat,
    Mix,
    SingleWorkload,
    Trace,
    WorkloadSpec,
    parts_of,
    requests_per_session,
)
from sim.inputs.workload.content.common import CommonText
from sim.inputs.workload.generate import generate
from sim.inputs.workload.profile import with_parts
from sim.inputs.workload.request import NOMINAL_TOKEN_S, Request
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.traces.sample import LEAST_REQUESTS, LEAST_SESSIONS, session_sample

_SAMPLE_REQUESTS = 10_000


def total_users(spec: WorkloadSpec) -> float:
    return sum(getattr(part, "users", None) or 0 for part in parts_of(spec))


def session_rates(spec: WorkloadSpec, token_s: float = NOMINAL_TOKEN_S) -> dict[KeyPath, float]:
    """Return the rate of each part that has `users`, by the part's path in the scenario.

    `token_s` is the time from sending a request to its last token, for each token of the answer.
    """
    rates = {}
    for position, part in enumerate(parts_of(spec)):
        at: KeyPath = ("workload", "parts", position) if isinstance(spec, Mix) else ("workload",)
        if isinstance(part, Chat | Agent | Trace) and part.users:
            lengths_s = [_length_s(session, token_s) for session in _sessions(part, at)]
            rates[at] = float(f"{part.users / fmean(lengths_s):.4g}")
    return rates


def at_nominal_rates(spec: WorkloadSpec) -> WorkloadSpec:
    if not total_users(spec):
        return spec
    rates = iter(session_rates(spec).values())

    def with_rate(part: SingleWorkload) -> SingleWorkload:
        if not getattr(part, "users", None):
            return part
        return part.model_copy(update={"users": None, "rate": next(rates)})

    return with_parts(spec, [with_rate(part) for part in parts_of(spec)])


def _sessions(part: Chat | Agent | Trace, at: KeyPath) -> list[list[Request]]:
    if isinstance(part, Trace):
        sample = session_sample(part, at)
        if sample is None:
            needs = f"{LEAST_SESSIONS} sessions and {LEAST_REQUESTS} requests"
            raise BadKey((*at, "users"), f"this takes a trace of at least {needs}; give a rate")
        return sample.sessions
    count = math.ceil(_SAMPLE_REQUESTS / requests_per_session(part))
    paced = part.with_sessions(count, users=None, rate=1.0, profile=None)
    streams = Streams(0)
    workload = generate(paced, streams, CommonText(streams), at)
    sessions = defaultdict(list)
    for request in workload.requests:
        sessions[request.session].append(request)
    return list(sessions.values())


def _length_s(session: list[Request], token_s: float) -> float:
    """Return the time from a session's first request to its last token."""
    ends_s: dict[Request, float] = {}
    for request in session:
        ready_s = max((ends_s[earlier] for earlier in request.after), default=0.0)
        ends_s[request] = ready_s + request.think_s + token_s * max(1, request.output_tokens)
    return max(ends_s.values())
