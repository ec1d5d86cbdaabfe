import sim


class OnceFirst(sim.RankedEviction):
    """Evicts KV with fewer than `uses` uses first, and otherwise acts like LRU."""

    def __init__(self, cache: sim.CacheView, uses: int = 2) -> None:
        super().__init__(cache)
        self.protected_from = uses

    def rank(self, node: sim.Node, uses: int) -> float:
        return 1 if uses >= self.protected_from else 0
