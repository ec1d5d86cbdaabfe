"""Simulate the published caching studies, and record the simulator's errors.

The errors go to results/scoreboard.json, README.md and docs/accuracy.md.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import sim
from dev.tools.blocks import markdown, with_block
from dev.tools.make_results import ROOT
from sim.interfaces.report.accuracy_views import caching_table
from sim.interfaces.report.view import share

STORED = ROOT / "results" / "scoreboard.json"


def rounded(figures: Any) -> Any:
    if isinstance(figures, dict):
        return {key: rounded(value) for key, value in figures.items()}
    return round(figures, 4) if isinstance(figures, float) else figures


def _summary_row(
    label: str, scores: dict[str, Any], statistic: str, *, losses_found: int, false_alarms: int
) -> list[str]:
    return [
        label,
        share(scores["ttft_error"][statistic]),
        share(scores["speedup_error"][statistic]),
        f"{losses_found} of {scores['losses']}",
        f"{false_alarms} of {scores['wins']}",
    ]


def _summary(kinds: dict[str, Any]) -> str:
    """Return the README's table, which sets the simulator's errors beside a naive baseline's."""
    baseline_label = "the other studies' median, and always yes"
    rows = []
    for kind in ("tiers", "routers"):
        scores = kinds[kind]
        label = f"{kind}: {len(scores['sources'])} studies, {scores['runs']} runs"
        simulator = _summary_row(
            label,
            scores,
            "median",
            losses_found=scores["losses_found"],
            false_alarms=scores["false_alarms"],
        )
        # The baseline always predicts a win, so it finds no loss and raises no false alarm.
        baseline = _summary_row(baseline_label, scores, "guess", losses_found=0, false_alarms=0)
        rows += [simulator, baseline]
    return markdown(["", "error in TTFT", "in the speed-up", "losses found", "false alarms"], rows)


def pages(kinds: dict[str, Any]) -> dict[Path, str]:
    """Return the text that each page should have for these errors."""
    readme = ROOT / "README.md"
    accuracy = ROOT / "docs" / "accuracy.md"
    text = accuracy.read_text()
    for kind, scores in kinds.items():
        table = caching_table(kind, scores)
        text = with_block(text, kind, markdown(table.header, table.rows))
    return {accuracy: text, readme: with_block(readme.read_text(), "scoreboard", _summary(kinds))}


def write(caching: dict[str, Any]) -> None:
    from sim.interfaces.report.plots.accuracy import caching_plot

    kinds = rounded(caching["kinds"])
    STORED.write_text(json.dumps(kinds, indent=1) + "\n")
    for path, text in pages(kinds).items():
        path.write_text(text)
    plot = caching_plot({"caching": caching, "leave_out": "study"})
    (ROOT / "results" / "findings" / "accuracy.png").write_bytes(plot.png)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if the pages would change"
    )
    check = parser.parse_args().check
    caching = sim.validate().to_dict()["caching"]
    if not check:
        write(caching)
        return
    expected = pages(rounded(caching["kinds"]))
    stale = [path.name for path, text in expected.items() if text != path.read_text()]
    if stale:
        sys.exit(
            f"{' and '.join(stale)} no longer give the errors of the simulator; run `make "
            "scoreboard`"
        )


if __name__ == "__main__":
    main()
