"""The `price` command: a workload's bill under each API provider's prompt-caching terms.

The terms give the prices of cache reads and writes as multiples of the plain input price.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.terms import Lifetime, Terms, load_terms
from sim.inputs.workload.request import Billed, Workload
from sim.inputs.workload.traces.replay import NO_PREFIXES
from sim.interfaces.commands.provider_cache import CacheUsage, replay
from sim.interfaces.commands.trace import read_trace, scenario_workload
from sim.simulator.cache.tree import build_paths
from sim.simulator.physics.kv import KvLayout

_MILLION = 1e6
_HOUR_S = 3600
# These fields of a quote cannot be known for a log that does not say which prompts share a prefix.
_FIELDS_THAT_NEED_PREFIXES = ("cached_usd", "saving", "worth_it", "best_ttl_s", "hit_rate")


@dataclass
class PriceResult:
    figures: dict[str, Any]  # the JSON

    def to_dict(self) -> dict[str, Any]:
        return self.figures


class _Totals(NamedTuple):
    requests: int
    prompt_tokens: int
    output_tokens: int


def price(
    scenario: Scenario | str | Path, terms: Sequence[str | Path] | None = None, **options: Any
) -> PriceResult:
    """Replay a scenario's workload, or the trace at a path, against each set of terms.

    `terms` are names or paths. The default is all the terms in the catalog. Further keywords are
    keys of a `trace` workload, and say how to read the file.
    """
    references = terms or catalog.names(catalog.TERMS)
    providers = [load_terms(reference) for reference in references]
    workload = _workload_to_price(scenario, options)
    totals = _Totals(
        requests=len(workload.requests),
        prompt_tokens=sum(request.prompt_tokens for request in workload.requests),
        output_tokens=sum(request.output_tokens for request in workload.requests),
    )
    warnings = list(workload.notes)
    if workload.concurrency:
        warnings.append(
            "A closed loop has no times of its own, so lifetimes are judged on estimated ones."
        )
    recorded = None
    if workload.billed:
        hit_rate = workload.billed.read_tokens / totals.prompt_tokens
        recorded = workload.billed._asdict() | {"hit_rate": hit_rate}
    quotes = {provider.name: _quote_json(provider, workload, totals) for provider in providers}
    return PriceResult(
        {**totals._asdict(), "recorded": recorded, "providers": quotes, "warnings": warnings}
    )


def _workload_to_price(source: Scenario | str | Path, options: dict[str, Any]) -> Workload:
    if isinstance(source, Scenario):
        workload = scenario_workload(source)
        document = source.document
    else:
        workload = read_trace(str(source), options)
        document = Document(None, str(source), Path())
    if not workload.reuse_known and not workload.billed:
        raise document.error(("workload",), NO_PREFIXES)
    return workload


def _quote_json(terms: Terms, workload: Workload, totals: _Totals) -> dict[str, Any]:
    """Return one provider's bill without caching, and with its cheapest cache lifetime."""
    # Providers bill by the token, so any KV layout will do.
    paths = build_paths(workload.requests, KvLayout(1), terms.block_tokens, with_outputs=False)
    lifetimes = []
    for lifetime in terms.lifetimes:
        usage = replay(terms, lifetime.ttl_s, workload.requests, paths)
        lifetimes.append(_lifetime_json(terms, lifetime, usage, totals))
    cheapest = min(lifetimes, key=lambda lifetime: lifetime["usd"])

    uncached_usd = _uncached_usd(terms, totals)
    cached_usd = cheapest["usd"]
    recorded_usd = None
    if workload.billed:
        recorded_usd = uncached_usd + _recorded_caching_usd(terms, workload.billed)
    quote = {
        "date": terms.date,
        "source": terms.source,
        "uncached_usd": uncached_usd,
        "cached_usd": cached_usd,
        "saving": 1 - cached_usd / uncached_usd if uncached_usd else 0.0,
        "worth_it": cached_usd < uncached_usd,
        "best_ttl_s": cheapest["ttl_s"],
        "hit_rate": cheapest["hit_rate"],
        "breakeven_hit_rate": cheapest["breakeven_hit_rate"],
        "lifetimes": lifetimes,
        "recorded_usd": recorded_usd,
    }
    if not workload.reuse_known:
        for field in _FIELDS_THAT_NEED_PREFIXES:
            quote[field] = None
        quote["lifetimes"] = []
    return quote


def _uncached_usd(terms: Terms, totals: _Totals) -> float:
    input_usd = totals.prompt_tokens * _usd_per_input_token(terms)
    output_usd = totals.output_tokens * terms.output_usd_per_million / _MILLION
    return input_usd + output_usd


def _lifetime_json(
    terms: Terms, lifetime: Lifetime, usage: CacheUsage, totals: _Totals
) -> dict[str, Any]:
    """Return the bill with this cache lifetime, and how much reuse it needs to break even."""
    token_usd = _usd_per_input_token(terms)
    saving_per_read_usd = (1 - terms.read) * token_usd
    storage_usd = _storage_usd(terms, usage.stored_token_seconds)
    write_premium_usd = usage.written_tokens * (lifetime.write - 1) * token_usd
    read_saving_usd = usage.read_tokens * saving_per_read_usd

    reads_per_write = None
    breakeven_hit_rate = None
    if saving_per_read_usd > 0:
        # Reads must earn back what one written token costs beyond the plain input price.
        cost_per_write_usd = (lifetime.write - 1) * token_usd + _storage_usd(terms, lifetime.ttl_s)
        reads_per_write = max(0.0, cost_per_write_usd) / saving_per_read_usd
        breakeven_hit_rate = reads_per_write / (1 + reads_per_write)
    return {
        "ttl_s": lifetime.ttl_s,
        "usd": _uncached_usd(terms, totals) + write_premium_usd + storage_usd - read_saving_usd,
        "storage_usd": storage_usd,
        "read_tokens": usage.read_tokens,
        "written_tokens": usage.written_tokens,
        "hit_rate": usage.read_tokens / totals.prompt_tokens,
        "breakeven_reads_per_write": reads_per_write,
        "breakeven_hit_rate": breakeven_hit_rate,
    }


def _recorded_caching_usd(terms: Terms, billed: Billed) -> float:
    """Return what the cache reads and writes that a log records add to the uncached bill.

    The amount is negative where caching paid. Storage is left out, as a log does not record it.
    """
    lifetimes = sorted(terms.lifetimes, key=lambda lifetime: lifetime.ttl_s)
    shortest = lifetimes[0]
    lasting_an_hour = [lifetime for lifetime in lifetimes if lifetime.ttl_s >= _HOUR_S]
    for_an_hour = lasting_an_hour[0] if lasting_an_hour else lifetimes[-1]

    # Each of these is in tokens at the plain input price.
    short_write_premium = billed.written_tokens * (shortest.write - 1)
    hour_write_premium = billed.written_for_an_hour_tokens * (for_an_hour.write - 1)
    read_discount = billed.read_tokens * (1 - terms.read)
    net_tokens = short_write_premium + hour_write_premium - read_discount
    return net_tokens * terms.input_usd_per_million / _MILLION


def _usd_per_input_token(terms: Terms) -> float:
    return terms.input_usd_per_million / _MILLION


def _storage_usd(terms: Terms, token_seconds: float) -> float:
    return token_seconds / _HOUR_S * terms.storage_usd_per_million_hours / _MILLION
