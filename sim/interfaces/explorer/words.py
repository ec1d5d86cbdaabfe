"""Reword command-line messages for the page, which has controls where the CLI has flags."""

import re

# Pairs of a regular expression and its replacement. They are applied in this order.
_REPLACEMENTS = [
    (r" \(--set [^)]*\)", ""),
    (r"^To run it: .*", "The button below puts it into the scenario."),
    (r"--set '?([^\s=]+)=([^\s']+)'?", r"\1 = \2"),
    (r"--capacity does it", 'set "Size a fleet" to "Always"'),
    (r"--no-capacity", '"Size a fleet" at "Never"'),
    (r"; --hardware names another", ""),
    (
        r" ?\(--(column|block-tokens|time-unit)[^)]*\)",
        " in the YAML's workload, and upload it again",
    ),
    (r"`plan` tries", '"Search other set-ups" tries'),
    (r"`(calibrate|probe|import|run|sweep|plan)`", r"kvworth \1"),
    (r"`", ""),
]


def reword_for_page(text: str) -> str:
    for pattern, replacement in _REPLACEMENTS:
        text = re.sub(pattern, replacement, text)
    return text
