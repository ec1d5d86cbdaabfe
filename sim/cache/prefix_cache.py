"""HBM seen as a prefix cache: what a prompt hits there, and making computed KV a hit for others."""

from sim.cache.hbm import Allocation, HbmPool
from sim.cache.index import BlockIndex
from sim.cache.tree import Node, NodePath


class PrefixCache:
    def __init__(self, hbm: HbmPool, index: BlockIndex, block_tokens: int) -> None:
        self.hbm = hbm
        self._index, self._block = index, block_tokens

    def limit(self, tokens: int) -> int:
        """Return the most of `tokens` that can be a hit. The last token is always computed."""
        return (tokens - 1) // self._block * self._block

    def hit(self, path: NodePath, tokens: int) -> int:
        """Return how many of a prompt's `tokens` need neither compute nor a load."""
        resident = self.hbm.cached_tokens(path)
        if resident < tokens and not self._index.has_snapshots:
            return resident
        return self._index.hit(self.hbm, path, resident, self.limit(tokens))

    def look_up(self, path: NodePath, tokens: int) -> tuple[int, int, Node | None]:
        """Return the tokens that HBM has blocks for, those that are a hit, and the first node that is missing.

        The first two differ where the model also needs a window or a recurrent state to resume.
        """
        limit = self.limit(tokens)
        resident = self.hbm.cached_tokens(path)
        hit = self._index.hit(self.hbm, path, resident, limit)
        if resident > limit:
            resident = min(resident, tokens // self._block * self._block)
        if hit < limit:
            for node in path:
                if node.end > hit:
                    return resident, hit, node
        return resident, hit, None

    def publish(self, allocation: Allocation, resumed: int, computed: int, *, then_release: bool = False) -> None:
        """Make the whole blocks of an allocation a hit for others. Its compute began at `resumed`."""
        tokens = computed - computed % self._block
        self.hbm.publish(allocation, tokens)
        if then_release:
            self.hbm.release(allocation)
        if self._index.has_snapshots:
            self.hbm.keep(self._index.snapshots(allocation.path, resumed, tokens))
