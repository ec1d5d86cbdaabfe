"""The read rates of an imported scenario's tiers: what the connector's own series show, or else an
assumption.
"""

import math
from collections.abc import Callable

from sim.decision.runner.runner import Runner
from sim.decision.runner.study import simulate
from sim.inputs.deploy.counters import Loads
from sim.inputs.deploy.draft import Draft
from sim.inputs.deploy.flags import Given
from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.lone_request import LoneRequest
from sim.units import BANDWIDTH

# An assumption: about the most that a cloud's general-purpose volume gives.
_NETWORK_VOLUME = "1 GB/s"
_SLOWER = 1.25  # times the modelled time, from which a load from host memory counts as slow
_SLOWEST, _FASTEST = 1e5, 1e13  # bytes a second
_BISECTIONS = 24
_TYPICAL_TOKENS = 4096


def is_slower_than_host(loads: Loads, scenario: Scenario) -> bool:
    """Return whether loads were so slow that some must have come from a tier below host memory."""
    if loads.whole is None or "dram" not in scenario.cache.tiers:
        return False
    return _SLOWER * loads.whole < _lone_rate(scenario, "dram", _TYPICAL_TOKENS)


def set_observed_rates(loads: Loads, source: str, draft: Draft) -> dict[str, float]:
    """Return the rate of one load from each tier that the series tell of."""
    scenario = draft.scenario()
    names = list(scenario.cache.tiers)
    lower = [name for name in names if name != "dram"]
    tokens = (
        prefix if type(prefix := draft.get("workload.prefix_tokens")) is int else _TYPICAL_TOKENS
    )
    rates = {name: rate for name, rate in zip(lower, loads.lower, strict=False) if rate}
    for name, rate in rates.items():
        _set_rate(name, rate, source, draft)
    whole_loads = {names[0]: loads.into_hbm} if names and loads.into_hbm else {}
    if names and loads.whole:
        whole_loads = _apportioned(loads, scenario, tokens)
    for name, rate in whole_loads.items():
        if name != "dram" or _SLOWER * rate < _lone_rate(scenario, name, tokens):
            _set_rate(name, _read_rate_for(rate, draft.scenario(), name, tokens), source, draft)
    return rates | whole_loads


def assume_other_rates(draft: Draft) -> None:
    """A folder may be on a network volume, and no command says so."""
    for name, tier in draft.scenario().cache.tiers.items():
        if tier.is_below_host and f"cache.tiers.{name}.read_bandwidth" not in draft.values:
            draft.assume(
                f"cache.tiers.{name}.slowest_read_bandwidth",
                _NETWORK_VOLUME,
                f"The '{name}' tier reads at the hardware profile's "
                f"{BANDWIDTH.short(tier.read_bytes_per_s)}, and a verdict is stressed with "
                f"{_NETWORK_VOLUME}, as on a network volume. Give its read_bandwidth, or import "
                "metrics.",
            )


def _apportioned(loads: Loads, scenario: Scenario, tokens: int) -> dict[str, float]:
    """Host memory is taken to be as fast as modelled, and the last tier to account for the rest of
    the time.
    """
    assert loads.whole
    *nearer, last = scenario.cache.tiers
    if not nearer or not is_slower_than_host(loads, scenario):
        return {next(iter(scenario.cache.tiers)): loads.whole}
    supplied = (
        Runner(jobs=1).drive(simulate(scenario, scenario.policy_named("load"))).metrics["tokens"]
    )
    if not supplied[last]:
        return dict.fromkeys(scenario.cache.tiers, loads.whole)
    total = sum(supplied[name] for name in scenario.cache.tiers)
    nearer_byte_s = sum(
        supplied[name] / total / _lone_rate(scenario, name, tokens) for name in nearer
    )
    rest_byte_s = max(1 / loads.whole - nearer_byte_s, 1 / _FASTEST)
    return {last: supplied[last] / total / rest_byte_s}


def _lone_rate(scenario: Scenario, name: str, tokens: int) -> float:
    idle = LoneRequest(scenario)
    tokens = max(tokens, idle.grain)
    return idle.layout.bytes(idle.reusable(tokens)) / idle.transfer_s(name, tokens)


def _read_rate_for(load_rate: float, scenario: Scenario, name: str, tokens: int) -> float:
    """Return the `read_bandwidth` with which a whole load, over every link, has this rate."""

    def is_enough(read_rate: float) -> bool:
        tier = scenario.cache.tiers[name].model_copy(
            update={"read_bytes_per_s": read_rate, "file_s": 0.0}
        )
        cache = scenario.cache.model_copy(update={"tiers": scenario.cache.tiers | {name: tier}})
        return _lone_rate(scenario.tuned(cache=cache), name, tokens) >= load_rate

    return _least(is_enough) if is_enough(_FASTEST) else load_rate


def _least(is_enough: Callable[[float], bool]) -> float:
    low, high = _SLOWEST, _FASTEST
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _set_rate(name: str, bytes_per_s: float, source: str, draft: Draft) -> None:
    draft.set(
        f"cache.tiers.{name}.read_bandwidth",
        Given(BANDWIDTH.short(max(bytes_per_s, _SLOWEST)), source),
    )
    if name == "dram":
        draft.set(
            "cache.tiers.dram.write_bandwidth", Given("unlimited", "only its reads were timed")
        )
    else:
        draft.set(f"cache.tiers.{name}.file_time", Given("0 s", "the observed rate includes it"))
