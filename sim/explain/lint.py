"""Settings that are valid, but more likely a slip than meant."""

from collections.abc import Iterator
from typing import Any

from sim.files.yaml_reader import MEDIUM_NAMES
from sim.spec.scenario import Scenario
from sim.spec.workload import SharedPrefix, parts_of
from sim.workload.build import expected_requests

_FEW_REQUESTS = 10


def lint(scenario: Scenario) -> Iterator[str]:
    written = scenario.document.data
    parts = parts_of(scenario.workload)
    yield from _tiers_without_a_medium(written)
    yield from _counts_with_a_point(written, ())
    if any(
        isinstance(part, SharedPrefix) and part.zipf_exponent != 1 and part.order != "zipf"
        for part in parts
    ):
        yield "zipf_exponent has no effect without order: zipf."
    if not isinstance(scenario.warmup, str) and scenario.warmup > 0.5:
        left = expected_requests(scenario.workload) * (1 - scenario.warmup)
        if left < _FEW_REQUESTS:
            yield (
                f"A warmup of {scenario.warmup:g} leaves about {max(1, round(left))} of the "
                "requests to be measured."
            )


def _tiers_without_a_medium(written: dict[str, Any]) -> Iterator[str]:
    policies = written.get("policies")
    holders = [written, *(policies if isinstance(policies, list | tuple) else ())]
    caches = [
        holder["cache"]
        for holder in holders
        if isinstance(holder, dict) and isinstance(holder.get("cache"), dict)
    ]
    tiers = [tier for cache in caches for tier in (cache.get("tiers") or {}).items()]
    for name in dict.fromkeys(
        name
        for name, keys in tiers
        if name not in MEDIUM_NAMES and isinstance(keys, dict) and "medium" not in keys
    ):
        yield (
            f"'{name}' names no medium, so it is routed and priced as host memory; set its medium, "
            "such as nvme."
        )


def _counts_with_a_point(value: Any, path: tuple[str, ...]) -> Iterator[str]:
    """Much of the world writes four thousand as 4.000, which YAML reads as four."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _counts_with_a_point(item, (*path, str(key)))
    elif type(value) is float and value.is_integer() and 0 < value < 1000:
        counted = any(
            key.endswith("_tokens") or key in ("requests", "prefixes", "conversations")
            for key in path[-2:]
        )
        if counted and path[0] != "sweep":
            yield (
                f"{'.'.join(path)} is read as {value:g}; if thousands were meant, write "
                f"{value * 1000:.0f}."
            )
