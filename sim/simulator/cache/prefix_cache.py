"""HBM seen as a prefix cache: what a prompt hits there, the room that it takes, and what it leaves
for others.
"""

from dataclasses import dataclass

from sim.simulator.cache.hbm import Allocation, HbmPool
from sim.simulator.cache.tree import NodePath, Piece


@dataclass(slots=True)
class Reservation:
    """What a request needs of HBM. A look-up fills in the first fields, and the connector may
    change the last three.
    """

    tokens: int  # that must have KV before its next token comes out
    prompt_tokens: int
    resident: int  # leading tokens that HBM has blocks for
    hit: int  # of those, as far as it also has the window and the state to go on from
    resumed: int  # where its hit and its loads end
    # The end of cached blocks that lack a window or a state to go on from; 0 for none.
    junction: int = 0
    in_place_bytes: int = 0  # that attention reads from a tier, and that take no HBM


class PrefixCache:
    """This one serves models with full attention only."""

    def __init__(self, hbm: HbmPool, block_tokens: int, growth_bytes: int) -> None:
        self.hbm = hbm
        self._block = block_tokens
        self._growth_bytes = growth_bytes

    def limit(self, tokens: int) -> int:
        """Return the most of `tokens` that can be a hit. The last token is always computed."""
        return (tokens - 1) // self._block * self._block

    def look_up(self, path: NodePath, tokens: int, prompt_tokens: int) -> Reservation:
        resident = self.hbm.cached_tokens(path) if path else 0
        if resident >= tokens:
            resident = self.limit(tokens)
        return Reservation(tokens, prompt_tokens, resident, resident, resident)

    def hit(self, path: NodePath, tokens: int) -> int:
        """Return how many of a prompt's `tokens` need neither compute nor a load."""
        resident = self.hbm.cached_tokens(path)
        return resident if resident < tokens else self.limit(tokens)

    def admit(self, allocation: Allocation, reservation: Reservation, spare_bytes: int = 0) -> bool:
        """Take whole blocks for all the request's tokens, if that leaves `spare_bytes`."""
        return self.hbm.admit(
            allocation, reservation.resident, self._new_block_bytes(reservation), spare_bytes
        )

    def _new_block_bytes(self, reservation: Reservation) -> int:
        whole_blocks = reservation.tokens + -reservation.tokens % self._block
        return (
            whole_blocks - reservation.resident
        ) * self._growth_bytes - reservation.in_place_bytes

    def publish(self, allocation: Allocation, tokens: int) -> None:
        """Make the whole blocks among the allocation's first `tokens` a hit for others."""
        self.hbm.publish(allocation, tokens - tokens % self._block)

    def snapshots(self, allocation: Allocation) -> list[Piece]:
        """Return the windows and states that the allocation has published, tail first."""
        return []

    def publish_answer(self, allocation: Allocation, tokens: int) -> None:
        """Publish for the last time."""
        self.hbm.publish(allocation, tokens - tokens % self._block)

    def release(self, allocation: Allocation) -> None:
        self.hbm.release(allocation)
