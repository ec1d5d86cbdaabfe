import sim


class Sticky(sim.Router):
    """Picks the replica with most of the prompt cached, unless it is much busier than others."""

    def __init__(self, slack: int = 4) -> None:
        self.slack = slack

    def choose(self, request: sim.RequestView, fleet: sim.FleetView) -> int:
        most_active = min(fleet.active) + self.slack
        candidates = [i for i, active in enumerate(fleet.active) if active <= most_active]
        return max(
            candidates, key=lambda i: (fleet.replicas[i].cached_tokens(request), -fleet.active[i])
        )
