import sim


class Sticky(sim.Router):
    """Picks the replica with most of the prompt cached, unless it is much busier than others."""

    data_files = ()  # it reads no files, so `--keep` may reuse its runs

    def __init__(self, slack: int = 4) -> None:
        self.slack = slack

    def choose(self, request: sim.RequestView, fleet: sim.FleetView) -> int:
        limit = min(fleet.active) + self.slack
        candidates = [i for i, active in enumerate(fleet.active) if active <= limit]

        def score(i: int) -> tuple[int, int]:
            # Of replicas with equally long hits, the least busy wins.
            return fleet.replicas[i].cached_tokens(request), -fleet.active[i]

        return max(candidates, key=score)
