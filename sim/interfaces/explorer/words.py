"""The command line's sentences, in the page's own words."""

import re

_REPLACED = [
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


def page_words(text: str) -> str:
    for pattern, replacement in _REPLACED:
        text = re.sub(pattern, replacement, text)
    return text
