"""The values that `import` had to make up.

A comment marks each, for as long as it has not been changed.
"""

from collections.abc import Iterable

from sim.inputs.deploy.draft import ASSUMED
from sim.inputs.files.yaml_reader import parse_yaml

_MARK = f"# {ASSUMED}"


def _marked_lines(text: str) -> dict[str, int]:
    """Return the position of the line of each marked key.

    Of keys on one line, the outermost counts.
    """
    lines = text.split("\n")
    positions = {
        path: number - 1 for path, number in parse_yaml(text, "scenario")[1].items() if path
    }
    return {
        ".".join(map(str, path)): position
        for path, position in positions.items()
        if positions.get(path[:-1]) != position
        and position < len(lines)
        and lines[position].rstrip().endswith(_MARK)
    }


def assumed_keys(text: str) -> list[str]:
    return list(_marked_lines(text))


def as_given(text: str, keys: Iterable[str]) -> str:
    """Return the text without the marks of these keys."""
    lines, marked = text.split("\n"), _marked_lines(text)
    for position in {marked[key] for key in keys if key in marked}:
        lines[position] = lines[position].rstrip().removesuffix(_MARK).rstrip()
    return "\n".join(lines)
