"""More or less of a trace's traffic, with the times between its reuses unchanged."""

import math
from collections import Counter
from dataclasses import replace
from itertools import accumulate, takewhile

from sim.errors import BadKey
from sim.inputs.workload.content.single_turn import check_size
from sim.inputs.workload.request import Request, Segment, Workload, lineage
from sim.inputs.workload.sampling import Streams

# Copies start up to this share of the trace late, so that their bursts do not coincide.
_STAGGER_SHARE = 0.05
# Text that more than this share of the requests begin with, such as a system prompt, does not make
# them a family.
_COMMON_SHARE = 0.02


def overlaid(trace: Workload, copies: float, streams: Streams) -> Workload:
    """Return `copies` copies side by side, which share no content.

    The last may have only some of the families.
    """
    if copies == 1:
        return trace
    requests = trace.requests
    check_size(round(len(requests) * copies), "copies")
    end_s = max(request.arrival_s for request in requests if not request.after)
    delays_s = (
        streams.stream("stagger").uniform(0, _STAGGER_SHARE * end_s, math.ceil(copies)).tolist()
    )
    sessions = 1 + max(request.session for request in requests)
    result = []
    for number, delay_s in enumerate([0.0, *delays_s[1:]]):
        kept = requests if number + 1 <= copies else _thinned(requests, copies - number, streams)
        late = {
            request.session
            for request in kept
            if not request.after and request.arrival_s + delay_s > end_s
        }
        result += _copy(
            [request for request in kept if request.session not in late], delay_s, number * sessions
        )
    if not result:
        raise BadKey("copies", "leaves none of the trace's requests; raise it")
    return replace(trace, requests=result, billed=None)


def _copy(requests: list[Request], delay_s: float, first_session: int) -> list[Request]:
    segments: dict[Segment | None, Segment | None] = {None: None}
    copies: dict[Request, Request] = {}
    for request in requests:
        for segment in reversed(
            list(takewhile(lambda each: each not in segments, lineage(request.content)))
        ):
            segments[segment] = Segment(segments[segment.parent], segment.tokens)
        copies[request] = replace(
            request,
            arrival_s=request.arrival_s + delay_s,
            content=segments[request.content],
            session=request.session + first_session,
            after=tuple(copies[earlier] for earlier in request.after),
        )
    return list(copies.values())


def _thinned(requests: list[Request], share: float, streams: Streams) -> list[Request]:
    """Keep a share of the families, whole.

    A family is the sessions that begin with the same uncommon text.
    """
    users = Counter(segment for request in requests for segment in lineage(request.content))
    families: dict[int, object] = {}
    for request in requests:
        if request.session not in families:
            rare = [
                segment
                for segment in lineage(request.content)
                if users[segment] <= _COMMON_SHARE * len(requests)
            ]
            families[request.session] = rare[-1] if rare else request.session
    sizes = Counter(families[request.session] for request in requests)
    order = list(sizes)
    order = [order[i] for i in streams.stream("thinning").permutation(len(order)).tolist()]
    totals = accumulate(sizes[family] for family in order)
    kept = {
        family
        for family, total in zip(order, totals, strict=True)
        if total <= share * len(requests)
    }
    return [request for request in requests if families[request.session] in kept]
