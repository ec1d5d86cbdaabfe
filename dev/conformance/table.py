"""Writes the tables of docs/accuracy.md from the records: `python -m dev.conformance.table`.

It needs no real product.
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
    return (
        ""
        if share is None
        else f"{round(share, 3) + 0:+.1%}".replace("-0.0", "0.0").replace("+0.0", "0.0")
    )


def row(name: str, found: Comparison) -> str:
    pairs = [found.hit_rates.get(source) for source in _SOURCES]
    cells = [
        name,
        *(f"{pair[0] * 100:.1f} / {pair[1] * 100:.1f}" if pair else "" for pair in pairs),
    ]
    cells += [f"{found.identical:.1%}", _signed(found.stored_error)]
    if found.ttft_s:
        cells += [
            "{} / {}".format(*found.preemptions),
            f"{found.swapped:.2%}",
            _signed(found.ttft_error),
        ]
    return _line(cells)


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(header: list[str], rows: list[str]) -> str:
    return "\n".join([_line(header), _line(["---"] * len(header)), *rows, ""])


def _worst_rows(found: dict[str, Comparison]) -> list[str]:
    by_model: dict[str, list[Comparison]] = defaultdict(list)
    for name in GENERATED:
        by_model[name.partition(": ")[2].partition(",")[0]].append(found[name])
    return [
        _line(
            [
                model,
                str(len(cases)),
                f"{max(each.hit_gap for each in cases) * 100:.1f}",
                f"{min(each.identical for each in cases):.1%}",
                _signed(max((each.ttft_error for each in cases), key=abs)),
            ]
        )
        for model, cases in by_model.items()
    ]


def main() -> int:
    """Return how many cases of vLLM are out of bounds."""
    found = {
        product: {name: recorded_comparison(product, name) for name in cases}
        for product, cases in CASES.items()
    }
    titles = {product: f"{title} {release(product)}" for product, title in PRODUCTS.items()}
    header = ["HBM hits, %", "host hits, %", "disk hits, %", "identical", "bytes stored"]
    fixed = [row(name, found["vllm"][name]) for name in VLLM]
    others = [
        row(f"{titles[each]}: {name}", found[each][name])
        for each in ("sglang", "lmcache")
        for name in CASES[each]
    ]
    worst = [
        "generated",
        "cases",
        "largest gap in hits, points",
        "fewest identical",
        "largest error in mean TTFT",
    ]
    tables = {
        "vllm cases": _table(
            [titles["vllm"], *header, "preemptions", "swapped", "mean TTFT"], fixed
        ),
        "generated cases": _table(worst, _worst_rows(found["vllm"])),
        "other products": _table(["", *header], others),
    }
    text = PAGE.read_text()
    for block, table in tables.items():
        print(table, end="\n")
        text = with_block(text, block, table)
    PAGE.write_text(text)
    misses = {
        name: found["vllm"][name].misses(saturated=case.saturated)
        for name, case in CASES["vllm"].items()
    }
    for name, reasons in misses.items():
        for reason in reasons:
            print(f"{name}: {reason}")
    return sum(map(bool, misses.values()))


if __name__ == "__main__":
    raise SystemExit(main() > 0)
