"""The tier sizes of a closed loop or a batch, whose fleet stays as the user wrote it."""

from dataclasses import replace

from sim.decision.fleet_tests.full_load_test import FullLoadTest
from sim.decision.runner.study import Study, both, together
from sim.decision.sizing.candidate import Sizes
from sim.decision.sizing.option import Option, Trials, try_fleet
from sim.decision.sizing.space import SIZES_PER_DOUBLING, Space
from sim.decision.sizing.tier_sizes import up_to_filled
from sim.simulator.metrics.objective import MARGIN


def sizes_at_full_load(space: Space, test: FullLoadTest) -> Study[Trials]:
    """Try the tiers as written, without each in turn, without any, and at other sizes."""
    written = {name: tier.capacity_bytes for name, tier in space.tiers.items()}
    all_sizes = [written, *(_without(written, name) for name in written)]
    if len(written) > 1:
        all_sizes.append({})
    options = yield from together(_option(space, test, sizes) for sizes in all_sizes)
    if test.tries_other_sizes:
        searched = filter(space.is_searched, written)
        walks = yield from together(_other_sizes(space, test, written, name) for name in searched)
        options += [option for walk in walks for option in walk]
    return tuple(options)


def for_equal_requests(trials: Trials, requests_per_s: float) -> Trials:
    """Take each fleet as many times as it needs to serve this many requests."""
    return tuple(replace(option, fleets=requests_per_s / throughput(option)) for option in trials)


def throughput(option: Option) -> float:
    return option.outcome.metrics["requests_per_s"]


def _without(sizes: Sizes, name: str) -> Sizes:
    return {other: size for other, size in sizes.items() if other != name}


def _option(space: Space, test: FullLoadTest, sizes: Sizes) -> Study[Option]:
    return try_fleet(space, test, space.own_fleet, sizes)


def _other_sizes(
    space: Space, test: FullLoadTest, written: Sizes, name: str
) -> Study[list[Option]]:
    """Halve one tier from the largest that is useful, until the fleet is no faster than without."""
    room = space.room_bytes(name, space.accelerators(space.own_fleet))
    sizes = [size for size in space.scales.get(name, ()) if size <= room] or [room]
    other_sizes = _without(written, name)
    with_largest, without_tier = yield from both(
        _option(space, test, {name: sizes[-1], **other_sizes}), _option(space, test, other_sizes)
    )
    filled_bytes = with_largest.outcome.metrics["tiers"][name]["fullest_bytes"]
    options = []
    for size in up_to_filled(sizes, filled_bytes)[::-SIZES_PER_DOUBLING]:
        option = yield from _option(space, test, {name: size, **other_sizes})
        options.append(option)
        if throughput(option) < (1 + MARGIN) * throughput(without_tier):
            break
    return options
