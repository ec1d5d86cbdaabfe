"""A workload's bill under a provider's prompt-caching terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.terms import Lifetime, Terms, load_terms
from sim.inputs.workload.request import Billed, Request
from sim.inputs.workload.traces.replay import NO_PREFIXES
from sim.interfaces.commands.trace import read_trace, scenario_workload
from sim.simulator.cache.tree import Node, NodePath, build_paths
from sim.simulator.physics.kv import KvLayout


@dataclass
class PriceResult:
    figures: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return self.figures


@dataclass
class _Usage:
    read_tokens: int = 0
    written_tokens: int = 0
    token_seconds: float = 0.0


def price(
    scenario: Scenario | str | Path, terms: Sequence[str | Path] | None = None, **options: Any
) -> PriceResult:
    """Replay a scenario's workload, or the trace at a path, against each set of terms.

    `terms` are names or paths, by default all that are shipped. `options` are those of a trace
    workload.
    """
    offers = [load_terms(reference) for reference in terms or catalog.names(catalog.TERMS)]
    workload = (
        scenario_workload(scenario)
        if isinstance(scenario, Scenario)
        else read_trace(str(scenario), options)
    )
    if not workload.reuse_known and not workload.billed:
        document = (
            scenario.document
            if isinstance(scenario, Scenario)
            else Document(None, str(scenario), Path())
        )
        raise document.error(("workload",), NO_PREFIXES)
    requests = workload.requests
    totals = {
        "requests": len(requests),
        "prompt_tokens": sum(request.prompt_tokens for request in requests),
        "output_tokens": sum(request.output_tokens for request in requests),
    }
    warnings = list(workload.notes)
    if workload.concurrency:
        warnings.append(
            "A closed loop has no times of its own, so lifetimes are judged on estimated ones."
        )
    providers = {offer.name: _quote(offer, requests, totals) for offer in offers}
    billed = workload.billed
    for offer in offers:
        quote = providers[offer.name]
        quote["recorded_usd"] = billed and quote["uncached_usd"] + _recorded_change_usd(
            offer, billed
        )
        if not workload.reuse_known:
            quote |= dict.fromkeys(
                ("cached_usd", "saving", "worth_it", "best_ttl_s", "hit_rate")
            ) | {"lifetimes": []}
    recorded = billed and billed._asdict() | {
        "hit_rate": billed.read_tokens / totals["prompt_tokens"]
    }
    return PriceResult(
        {**totals, "recorded": recorded, "providers": providers, "warnings": warnings}
    )


def _recorded_change_usd(terms: Terms, billed: Billed) -> float:
    """Return what the reads and writes in a log add to the plain bill.

    A log does not record rent.
    """
    lifetimes = sorted(terms.lifetimes, key=lambda lifetime: lifetime.ttl_s)
    hour = next((lifetime for lifetime in lifetimes if lifetime.ttl_s >= 3600), lifetimes[-1])
    premium = billed.written_tokens * (
        lifetimes[0].write - 1
    ) + billed.written_for_an_hour_tokens * (hour.write - 1)
    return (premium - billed.read_tokens * (1 - terms.read)) * terms.input_usd_per_million / 1e6


def _quote(terms: Terms, requests: list[Request], totals: dict[str, int]) -> dict[str, Any]:
    paths = build_paths(requests, KvLayout(1), terms.block_tokens, with_outputs=False)
    token_usd = terms.input_usd_per_million / 1e6
    uncached_usd = (
        totals["prompt_tokens"] * token_usd
        + totals["output_tokens"] * terms.output_usd_per_million / 1e6
    )
    options: list[dict[str, Any]] = []
    for lifetime in terms.lifetimes:
        usage = _replay(terms, lifetime, requests, paths)
        storage_usd = usage.token_seconds / 3600 * terms.storage_usd_per_million_hours / 1e6
        premium_usd = usage.written_tokens * (lifetime.write - 1) * token_usd
        # What one written token costs beyond its input price, and what each read of it gives back.
        extra_usd = (
            lifetime.write - 1
        ) * token_usd + lifetime.ttl_s / 3600 * terms.storage_usd_per_million_hours / 1e6
        saving_usd = (1 - terms.read) * token_usd
        reads = max(0.0, extra_usd) / saving_usd if saving_usd > 0 else None
        options.append(
            {
                "ttl_s": lifetime.ttl_s,
                "usd": uncached_usd + premium_usd + storage_usd - usage.read_tokens * saving_usd,
                "storage_usd": storage_usd,
                "read_tokens": usage.read_tokens,
                "written_tokens": usage.written_tokens,
                "hit_rate": usage.read_tokens / totals["prompt_tokens"],
                "breakeven_reads_per_write": reads,
                "breakeven_hit_rate": None if reads is None else reads / (1 + reads),
            }
        )
    best = min(options, key=lambda option: option["usd"])
    usd = best["usd"]
    return {
        "date": terms.date,
        "source": terms.source,
        "uncached_usd": uncached_usd,
        "cached_usd": usd,
        "saving": 1 - usd / uncached_usd if uncached_usd else 0.0,
        "worth_it": usd < uncached_usd,
        "best_ttl_s": best["ttl_s"],
        "hit_rate": best["hit_rate"],
        "breakeven_hit_rate": best["breakeven_hit_rate"],
        "lifetimes": options,
    }


def _replay(
    terms: Terms, lifetime: Lifetime, requests: list[Request], paths: list[NodePath]
) -> _Usage:
    """Only prompts are cached: an answer is written when the next prompt repeats it."""
    usage, ttl_s = _Usage(), lifetime.ttl_s
    later_uses = Counter(node for path in paths for node in path)
    # Runs of a node, front first: where each ends and expires.
    entries: dict[Node, list[tuple[int, float]]] = {}
    for request, path in zip(requests, paths, strict=True):
        now = request.arrival_s
        later_uses.subtract(path)
        prompt = request.prompt_tokens // terms.block_tokens * terms.block_tokens
        hit = min(_live_prefix(path, entries, now), prompt)
        hit = hit if hit >= terms.min_tokens else 0
        end = prompt
        if terms.writes_shared_only:
            end = min(prompt, max((node.end for node in path if later_uses[node]), default=0))
        end = max(hit, end if end >= terms.min_tokens else 0)
        usage.read_tokens += hit
        usage.written_tokens += end - hit
        usage.token_seconds += (end - hit) * ttl_s
        for node in path:
            if node.start >= end:
                break
            runs, start = [], node.start
            for run_end, expires_s in entries.get(node, []) if node.start < hit else []:
                if start < hit:
                    renewed_s = now + ttl_s if terms.refresh else expires_s
                    usage.token_seconds += (run_end - start) * (renewed_s - expires_s)
                    runs.append((run_end, renewed_s))
                    start = run_end
            if min(node.end, end) > start:
                runs.append((min(node.end, end), now + ttl_s))
            entries[node] = runs
    return usage


def _live_prefix(path: NodePath, entries: dict[Node, list[tuple[int, float]]], now: float) -> int:
    reach = 0
    for node in path:
        for end, expires_s in entries.get(node, ()):
            if expires_s < now:
                return reach
            reach = end
        if reach < node.end:
            break
    return reach
