"""Remake the plots in results/findings, and the figures that README.md and docs/ quote.

Run by `make results`.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from dev.tools.blocks import with_block
from dev.tools.findings import FINDINGS, Figures
from dev.tools.key_reference import key_tables
from sim.decision.runner.runner import Runner
from sim.decision.runner.study import call, together

ROOT = Path(__file__).resolve().parents[2]
MAIN_JOB = ("-m", "sim", "run", "scenarios/llama70b_h100.yaml")
# A quoted figure is bold, and a comment after it names its finding and key.
QUOTE = re.compile(r"\*\*[^*]*\*\*<!--(\w+):([\w.-]+)-->")


def with_figures(text: str, finding: str, figures: Figures) -> str:
    def current(quote: re.Match[str]) -> str:
        return (
            f"**{figures[quote[2]]}**<!--{finding}:{quote[2]}-->"
            if quote[1] == finding
            else quote[0]
        )

    return QUOTE.sub(current, text)


def main_job(out: Path) -> str:
    """What the main job prints, as a block of Markdown."""
    command = [sys.executable, *MAIN_JOB, "--out", str(out)]
    environment = os.environ | {
        "COLUMNS": "100",
        "PYTHONUTF8": "1",
        "TTY_COMPATIBLE": "0",
        "FORCE_COLOR": "",
    }
    printed = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8", check=True
    ).stdout
    return "```text\n" + "".join(line.rstrip() + "\n" for line in printed.splitlines()) + "```\n"


def with_main_job(readme: str, printed: str) -> str:
    """The README opens with the verdict, and has the rest of the output further down."""
    verdict, _, rest = printed.partition("\n\n")
    return with_block(
        with_block(readme, "answer", f"{verdict}\n```\n"), "main job", f"```text\n{rest}"
    )


def with_examples(text: str) -> str:
    """Fill each block that is named after a file of `examples/` with that file."""
    for name in re.findall(r"<!--(examples/\S+)-->", text):
        language = {".py": "py", ".sh": "shell", ".yaml": "yml"}[Path(name).suffix]
        text = with_block(text, name, f"```{language}\n{(ROOT / name).read_text()}```\n")
    return text


def _drawn(name: str) -> tuple[Figures, dict[str, bytes]]:
    figures, plots = FINDINGS[name]()
    return figures, {f"{stem}.png": plot().png for stem, plot in plots.items()}


def main() -> None:
    findings, readme, keys = (
        ROOT / name for name in ("docs/findings.md", "README.md", "docs/keys.md")
    )
    text, pictures = findings.read_text(), {}
    for name, (figures, drawn) in zip(
        FINDINGS, Runner().drive(together(call(_drawn, name) for name in FINDINGS)), strict=True
    ):
        text, pictures = with_figures(text, name, figures), pictures | drawn
    with tempfile.TemporaryDirectory() as folder:
        printed = main_job(Path(folder))
    for name, png in pictures.items():
        (ROOT / "results" / "findings" / name).write_bytes(png)
    findings.write_text(text)
    readme.write_text(with_main_job(readme.read_text(), printed))
    for page in (ROOT / "docs").rglob("*.md"):
        page.write_text(with_examples(page.read_text()))
    keys.write_text(with_block(keys.read_text(), "keys", key_tables()))


if __name__ == "__main__":
    main()
