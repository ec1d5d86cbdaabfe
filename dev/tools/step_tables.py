"""The tables of docs/accuracy.md that need the large tables of public runs."""

from collections.abc import Callable
from statistics import fmean, median
from typing import Any

from dev.tools.blocks import markdown
from dev.tools.priors import MEASURED
from sim.decision.calibration.validate import Row, errors
from sim.interfaces.report.view import share


def _error_cell(rows: list[Row], key: str) -> str:
    found = errors(rows)[key]
    return (
        "" if found["median"] is None else f"{share(found['median'], 1)} ({share(found['worst'])})"
    )


def _step_table(
    columns: dict[str, list[Row]],
    files: tuple[str, ...],
    group: Callable[[Row], list[str]],
    figures: tuple[str, ...] = ("TPOT", "TTFT"),
) -> str:
    """`group` gives the lines that a row counts in."""
    columns = {
        name: [r for r in rows if any(f"/{f}" in r["place"] for f in files)]
        for name, rows in columns.items()
    }
    first = next(iter(columns.values()))
    header = [
        "",
        "runs",
        *(text for name in columns for text in (f"{name}: {figures[0]}", *figures[1:])),
    ]
    keys = [f"{figure.lower()}_error" for figure in figures]
    lines = []
    for label in sorted(
        {label for row in first for label in group(row)}, key=lambda t: (t.startswith("all"), t)
    ):
        parts = [[row for row in rows if label in group(row)] for rows in columns.values()]
        lines.append(
            [label, str(len(parts[0])), *(_error_cell(part, key) for part in parts for key in keys)]
        )
    return markdown(header, lines)


def _pair(row: Row) -> list[str]:
    return [f"{row['model']}, {row['hardware']}"]


def _expert_lines(row: Row) -> list[str]:
    mode = "disaggregated" if row["disaggregated"] else "aggregated"
    return [f"{row['model']}, {row['hardware']}, {mode}", f"all {mode}"]


def _tpu_lines(row: Row) -> list[str]:
    return [*_pair(row), f"all on {row['hardware']}"]


def _priors_table(by_card: dict[str, list[float]]) -> str:
    lines = [[name, MEASURED[name], *map(share, found)] for name, found in by_card.items()]
    columns = list(zip(*by_card.values(), strict=True))
    lines += [
        [label, "", *(share(over(column)) for column in columns)]
        for label, over in (("mean", fmean), ("worst", max))
    ]
    return markdown(
        ["left out", "relative", "with the relative's constants", "halfway to the median"], lines
    )


def _stores_table(rows: list[dict[str, Any]]) -> str:
    def line(label: str, part: list[dict[str, Any]]) -> list[str]:
        sizes = [abs(row["error"]) for row in part]
        losses, wins = (
            [row["predicted_to_lose"] for row in part if row["loses"] == lost]
            for lost in (True, False)
        )
        verdicts = [f"{sum(each)} of {len(each)}" if each else "" for each in (losses, wins)]
        within = share(fmean(size <= 0.2 for size in sizes))
        return [
            label,
            str(len(part)),
            f"{share(median(sizes))} ({share(max(sizes))})",
            within,
            *verdicts,
        ]

    lines = [
        line(f"`{name}`" if key == "tier" else name, [row for row in rows if row[key] == name])
        for key in ("tier", "model")
        for name in dict.fromkeys(row[key] for row in rows)
    ]
    return markdown(
        ["", "runs", "error", "within 20%", "losses found", "false alarms"],
        [*lines, line("all", rows)],
    )


def step_blocks(shipped_rows: list[Row], found: dict[str, Any]) -> dict[str, str]:
    shipped, model = {"shipped profiles": shipped_rows}, {"model left out": found["model"]}
    by_ranks, by_length = (
        {"parallelism left out": found["tensor_parallel"]},
        {"length left out": found["length"]},
    )
    cards = ("more_accelerators", "rtxpro6000", "tier_bench")
    return {
        "closed loop": _step_table(
            shipped | by_ranks | model, ("closed_loop",), lambda row: [row["model"]]
        ),
        "long prompts": _step_table(shipped | model, ("long_prompts",), _pair),
        "experts": _step_table(shipped | model, ("moe_closed_loop",), _expert_lines, ("TPOT",)),
        "tpus": _step_table(
            shipped | by_length | model, ("tpu_closed_loop",), _tpu_lines, ("TTFT", "throughput")
        ),
        "amd and rtx": _step_table(shipped | model, cards, _pair, ("TPOT", "TTFT", "throughput")),
        "priors": _priors_table(found["priors"]),
        "stores": _stores_table(found["stores"]),
    }
