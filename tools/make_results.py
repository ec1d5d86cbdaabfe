"""Remake the plots in results/findings, and the figures that README.md and docs/ quote. Run by `make results`."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from sim.experiment.runner import Runner
from sim.experiment.study import call, together
from sim.report.folder import write_files
from sim.spec.schema import scenario_schema
from tools.findings import FINDINGS, Figures

ROOT = Path(__file__).resolve().parent.parent
MAIN_JOB = ("-m", "sim", "run", "scenarios/llama70b_h100.yaml")
# A quoted figure is bold, and a comment after it names its finding and key.
QUOTE = re.compile(r"\*\*[^*]*\*\*<!--(\w+):([\w.-]+)-->")


def with_figures(text: str, finding: str, figures: Figures) -> str:
    def current(quote: re.Match[str]) -> str:
        return f"**{figures[quote[2]]}**<!--{finding}:{quote[2]}-->" if quote[1] == finding else quote[0]

    return QUOTE.sub(current, text)


def with_block(text: str, name: str, block: str) -> str:
    before, _, rest = text.partition(f"<!--{name}-->\n")
    return f"{before}<!--{name}-->\n{block}<!--end-->{rest.partition('<!--end-->')[2]}"


def main_job(out: Path) -> str:
    """What the main job prints, as a block of Markdown."""
    command = [sys.executable, *MAIN_JOB, "--out", str(out)]
    environment = os.environ | {"COLUMNS": "100", "PYTHONUTF8": "1", "TTY_COMPATIBLE": "0", "FORCE_COLOR": ""}
    printed = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8", check=True
    ).stdout
    return "```text\n" + "".join(line.rstrip() + "\n" for line in printed.splitlines()) + "```\n"


def key_tables() -> str:
    """Every key of a scenario, from the schema."""
    schema = scenario_schema()
    text = ""
    for name, section in {"Scenario": schema, **schema["$defs"]}.items():
        about = " ".join(section.get("description", "").split())
        text += f"\n### {name}\n\n{about}\n\n" if about else f"\n### {name}\n\n"
        text += "| key | default | meaning |\n|---|---|---|\n"
        for key, field in section["properties"].items():
            default = "required" if key in section.get("required", ()) else _shown(field.get("default"))
            text += f"| `{key}` | {default} | {_meaning(field)} |\n"
    return text


def _shown(default: Any) -> str:
    return (
        ""
        if default is None
        else f"`{default:g}`"
        if type(default) is float
        else f"`{json.dumps(default).replace(chr(34), '')}`"
    )


def _meaning(field: dict[str, Any]) -> str:
    nested = json.dumps(field)
    links = [f"[{name}](#{name.lower()})" for name in dict.fromkeys(re.findall(r"#/\$defs/(\w+)", nested))]
    words = [
        word
        for part in (field, *field.get("anyOf", ()))
        for word in part.get("enum", [part["const"]] if "const" in part else [])
    ]
    kinds = re.findall(r'"\$comment": "([^"]+)"', nested)
    options = ", ".join([*links, *kinds, *(f"`{word}`" for word in words)])
    return f"{options}{'. ' if options and 'description' in field else ''}{field.get('description', '')}"


def with_examples(text: str) -> str:
    """Fill each block that is named after a file of `examples/` with that file."""
    for name in re.findall(r"<!--(examples/\S+)-->", text):
        text = with_block(text, name, f"```{'py' if name.endswith('.py') else 'yml'}\n{(ROOT / name).read_text()}```\n")
    return text


def _drawn(name: str) -> tuple[Figures, dict[str, bytes]]:
    figures, plots = FINDINGS[name]()
    return figures, {f"{stem}.png": plot().png for stem, plot in plots.items()}


def main() -> None:
    findings, readme, keys = (ROOT / name for name in ("docs/findings.md", "README.md", "docs/keys.md"))
    text, pictures = findings.read_text(), {}
    for name, (figures, drawn) in zip(
        FINDINGS, Runner().drive(together(call(_drawn, name) for name in FINDINGS)), strict=True
    ):
        text, pictures = with_figures(text, name, figures), pictures | drawn
    with tempfile.TemporaryDirectory() as folder:
        printed = main_job(Path(folder))
        pictures["llama70b_h100.png"] = (Path(folder) / "load_curves.png").read_bytes()
    write_files(ROOT / "results" / "findings", pictures)
    findings.write_text(text)
    readme.write_text(with_block(readme.read_text(), "main job", printed))
    for page in (ROOT / "docs/plugins.md", ROOT / "docs/accuracy.md"):
        page.write_text(with_examples(page.read_text()))
    keys.write_text(with_block(keys.read_text(), "keys", key_tables()))


if __name__ == "__main__":
    main()
