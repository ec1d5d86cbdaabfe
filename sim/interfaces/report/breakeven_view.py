"""The view of `breakeven`: load time against recompute time, and each tier's bandwidth."""

from sim.interfaces.commands.breakeven import BreakevenResult, PrefixTimes, TierBreakeven
from sim.interfaces.report.view import Table, View, rate, seconds, size


def breakeven_view(result: BreakevenResult) -> View:
    header = ["prefix", "KV", "recompute", *result.tiers, "they tie at"]
    rows = [_prefix_row(prefix) for prefix in result.prefixes]
    return View(
        headline=breakeven_headline(result),
        tables=[Table(header, rows, "TTFT of a lone request:", text_columns=0)],
        points=[_bandwidth_sentence(name, tier) for name, tier in result.tiers.items()],
        warnings=result.warnings,
    )


def breakeven_headline(result: BreakevenResult) -> str:
    clauses = []
    for name, tier in result.tiers.items():
        tokens = tier["breakeven_tokens"]
        if tokens is None:
            clauses.append(f"never from '{name}'")
        else:
            clauses.append(f"from '{name}' at {tokens:,} tokens and up")
    return f"On an idle replica, loading wins {'; '.join(clauses)}."


def _prefix_row(prefix: PrefixTimes) -> list[str]:
    load_cells = [seconds(load_s) for load_s in prefix["load_s"].values()]
    return [
        f"{prefix['tokens']:,}",
        size(prefix["kv_bytes"]),
        seconds(prefix["recompute_s"]),
        *load_cells,
        rate(prefix["breakeven_bytes_per_s"]),
    ]


def _bandwidth_sentence(name: str, tier: TierBreakeven) -> str:
    bandwidth = f"'{name}' gives {rate(tier['bytes_per_s'])}"
    was_simulated = "loaded_note" in tier
    if not was_simulated:
        return f"{bandwidth}."
    if tier["loaded_note"]:
        return f"{bandwidth}; under the scenario's load there is no tie: {tier['loaded_note']}."
    tie = rate(tier["loaded_breakeven_bytes_per_s"])
    return f"{bandwidth}; under the scenario's load, always loading ties with HBM alone at {tie}."
