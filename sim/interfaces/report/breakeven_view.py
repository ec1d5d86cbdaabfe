"""What `breakeven` says."""

from sim.interfaces.commands.breakeven import BreakevenResult
from sim.interfaces.report.view import Table, View, rate, seconds, size


def breakeven_headline(result: BreakevenResult) -> str:
    def finding(name: str, tokens: int | None) -> str:
        return (
            f"never from '{name}'"
            if tokens is None
            else f"from '{name}' at {tokens:,} tokens and up"
        )

    findings = [finding(name, tier["breakeven_tokens"]) for name, tier in result.tiers.items()]
    return f"On an idle replica, loading wins {'; '.join(findings)}."


def breakeven_view(result: BreakevenResult) -> View:
    rows = [
        [
            f"{prefix['tokens']:,}",
            size(prefix["kv_bytes"]),
            seconds(prefix["recompute_s"]),
            *map(seconds, prefix["load_s"].values()),
            rate(prefix["breakeven_bytes_per_s"]),
        ]
        for prefix in result.prefixes
    ]
    table = Table(
        ["prefix", "KV", "recompute", *result.tiers, "they tie at"],
        rows,
        "TTFT of a lone request:",
        0,
    )
    points = []
    for name, tier in result.tiers.items():
        text = f"'{name}' gives {rate(tier['bytes_per_s'])}"
        if tier.get("loaded_note"):
            text += f"; under the scenario's load there is no tie: {tier['loaded_note']}"
        elif "loaded_note" in tier:
            tie = rate(tier["loaded_breakeven_bytes_per_s"])
            text += f"; under the scenario's load, always loading ties with HBM alone at {tie}"
        points.append(f"{text}.")
    return View(breakeven_headline(result), [table], points, result.warnings)
