"""Strict, bounded YAML reading that remembers the line of every key."""

import re
from typing import Any

import yaml

from sim.errors import InputError, KeyPath, quoted

MAX_YAML_BYTES = 256_000
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with aliases expanded
MEDIUM_NAMES = ("dram", "nvme", "remote")

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_COUNT_KEY = re.compile(
    r"(tokens|requests|prefixes|conversations|tasks|documents|items|sessions|users|concurrency"
    r"|limit|seqs)$"
)
_THOUSANDS_WITH_POINT = re.compile(r"[1-9]\d{0,2}\.\d\d0")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


def normal_key(key: str, parent: KeyPath) -> str:
    """Keys ignore letter case, except for those that are the user's own names."""
    key = key.strip()
    own = parent[-1:] in (("tiers",), ("sweep",), ("options",)) and key.lower() not in MEDIUM_NAMES
    return key if own else key.lower()


def tidied(text: str) -> str:
    """Mend what YAML would refuse: the spaces of a web page, and control characters in a
    comment.
    """
    text = re.sub(r"#.*", lambda comment: re.sub(r"[\x80-\x9f]", "", comment[0]), text)
    text = re.sub(r"(?m)^[\u00a0 ]+", lambda indent: " " * len(indent[0]), text.rstrip("\x1a"))
    return re.sub(r"(?m)[ \t\u00a0]+$", "", text).replace(":\u00a0", ": ")


def parse_yaml(text: str, name: str, at: KeyPath = ()) -> tuple[Any, dict[KeyPath, int]]:
    """The data in `text`, and the line of each key in it."""
    text = tidied(text)
    try:
        _check_depth(text, name)
        root = yaml.compose(text, Loader=_Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line if mark else 0
        tabbed = "\t" in "".join(text.split("\n")[line : line + 1])
        remedy = (
            "indent with spaces, not tabs"
            if tabbed
            else "check the indentation, colons and brackets"
        )
        raise InputError(
            f"{name}, line {line + 1}: not valid YAML ({error.problem}); {remedy}"
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError(
            f"{name}: holds a control character that YAML forbids; remove it"
        ) from None
    builder = _DocumentBuilder(name)
    return (None if root is None else builder.build(root, at)), builder.lines


def _check_depth(text: str, name: str) -> None:
    # On the event stream, because composing recurses and would overflow the stack first.
    depth = 0
    for event in yaml.parse(text, Loader=_Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
            event, yaml.CollectionEndEvent
        )
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(
                f"{name}, line {line}: nested deeper than the limit of {MAX_DEPTH} levels"
            )


def _scalar(node: yaml.ScalarNode) -> Any:
    # Not YAML 1.1's rules, by which 010 is 8 and 1:30 is 90.
    text: str = node.value
    if node.style:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[+-]?\d{1,30}", text):
        return int(text)
    if re.fullmatch(r"[+-]?(\d{1,30}\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", text):
        return float(text)
    return text


class _DocumentBuilder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[KeyPath, int] = {}
        self.values = 0

    def fail(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self.name}, line {node.start_mark.line + 1}: {problem}")

    def build(self, node: yaml.Node, path: KeyPath, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise self.fail(
                node,
                f"with its aliases expanded it passes the limit of {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels",
            )
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            self._refuse_thousands_point(node, path)
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, i), depth + 1) for i, item in enumerate(node.value)]
        return self._mapping(node, path, depth + 1)

    def _refuse_thousands_point(self, node: yaml.ScalarNode, path: KeyPath) -> None:
        """Much of the world writes four thousand as 4.000, which YAML reads as four."""
        is_count = any(_COUNT_KEY.search(str(key)) for key in path[-2:])
        if is_count and _THOUSANDS_WITH_POINT.fullmatch(node.value):
            readings = f"{node.value.replace('.', '')} or {float(node.value):g}"
            key = ".".join(map(str, path))
            raise self.fail(node, f"{key}: {node.value} is ambiguous; write {readings}")

    def _mapping(self, node: yaml.Node, path: KeyPath, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.fail(key_node, "a key must be a plain word")
            key = normal_key(key_node.value, path)
            if key == "<<":
                for part in (
                    value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
                ):
                    if not isinstance(part, yaml.MappingNode):
                        raise self.fail(key_node, "'<<' merges mappings only")
                    merged = self.build(part, path, depth) | merged
            elif key in own:
                first = self.lines[(*path, key)]
                raise self.fail(
                    key_node, f"duplicate key {quoted(key)}, first given on line {first}; keep one"
                )
            else:
                self.lines[(*path, key)] = key_node.start_mark.line + 1
                own[key] = self.build(value_node, (*path, key), depth)
        return merged | own
