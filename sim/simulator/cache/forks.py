"""Where the prompts of a workload branch, which is where the nodes of the prefix tree end.

A workload gives each request's content as a chain of segments. A fork is the last segment that a
request has in common with any earlier request. For example, if the chains are A-B-C and A-B-D, then
B is a fork. So is the last segment of a session's turn, if the next turn continues from it.
"""

from collections.abc import Sequence

from sim.inputs.workload.request import Request, Segment

# Merging turns keeps the paths of long sessions short. The first `_SEPARATE_TURNS` turns get a node
# each. Later turns may share a node, until it is `_MAX_MERGED_SHARE` of the context before it.
_SEPARATE_TURNS = 32
_MAX_MERGED_SHARE = 1 / 4


class _Session:
    """How far `merge_turns` has come through the turns of one session."""

    def __init__(self, first: Request) -> None:
        self.previous = first
        self.turns = 0
        self.unmerged_end = 0  # the position of the latest fork that was kept


class Forks:
    def __init__(self, requests: Sequence[Request]) -> None:
        self.segments: set[Segment] = set()  # the forks
        # For each fork that `merge_turns` has dropped, the later fork that takes its place.
        self.merged_into: dict[Segment, Segment] = {}
        self._multiway: set[Segment] = set()  # the forks at which more than two requests branch

        # Walk back from each request's last segment. The first one seen before is its fork.
        seen: set[Segment] = set()
        for request in requests:
            segment = request.content
            while segment is not None and segment not in seen:
                seen.add(segment)
                segment = segment.parent
            if segment is None:
                continue
            if segment in self.segments:
                self._multiway.add(segment)
            else:
                self.segments.add(segment)

    def merge_turns(self, requests: Sequence[Request]) -> None:
        """Drop the forks of a long session from which only the session's next turn continues."""
        merged_into = self.merged_into
        sessions: dict[int, _Session] = {}
        for request in requests:
            if request.session not in sessions:
                sessions[request.session] = _Session(request)
            session = sessions[request.session]

            fork = session.previous.content
            if fork is not None:
                content = request.content
                is_late_turn = session.turns > _SEPARATE_TURNS
                if is_late_turn and content is not None and self._can_merge(session, fork, content):
                    merged_into[fork] = content
                if fork not in merged_into:
                    session.unmerged_end = fork.end
            session.previous = request
            session.turns += 1

        # Follow each chain of merges to its end. Later forks go first, so one step is enough.
        for dropped in reversed(merged_into):
            successor = merged_into[dropped]
            merged_into[dropped] = merged_into.get(successor, successor)
        self.segments.update(merged_into.values())
        self.segments.difference_update(merged_into)

    def _can_merge(self, session: _Session, fork: Segment, next_content: Segment) -> bool:
        """Return whether the session's previous turn, ending in `fork`, can join the next turn."""
        if next_content.parent is not fork or fork in self._multiway:
            return False
        previous = session.previous
        kv_tokens = previous.prompt_tokens + previous.output_tokens - 1
        if kv_tokens > fork.end:  # the next turn leaves out some of the previous turn's KV
            return False
        return fork.end < session.unmerged_end * (1 + _MAX_MERGED_SHARE)
