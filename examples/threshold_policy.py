import sim


class Threshold(sim.RestorePolicy):
    """Loads a prefix only if that spares at least `min_tokens` of prefill."""

    def __init__(self, min_tokens: int = 2048) -> None:
        self.min_tokens = min_tokens

    def choose(self, offer: sim.Offer) -> sim.Plan:
        spared = offer.extents[-1].end - offer.cached_tokens
        return offer.load() if spared >= self.min_tokens else offer.recompute()
