"""Write the conformance tables of docs/accuracy.md from the recordings.

Run it with `python -m dev.conformance.table`. The real products need not be installed.
"""

from collections import defaultdict
from pathlib import Path

from dev.conformance.cases import CASES, GENERATED, VLLM
from dev.conformance.compare import Comparison
from dev.conformance.records import recorded_comparison, release
from dev.tools.blocks import with_block

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"
PRODUCTS = {"vllm": "vLLM", "sglang": "SGLang", "lmcache": "LMCache"}
_SOURCES = ("hbm", "dram", "nvme")


def _signed(share: float | None) -> str:
    """Format a share as a signed percentage, except that zero has no sign."""
    if share is None:
        return ""
    rounded = round(share, 3)
    if rounded == 0:
        return "0.0%"
    return f"{rounded:+.1%}"


def _hit_rate_cell(hit_rates: tuple[float, float] | None) -> str:
    if not hit_rates:
        return ""
    ours, real = hit_rates
    return f"{ours * 100:.1f} / {real * 100:.1f}"


def row(name: str, comparison: Comparison) -> str:
    """Return a case's line of the Markdown table."""
    cells = [name]
    cells += [_hit_rate_cell(comparison.hit_rates.get(source)) for source in _SOURCES]
    cells += [f"{comparison.identical:.1%}", _signed(comparison.stored_error)]
    if comparison.ttft_s:
        our_preemptions, real_preemptions = comparison.preemptions
        cells += [
            f"{our_preemptions} / {real_preemptions}",
            f"{comparison.swapped:.2%}",
            _signed(comparison.ttft_error),
        ]
    return _line(cells)


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(header: list[str], rows: list[str]) -> str:
    return "\n".join([_line(header), _line(["---"] * len(header)), *rows, ""])


def _generated_table(comparisons: dict[str, Comparison]) -> str:
    """Return the worst results among the generated cases, for each kind of attention."""
    by_kind: dict[str, list[Comparison]] = defaultdict(list)
    for name in GENERATED:
        # A name looks like "seed 61: short window, chats, host".
        _, _, description = name.partition(": ")
        kind, _, _ = description.partition(",")
        by_kind[kind].append(comparisons[name])
    rows = []
    for kind, cases in by_kind.items():
        hit_gap = max(case.hit_gap for case in cases)
        identical = min(case.identical for case in cases)
        ttft_error = max((case.ttft_error for case in cases), key=abs)
        cells = [
            kind,
            str(len(cases)),
            f"{hit_gap * 100:.1f}",
            f"{identical:.1%}",
            _signed(ttft_error),
        ]
        rows.append(_line(cells))
    header = [
        "generated",
        "cases",
        "largest gap in hits, points",
        "fewest identical",
        "largest error in mean TTFT",
    ]
    return _table(header, rows)


def _tables(comparisons: dict[str, dict[str, Comparison]]) -> dict[str, str]:
    """Return each table by the name of its block. `comparisons` is keyed by product and case."""
    titles = {product: f"{title} {release(product)}" for product, title in PRODUCTS.items()}
    header = ["HBM hits, %", "host hits, %", "disk hits, %", "identical", "bytes stored"]
    vllm_header = [titles["vllm"], *header, "preemptions", "swapped", "mean TTFT"]
    vllm_rows = [row(name, comparisons["vllm"][name]) for name in VLLM]
    other_rows = []
    for product in ("sglang", "lmcache"):
        for name, comparison in comparisons[product].items():
            other_rows.append(row(f"{titles[product]}: {name}", comparison))
    return {
        "vllm cases": _table(vllm_header, vllm_rows),
        "generated cases": _generated_table(comparisons["vllm"]),
        "other products": _table(["", *header], other_rows),
    }


def main() -> int:
    """Print and write the tables. Return the number of vLLM cases that are out of bounds."""
    comparisons = {}
    for product, cases in CASES.items():
        comparisons[product] = {name: recorded_comparison(product, name) for name in cases}

    text = PAGE.read_text()
    for block, table in _tables(comparisons).items():
        print(table)
        text = with_block(text, block, table)
    PAGE.write_text(text)

    cases_out_of_bounds = 0
    for name, case in CASES["vllm"].items():
        reasons = comparisons["vllm"][name].misses(saturated=case.saturated)
        for reason in reasons:
            print(f"{name}: {reason}")
        if reasons:
            cases_out_of_bounds += 1
    return cases_out_of_bounds


if __name__ == "__main__":
    raise SystemExit(main() > 0)
