"""The words that a part of a command stands for, after variables, quotes and splitting."""

import re
from typing import NamedTuple

from tree_sitter import Node

from sim.errors import InputError
from sim.inputs.deploy.shell.arithmetic import evaluate
from sim.inputs.deploy.shell.syntax import field, text_between, text_of
from sim.inputs.deploy.shell.variables import Variables, unknown, unknowns_in

MAX_EXPANDED_CHARS = 1_000_000
_MOST_IN_A_RANGE = 5000
_DEFAULTS, _ALTERNATIVES = (":-", "-", ":=", "=", ":?", "?"), (":+", "+")
_BRACES = re.compile(r"\{[^{}\s]*(,|\.\.)[^{}\s]*\}")


class _Part(NamedTuple):
    text: str | None  # None ends a word, as between the items of an array
    splits: bool = False  # at blanks, since it is the value of a variable outside quotes


class Expander:
    def __init__(self, file: str, variables: Variables) -> None:
        self.variables = variables
        # Of the variables that have been used since this was last cleared.
        self.doubts: set[str] = set()
        self._file = file
        self._room = MAX_EXPANDED_CHARS

    def words(self, nodes: list[Node]) -> list[str]:
        return [word for node in nodes for word in _split(self._parts(node, quoted=False))]

    def string(self, node: Node | None) -> str:
        """Return it as one text, as the value of an assignment is."""
        parts = self._parts(node, quoted=False) if node else []
        return "".join(" " if part.text is None else part.text for part in parts)

    def number(self, node: Node) -> int | None:
        return evaluate(node, self._value_in_arithmetic, self.variables)

    def _value_in_arithmetic(self, node: Node) -> str:
        is_name = node.type in ("variable_name", "word")
        return "".join(self._items(text_of(node))[:1]) if is_name else self.string(node)

    def _parts(self, node: Node, *, quoted: bool) -> list[_Part]:
        kind, text = node.type, text_of(node)
        if kind in ("concatenation", "command_name"):
            bare = "".join(
                text_of(child) if child.type == "word" else "x" for child in node.children
            )
            if not quoted and _BRACES.search(bare):
                return [_Part(unknown("$(a list in braces)"))]
            return self._joined(node, node.children, quoted=quoted)
        if kind == "string":
            inner = [child for child in node.named_children if child.type != "string_content"]
            parts = self._around(
                node, inner, node.start_byte + text.index('"') + 1, node.end_byte - 1
            )
            return parts if inner else parts or [_Part("")]
        if kind == "raw_string":
            return [_Part(text if quoted else text[1:-1])]
        if kind == "ansi_c_string":
            return [_Part(unknown("$'...'") if "\\" in text else text[2:-1])]
        if kind in ("simple_expansion", "expansion"):
            return self._counted(self._variable(node, quoted=quoted))
        if kind in ("command_substitution", "arithmetic_expansion", "process_substitution"):
            return self._counted([_Part(self._substituted(node), not quoted)])
        if kind == "brace_expression":
            return self._counted(
                [_Part(_range([text_of(end) for end in node.named_children]), True)]
            )
        return [_Part(re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL))]

    def _joined(self, node: Node, children: list[Node], *, quoted: bool) -> list[_Part]:
        """Inside `${X:-...}` there may be blanks, between the children and in bare words."""
        parts, position = [], children[0].start_byte if children else 0
        for child in children:
            if gap := text_between(node, position, child.start_byte):
                parts.append(_Part(gap, not quoted))
            is_bare = child.type in ("word", "regex") and "\\" not in text_of(child)
            parts += (
                [_Part(text_of(child), not quoted)]
                if is_bare
                else self._parts(child, quoted=quoted)
            )
            position = child.end_byte
        return parts

    def _around(self, node: Node, inner: list[Node], start: int, end: int) -> list[_Part]:
        """Return what lies between double quotes."""
        parts = []
        for child in [*inner, None]:
            # The grammar counts the blanks before a `$` as part of it.
            blanks = len(text_of(child)) - len(text_of(child).lstrip()) if child else 0
            if literal := text_between(node, start, child.start_byte + blanks if child else end):
                parts.append(_Part(re.sub(r'\\([$`"\\])', r"\1", literal)))
            if child:
                parts += self._parts(child, quoted=True)
                start = child.end_byte
        return parts

    def _counted(self, parts: list[_Part]) -> list[_Part]:
        self._room -= sum(len(part.text or " ") for part in parts)
        if self._room < 0:
            raise InputError(
                f"{self._file}: its variables expand past the limit of {MAX_EXPANDED_CHARS:,} "
                "characters"
            )
        return parts

    def _items(self, name: str) -> list[str]:
        if not self.variables.is_known(name):
            return [unknown(f"${name[:60]}")]
        self.doubts |= self.variables.doubts.get(name, set())
        return self.variables.items(name) or []

    def _variable(self, node: Node, *, quoted: bool) -> list[_Part]:
        if not node.named_children:
            return [_Part(unknown("${...}"))]
        target = node.named_children[0]
        name, index = text_of(target), "0"
        if target.type == "subscript":
            name, index = (
                text_of(field(target, "name")),
                self.string(target.child_by_field_name("index")),
            )
        elif name in ("@", "*"):
            index = name
        items = self._items(name)
        if index not in ("@", "*") and self.variables.is_known(name):
            items = (
                items[int(index) : int(index) + 1]
                if index.isdecimal()
                else [unknown(f"${name}[...]")]
            )
        operators = node.children_by_field_name("operator")
        if operators:
            rest = [
                child for child in node.children[:-1] if child.start_byte >= operators[0].end_byte
            ]
            changed = self._operated(node, name, items, text_of(operators[0]), rest, quoted=quoted)
            if changed is not None:
                return changed
        between = _Part(" " if quoted and index == "*" else None)
        parts = [part for item in items for part in (between, _Part(item, not quoted))][1:]
        return parts or ([_Part("")] if quoted and index != "@" else [])

    def _operated(
        self,
        node: Node,
        name: str,
        items: list[str],
        operator: str,
        rest: list[Node],
        *,
        quoted: bool,
    ) -> list[_Part] | None:
        """Return what an operator makes of a variable, or None for its plain value.

        A variable that the script has not set is taken to have its default.
        """
        is_known = self.variables.is_known(name)
        has_value = is_known and bool(any(items) if operator.startswith(":") else items)
        if operator in _DEFAULTS:
            if has_value or operator.endswith("?"):
                return None
            parts = self._joined(node, rest, quoted=quoted)
            if operator.endswith("="):
                self.variables.values[name] = ["".join(part.text or "" for part in parts)]
            return parts or [_Part("", not quoted)]
        if is_known and not any(map(unknowns_in, items)):
            if operator in _ALTERNATIVES:
                return (
                    self._joined(node, rest, quoted=quoted)
                    if has_value
                    else [_Part("", not quoted)]
                )
            if text_of(node).lstrip().startswith("${#") and text_of(node).endswith(
                ("[@]}", "[*]}")
            ):
                return [_Part(str(len(items)))]
        return [_Part(unknown(f"${name[:60]}"))]

    def _substituted(self, node: Node) -> str:
        """Of the commands in `$(...)`, only `seq` and `echo` are worked out."""
        inner = node.named_children
        if node.type == "arithmetic_expansion":
            value = self.number(inner[0]) if len(inner) == 1 else None
            return unknown("$((...))") if value is None else str(value)
        program, *words = (
            self.words(inner[0].named_children) if [n.type for n in inner] == ["command"] else []
        ) or [""]
        if program == "seq":
            return _range(words if len(words) > 1 else ["1", *words])
        if program == "echo" and not "".join(words[:1]).startswith(("-n", "-e")):
            return " ".join(words)
        return unknown(f"$({program if re.fullmatch(r'[a-z][a-z_-]{0,20}', program) else ''} ...)")


def _range(ends: list[str]) -> str:
    if len(ends) != 2 or not all(re.fullmatch(r"0|[1-9]\d{0,8}", end) for end in ends):
        return unknown("$(a range)")
    first, last = map(int, ends)
    return (
        " ".join(map(str, range(first, last + 1)))
        if 0 <= last - first < _MOST_IN_A_RANGE
        else unknown("$(a range)")
    )


def _split(parts: list[_Part]) -> list[str]:
    words: list[str | None] = [None]
    for text, splits in parts:
        if text is None:
            words.append(None)
            continue
        pieces = (
            re.split("[ \t\n]+(?![^\ue000]*\ue001)" if "\ue001" in text else "[ \t\n]+", text)
            if splits
            else [text]
        )
        for number, piece in enumerate(pieces):
            if number:
                words.append(None)
            if piece or not splits:
                words[-1] = (words[-1] or "") + piece
    return [word for word in words if word is not None]
