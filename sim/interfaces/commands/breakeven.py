"""From what prefix length and bandwidth loading wins: on an idle replica, and under the scenario's
load.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from sim.decision.fleet_tests.bracket import by_ratio, narrow
from sim.decision.runner.study import Study, simulate, together
from sim.errors import InputError
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario, load_scenario, located
from sim.interfaces.commands.runner_options import RunnerOptions
from sim.interfaces.wording.warnings import replica_warnings
from sim.simulator.metrics.objective import advantage
from sim.simulator.metrics.types import Metrics
from sim.simulator.physics.kv import stored_layout
from sim.simulator.physics.ledger import pool_ledgers, smallest_tensor_parallel
from sim.simulator.physics.lone_request import LONGEST_TOKENS, LoneRequest

DEFAULT_TOKENS = (256, 1024, 4096, 16384, 65536)
MAX_CHUNKS = 10_000  # of a prefix's prefill
_SEARCH_BYTES_PER_S = (1e6, 1e13)
_PRECISION = 1.04  # so the middle of the last pair is within 2%
_RUNS_PER_TIER = 11


class PrefixTimes(TypedDict):
    tokens: int
    kv_bytes: int
    recompute_s: float
    hbm_hit_s: float
    load_s: dict[str, float]
    transfer_s: dict[str, float]
    breakeven_bytes_per_s: float | None
    saved_usd_per_gb: float


class TierBreakeven(TypedDict):
    breakeven_tokens: int | None
    bytes_per_s: float
    loaded_breakeven_bytes_per_s: NotRequired[float | None]
    loaded_note: NotRequired[str | None]


@dataclass
class BreakevenResult:
    scenario: Scenario = field(repr=False)
    prefixes: list[PrefixTimes]
    tiers: dict[str, TierBreakeven]
    longest_tokens: int

    @property
    def warnings(self) -> list[str]:
        return list(replica_warnings(self.scenario))

    def to_dict(self) -> dict[str, Any]:
        return {
            "prefixes": self.prefixes,
            "tiers": self.tiers,
            "longest_tokens": self.longest_tokens,
            "warnings": self.warnings,
        }


def find_breakeven(
    scenario: Scenario, tokens: Sequence[int] | None, options: RunnerOptions, loaded: bool
) -> BreakevenResult:
    """Times are TTFTs of a prefix plus one token.

    `loaded` also searches, by simulation, for the tie under load.
    """
    with located(scenario):
        ledger = pool_ledgers(scenario)[0]
    most = min(MAX_TOKENS, MAX_CHUNKS * scenario.serving.max_num_batched_tokens)
    if tokens is not None and not all(1 <= count <= most for count in tokens):
        raise InputError(f"tokens: each must be from 1 to {most:,}")
    layout = stored_layout(scenario.model, scenario.serving)
    fitting = (
        bisect_right(
            range(most + 1), ledger.sequence_limit_bytes, key=lambda count: layout.bytes(count + 1)
        )
        - 1
    )
    if tokens and max(tokens) > fitting:
        raise InputError(
            f"tokens: a prefix of {max(tokens):,} does not fit a replica's KV memory, which holds "
            f"one of {fitting:,}; shorten it, or raise serving.tensor_parallel"
        )
    if not scenario.cache.tiers and scenario.tier_names:
        scenario = scenario.tuned(cache=next(cache for cache in scenario.caches if cache.tiers))
    elif not scenario.cache.tiers:
        scenario = scenario.with_overrides({"cache.tiers": {"dram": {}, "nvme": {}, "remote": {}}})
    idle = LoneRequest(scenario)
    # People ask "what if" past the trained context, so the search goes on to what KV memory holds.
    longest = min(
        max(
            scenario.model.context_tokens or 0,
            min(ledger.capacity_tokens, LONGEST_TOKENS),
            *(tokens or ()),
        ),
        max(fitting, 1),
    )
    prefixes: list[PrefixTimes] = [
        {
            "tokens": count,
            "kv_bytes": idle.layout.bytes(count),
            "recompute_s": idle.recompute_s(count),
            "hbm_hit_s": idle.hit_s(count),
            "load_s": {name: idle.load_s(name, count) for name in idle.tiers},
            "transfer_s": {name: idle.transfer_s(name, count) for name in idle.tiers},
            "breakeven_bytes_per_s": idle.tie_bytes_per_s(count),
            "saved_usd_per_gb": idle.saved_usd_per_gb(count),
        }
        for count in tokens or [count for count in DEFAULT_TOKENS if count <= longest] or [longest]
    ]
    tiers: dict[str, TierBreakeven] = {
        name: {
            "breakeven_tokens": idle.breakeven_tokens(name, longest),
            "bytes_per_s": idle.bytes_per_s(name),
        }
        for name in idle.tiers
    }
    if loaded:
        with located(scenario):
            searches = together(_tie_under_load(scenario, name) for name in tiers)
            ties = options.make_runner().drive(searches, 1 + _RUNS_PER_TIER * len(tiers))
        for entry, tie in zip(tiers.values(), ties, strict=True):
            entry["loaded_breakeven_bytes_per_s"], entry["loaded_note"] = tie
    return BreakevenResult(scenario, prefixes, tiers, longest)


def idle_scenario(overrides: Mapping[str, Any]) -> Scenario:
    """Return a scenario for a model and hardware alone, by default at the smallest tensor
    parallelism that fits.
    """
    scenario = load_scenario(
        {"workload": {"kind": "shared_prefix", "prefix_tokens": 1, "rate": 1}}, overrides
    )
    if "serving.tensor_parallel" in overrides:
        return scenario
    ranks = smallest_tensor_parallel(scenario.model, scenario.hardware, scenario.serving)
    return scenario.with_overrides({"serving.tensor_parallel": ranks or 1})


def _tie_under_load(scenario: Scenario, name: str) -> Study[tuple[float | None, str | None]]:
    """Find the read bandwidth at which always loading from this tier alone ties with HBM alone, or
    why none does.
    """
    tiers = {part: scenario.cache.tiers[part] for part in scenario.cache.with_residuals(name)}

    def loading_at(bytes_per_s: float) -> Study[Metrics]:
        tier = tiers[name].model_copy(update={"read_bytes_per_s": bytes_per_s})
        changed = scenario.tuned(
            cache=scenario.cache.model_copy(update={"tiers": tiers | {name: tier}})
        )
        return (yield from simulate(changed, Policy.model_validate("load"))).metrics

    def wins(bytes_per_s: float) -> Study[bool]:
        baseline = yield from simulate(scenario, Policy.model_validate("hbm"))
        objective = "throughput" if scenario.workload.kind == "batch" else "ttft"
        return advantage((yield from loading_at(bytes_per_s)), baseline.metrics, objective) > 0

    slowest, fastest = _SEARCH_BYTES_PER_S
    wins_at_slowest, wins_at_fastest = yield from together([wins(slowest), wins(fastest)])
    if not (yield from loading_at(fastest))["tokens"][name]:
        return None, "this traffic never reads the tier"
    if not wins_at_fastest:
        return None, "loading loses however fast the tier is"
    if wins_at_slowest:
        return None, "loading wins however slow the tier is"
    fast, slow = yield from narrow(wins, fastest, slowest, by_ratio(_PRECISION))
    return math.sqrt(slow * fast), None
