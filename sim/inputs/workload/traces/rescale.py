"""Text that was measured by an estimate, stretched to the token counts that its log gives."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.inputs.workload.request import Segment, lineage


class Counted(NamedTuple):
    content: Segment | None  # the prompt and the answer, in estimated tokens
    estimated_tokens: int  # of the prompt
    prompt_tokens: int  # by the log, or 0
    output_tokens: int


def rescaled(requests: Sequence[Counted]) -> list[tuple[Segment | None, int]]:
    """Return each request's content and prompt length in real tokens.

    Shared text must have one length. It takes the rate of the shortest counted prompt that has it,
    since that has the least other text, and it ends within every such prompt.
    """
    shortest: dict[Segment, Counted] = {}
    room: dict[Segment, int] = {}
    for request in sorted(
        (each for each in requests if each.prompt_tokens), key=lambda each: each.estimated_tokens
    ):
        for segment in lineage(request.content):
            shortest.setdefault(segment, request)
            most = request.prompt_tokens + (
                request.output_tokens if segment.end > request.estimated_tokens else 0
            )
            room[segment] = min(most, room.get(segment, most))

    real: dict[Segment | None, Segment | None] = {None: None}
    found = []
    for request in requests:
        chain = list(lineage(request.content))
        for segment in (each for each in reversed(chain) if each not in real):
            parent = real[segment.parent]
            start = parent.end if parent else 0
            end = (
                min(_real_end(segment, start, shortest[segment]), room[segment])
                if segment in room
                else start + segment.tokens
            )
            real[segment] = Segment(parent, end - start) if end > start else parent
        shared = next(
            (segment for segment in chain if segment.end <= request.estimated_tokens), None
        )
        stretch = (stretched.end - shared.end) if shared and (stretched := real[shared]) else 0
        found.append(
            (
                real[request.content],
                request.prompt_tokens or max(1, request.estimated_tokens + stretch),
            )
        )
    return found


def _real_end(segment: Segment, start: int, request: Counted) -> int:
    past_prompt = segment.end - request.estimated_tokens
    if past_prompt >= 0:
        return request.prompt_tokens + past_prompt
    return start + (request.prompt_tokens - start) * segment.tokens // (
        segment.tokens - past_prompt
    )
