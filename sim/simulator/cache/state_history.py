"""Which recurrent states a conversation has outgrown, after vLLM's MambaManager."""

from sim.simulator.cache.tree import Node


class StateHistory:
    """A conversation keeps its two latest states, so that its last turn can still be asked
    again.
    """

    def __init__(self) -> None:
        # For the last state of each turn, that of the turn before.
        self._before: dict[Node, Node | None] = {}
        self._continued: set[Node] = set()  # those that a later turn has resumed from

    def finished(self, hit: Node | None, last: Node | None, junction: Node | None) -> Node | None:
        """A request went from the state `hit` to `last`.

        Return the state that this has made stale.
        """
        if junction:
            self._forget(junction)  # several prompts go on from there
        if last is None or last is hit or last is junction:
            return None
        self._continued.discard(last)
        self._before[last] = None
        if hit is None or hit not in self._before:
            return None
        if hit in self._continued:  # a second request goes on from it, so it is shared
            self._forget(hit)
            return None
        self._continued.add(hit)
        self._before[last] = hit
        stale = self._before[hit]
        if stale is None or stale not in self._continued:
            return None
        self._forget(stale)
        return stale

    def _forget(self, state: Node) -> None:
        self._before.pop(state, None)
        self._continued.discard(state)
