import sim


class Sticky(sim.Router):
    """Sends a request where most of its prompt is cached, unless that replica is much busier than the idlest."""

    def __init__(self, slack: int = 4) -> None:
        self.slack = slack

    def choose(self, request: sim.RequestView, fleet: sim.FleetView) -> int:
        most_active = min(fleet.active) + self.slack
        candidates = [i for i, active in enumerate(fleet.active) if active <= most_active]
        return max(candidates, key=lambda i: (fleet.replicas[i].cached_tokens(request), -fleet.active[i]))
