"""From the text of a script to its syntax tree."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sim.errors import InputError

# Commands that were pasted from a page or from Windows go on over blanks, comments and lines that
# start with a flag.
_CONTINUATION = re.compile(r"(?:\\|(?<= )[`^])[ \t]*\n(?:[ \t]*#[^\n]*\n)*")
_FLAG_LINE = re.compile(r"(?m)(?:^([^#\n]*)(?<=\s)#[^'\"\n]*)?\n(?=[ \t]*--\w[\w.-]*(?:[ \t=]|$))")
_INLINE_COMMENT = re.compile(r"`#[^`\n]*`")


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def parse(script: str, file: str) -> Node:
    script = _CONTINUATION.sub(
        "", _INLINE_COMMENT.sub("", script.replace("\u00a0", " ").replace("\r\n", "\n"))
    )
    script = _FLAG_LINE.sub(r"\1 ", script)
    root = _parser().parse(script.encode(errors="replace") + b"\n").root_node
    if root.has_error and any(map(_is_open_quote, descendants(root))):
        raise InputError(f"{file}: a quote is never closed; check the quotes of the script")
    return root


def _is_open_quote(node: Node) -> bool:
    if node.is_missing:
        return node.type == '"'
    return node.is_error and (
        text_of(node).lstrip().startswith("'") or any(c.type == '"' for c in node.children)
    )


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def text_between(node: Node, start_byte: int, end_byte: int) -> str:
    return (node.text or b"")[start_byte - node.start_byte : end_byte - node.start_byte].decode(
        errors="replace"
    )


def descendants(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.children


def field(node: Node, name: str) -> Node:
    """Return a child that the grammar requires. Only a script with a syntax error can lack it."""
    return node.child_by_field_name(name) or node.children[0]
