"""Which sizes of a tier are worth trying."""

from sim.decision.runner.study import Study, together
from sim.decision.sizing.candidate import Replicas, Sizes
from sim.decision.sizing.prober import Prober
from sim.decision.sizing.space import Scales, Space
from sim.simulator.physics.ledger import pool_ledgers

# Up to this many times a replica's KV memory, no run is spent on asking what the traffic fills.
_SURELY_USEFUL = 16
_SPARE_ROOM = 2  # times what a short run filled
_AFFORDABLE_SHARE = 0.5  # of a replica's price; a dearer tier would hardly pay by sparing one


def largest_sizes(scales: Scales) -> Sizes:
    return {name: sizes[-1] for name, sizes in scales.items()}


def useful_scales(prober: Prober, replicas: Replicas) -> Study[Scales]:
    """Leave out the sizes that are far more than the traffic fills."""
    names = list(prober.space.scales)
    sizes = yield from together(_useful_sizes(prober, name, replicas) for name in names)
    return dict(zip(names, sizes, strict=True))


def _useful_sizes(prober: Prober, name: str, replicas: Replicas) -> Study[list[float]]:
    space = prober.space
    sizes = space.scales[name]
    if not space.is_searched(name):
        return sizes
    tier = space.tiers[name]
    if tier.bytes_per_s_per_tib:  # a larger store is faster, even if it stays empty
        fleet_usd = space.accelerators_usd(replicas)
        affordable = [size for size in sizes if size / 1e9 * tier.usd_per_gb_month < fleet_usd]
        return affordable or sizes[:1]
    if sizes[-1] <= _SURELY_USEFUL * pool_ledgers(space.scenario)[0].capacity_bytes:
        return sizes
    outcome = yield from prober.screen(replicas, {name: sizes[-1]})
    return up_to_filled(sizes, outcome.metrics["tiers"][name]["peak_bytes"])


def up_to_filled(sizes: list[float], filled_bytes: float) -> list[float]:
    too_small = sum(size < _SPARE_ROOM * filled_bytes for size in sizes)
    return sizes[: too_small + 1]


def largest_affordable_sizes(space: Space, scales: Scales, replicas: Replicas) -> Sizes:
    """Return the largest tiers that would pay well if they spared this fleet one more replica."""
    replica_usd = space.accelerators_usd(replicas) / sum(replicas)
    budget_usd = _AFFORDABLE_SHARE * replica_usd / len(scales)

    def largest(name: str) -> float:
        for size in reversed(scales[name]):
            if space.tiers_usd(replicas, {name: size}) <= budget_usd:
                return size
        return scales[name][0]

    return {name: largest(name) for name in scales}
