"""Run the published studies, and write their errors to results/scoreboard.json, the README and
docs/accuracy.md.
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


def _summary(kinds: dict[str, Any]) -> str:
    def line(label: str, found: dict[str, Any], which: str, verdicts: list[int]) -> list[str]:
        errors = [share(found[key][which]) for key in ("ttft_error", "speedup_error")]
        return [
            label,
            *errors,
            *(f"{n} of {found[key]}" for n, key in zip(verdicts, ("losses", "wins"), strict=True)),
        ]

    lines = []
    for kind in ("tiers", "routers"):
        found = kinds[kind]
        label = f"{kind}: {len(found['sources'])} studies, {found['runs']} runs"
        lines.append(line(label, found, "median", [found["losses_found"], found["false_alarms"]]))
        lines.append(line("the other studies' median, and always yes", found, "guess", [0, 0]))
    return markdown(["", "error in TTFT", "in the speed-up", "losses found", "false alarms"], lines)


def pages(kinds: dict[str, Any]) -> dict[Path, str]:
    """Return the pages as they should be."""
    readme, accuracy = ROOT / "README.md", ROOT / "docs" / "accuracy.md"
    text = accuracy.read_text()
    for kind, found in kinds.items():
        table = caching_table(kind, found)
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
    elif stale := [
        path.name
        for path, text in pages(rounded(caching["kinds"])).items()
        if text != path.read_text()
    ]:
        sys.exit(
            f"{' and '.join(stale)} no longer give the errors of the simulator; run `make "
            "scoreboard`"
        )


if __name__ == "__main__":
    main()
