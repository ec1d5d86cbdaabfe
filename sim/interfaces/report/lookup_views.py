"""What `size`, `trace` and `price` say."""

from typing import Any

from sim.interfaces.report.view import NONE, Table, View, dollars, number, seconds, share, size


def size_view(models: list[dict[str, Any]]) -> View:
    first = models[0]
    rows = [
        [
            m["name"],
            size(m["kv_bytes_per_token"]),
            size(m["kv_bytes"]),
            f"{m['times_text']:,.0f}x",
            f"{number(m['parameters'] / 1e9)} B",
            f"{number(m['active_parameters'] / 1e9)} B",
            size(m["weight_bytes"]),
        ]
        for m in models
    ]
    view = View(
        f"{first['tokens']:,} tokens of {first['name']} take {size(first['kv_bytes'])} of KV, "
        f"{first['times_text']:,.0f} times their text (at 4 bytes a token).",
        [
            Table(
                ["model", "growth/token", "KV", "vs text", "parameters", "active", "weights"], rows
            )
        ],
        [f"{m['name']}: {' + '.join(m['formula'])} = {m['kv_bytes']:,} B" for m in models],
    )
    if "ledger" in first:
        view.tables.append(_ledger(models))
        view.points += [
            f"{m['name']}: the ranks hold {number(m['ledger']['kv_copies'])} copies of its KV; "
            "data-parallel attention (--data-parallel-attention) keeps one."
            for m in models
            if m["ledger"]["kv_copies"] > 1
        ]
    return view


def _ledger(models: list[dict[str, Any]]) -> Table:
    first = models[0]
    lines = {
        "HBM": "hbm_bytes",
        f"usable (utilization {first['ledger']['memory_utilization']:g})": "usable_bytes",
        "less weights": "weight_bytes",
        "less activation reserve": "reserve_bytes",
        "= KV memory": "kv_bytes",
    }
    rows = [
        [label, *(f"{m['ledger'][key] / 2**30:,.2f} GiB" for m in models)]
        for label, key in lines.items()
    ]
    rows += [
        ["accelerators a replica", *(str(m["ledger"]["accelerators"]) for m in models)],
        ["tokens a replica", *(f"{m['kv_capacity_tokens']:,}" for m in models)],
        [f"conversations of {first['tokens']:,}", *(f"{m['conversations']:,}" for m in models)],
    ]
    return Table([f"each {first['ledger']['hardware']}", *(m["name"] for m in models)], rows)


def capacity_text(point: dict[str, Any]) -> str:
    return (
        f"{point['capacity_tokens']:,} tokens"
        if point["capacity_bytes"] is None
        else size(point["capacity_bytes"])
    )


def trace_finding(figures: dict[str, Any]) -> str:
    if figures["ideal_hit_rate"] is None:
        return "The trace has no prefix information, so its reuse is unknown."
    if not figures["ideal_hit_rate"]:
        return "No prompt begins like an earlier one, so no cache could hit."
    most = next(point for point in figures["capacity_for"] if point["share_of_hits"] == 0.9)
    reusable = f"{figures['ideal_hit_rate']:.1%} of prompt tokens are reusable"
    return f"{reusable}; {capacity_text(most)} gets 90% of the possible hits."


def trace_view(figures: dict[str, Any], asked: bool) -> View:
    """`asked`: the user named the capacities of the curve."""
    spreads = {
        "prompt, tokens": ("prompt_length_tokens", number),
        "output, tokens": ("output_length_tokens", number),
        "reuse after": ("reuse_distance_s", seconds),
        "reuse after, tokens": ("reuse_distance_tokens", number),
        "reuse after, KV": ("reuse_distance_bytes", size),
    }
    rows = [
        [label, *map(show, figures[key].values())]
        for label, (key, show) in spreads.items()
        if figures.get(key)
    ]
    view = View(
        trace_finding(figures),
        [Table(["", "mean", "p50", "p90", "p99", "max"], rows)],
        warnings=figures["warnings"],
    )
    if figures["ideal_hit_rate"] is not None:
        points = figures["curve"] if asked else figures["capacity_for"]
        curve = [
            [f"{p['capacity_tokens']:,}", size(p["capacity_bytes"]), share(p["hit_rate"], 1)]
            for p in points
        ]
        view.tables.append(
            Table(
                ["LRU cache, tokens", f"KV of {figures['model'] or '--model'}", "hit rate"],
                curve,
                text_columns=0,
            )
        )
    pace = (
        f" over {seconds(figures['duration_s'])} ({number(figures['requests_per_s'])} a second)"
        if figures["requests_per_s"]
        else ""
    )
    view.points.append(
        f"{figures['requests']:,} requests{pace}, with {figures['prompt_tokens']:,} prompt tokens "
        f"and {figures['output_tokens']:,} output tokens."
    )
    return view


def price_view(figures: dict[str, Any]) -> View:
    providers, recorded = figures["providers"], figures["recorded"]
    rows = [
        [
            name,
            dollars(p["uncached_usd"]),
            *([dollars(p["recorded_usd"])] if recorded else []),
            dollars(p["cached_usd"]),
            share(p["saving"]),
            f"{number(p['best_ttl_s'] / 60)} min" if p["best_ttl_s"] is not None else NONE,
            share(p["hit_rate"]),
            share(p["breakeven_hit_rate"]),
        ]
        for name, p in providers.items()
    ]
    paying = [f"{name} ({p['saving']:.0%} off)" for name, p in providers.items() if p["worth_it"]]
    finding = f"pays with {', '.join(paying)}" if paying else "pays with none of these terms"
    if all(p["worth_it"] is None for p in providers.values()):
        finding = "cannot be judged beyond what the log records"
    as_it_was = (
        f"The log records {recorded['hit_rate']:.0%} of prompt tokens as read from a cache."
        if recorded
        else ""
    )
    points = [
        *filter(None, [as_it_was]),
        "'even at' is the share of cached tokens that must be reads, not writes, for caching to "
        "pay.",
        *(f"{name} ({p['date']}): {p['source']}" for name, p in providers.items()),
    ]
    table = Table(
        [
            "terms",
            "no caching",
            *(["as it was", "at best"] if recorded else ["caching"]),
            "saves",
            "best TTL",
            "hits",
            "even at",
        ],
        rows,
    )
    return View(
        f"For these {figures['requests']:,} requests, prompt caching {finding}.",
        [table],
        points,
        figures["warnings"],
    )
