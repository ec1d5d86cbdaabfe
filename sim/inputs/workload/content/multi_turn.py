"""Generators of sessions, in which a request waits for the answers before it."""

from collections.abc import Iterator

from sim.errors import BadKey
from sim.inputs.spec.workload import Agent, Arrivals, Chat
from sim.inputs.workload.content.common import CommonText
from sim.inputs.workload.content.single_turn import check_size
from sim.inputs.workload.phases import in_rounds
from sim.inputs.workload.request import NOMINAL_TOKEN_S, Request, Segment, Workload
from sim.inputs.workload.sampling import Streams

MAX_TURNS = 2000


def follow(
    earlier: tuple[Request, ...],
    think_s: float,
    prompt_tokens: int,
    output_tokens: int,
    content: Segment | None,
) -> Request:
    """A request that is sent `think_s` after `earlier` have been answered, timed from its session's
    start.
    """
    if not earlier:
        return Request(0.0, prompt_tokens, output_tokens, content)
    answered_s = max(
        request.arrival_s + request.output_tokens * NOMINAL_TOKEN_S for request in earlier
    )
    return Request(answered_s + think_s, prompt_tokens, output_tokens, content, 0, earlier, think_s)


def schedule(sessions: list[list[Request]], spec: Arrivals, streams: Streams) -> Workload:
    """Give each session its start."""
    session_s = sum(session[-1].arrival_s for session in sessions) / len(sessions) + NOMINAL_TOKEN_S
    starts = streams.arrivals(spec, len(sessions), session_s)
    for number, (session, start_s) in enumerate(zip(sessions, starts, strict=True)):
        for request in session:
            request.session = number
            request.arrival_s += start_s
    return Workload([request for session in sessions for request in session], spec.concurrency)


def _checked(lengths: list[int], key: str, width: int = 1) -> int:
    if max(lengths) > MAX_TURNS:
        raise BadKey(
            key,
            f"reaches {max(lengths):,}, past the limit of {MAX_TURNS:,} for a session; lower it",
        )
    check_size(sum(lengths) * width, key)
    return sum(lengths) * width


def chat(spec: Chat, streams: Streams, common: CommonText) -> Workload:
    turns = streams.counts("turns", spec.turns, spec.sessions, least=1)
    size = _checked(turns, "turns")
    lengths = common.lengths("system", spec.system_tokens, spec.system_prompts)
    picks = streams.stream("system prompt").integers(spec.system_prompts, size=len(turns)).tolist()
    user = iter(streams.counts("user", spec.user_tokens, size, least=1))
    outputs = iter(streams.counts("output", spec.output_tokens, size, least=1))
    pauses = iter(streams.durations("think", spec.think_time, size))
    sessions = []
    for count, pick in zip(turns, picks, strict=True):
        session: list[Request] = []
        history = common.text(None, pick, lengths[pick])
        for _ in range(count):
            asked, output = next(user), next(outputs)
            history = Segment(history, asked + output)
            session.append(
                follow(tuple(session[-1:]), next(pauses), history.end - output, output, history)
            )
        sessions.append(session)
    return (
        in_rounds(sessions, spec, streams) if spec.lockstep else schedule(sessions, spec, streams)
    )


def agent(spec: Agent, streams: Streams, common: CommonText) -> Workload:
    steps = streams.counts("steps", spec.steps, spec.sessions, least=1)
    size = _checked(steps, "steps", spec.fan_out)
    system = common.system_prompt(spec.system_tokens)
    draws = zip(
        streams.counts("tool", spec.tool_tokens, size, least=1),
        streams.counts("output", spec.output_tokens, size, least=1),
        streams.durations("pause", spec.tool_time, size),
        strict=True,
    )
    return schedule([_task(spec, system, count, draws) for count in steps], spec, streams)


def _task(
    spec: Agent, system: Segment, steps: int, draws: Iterator[tuple[int, int, float]]
) -> list[Request]:
    session: list[Request] = []
    context = system
    last: tuple[Request, ...] = ()
    for step in range(steps):
        if 0 < spec.compact_at_tokens < context.end:
            context = Segment(system, spec.summary_tokens)
        width = spec.fan_out if step and step % spec.fan_out_every == 0 else 1
        calls = []
        for _ in range(width):
            added, output, pause_s = next(draws)
            calls.append(
                follow(last, pause_s, context.end + added, output, Segment(context, added + output))
            )
        # Of parallel calls only the answers come back, as new text.
        answers = Segment(context, sum(call.output_tokens for call in calls))
        context = (width == 1 and calls[0].content) or answers
        last = tuple(calls)
        session += calls
    return session
