"""Expand the words of a shell command: fill in variables, remove quotes and split at blanks.

As in bash, this takes two steps. A syntax node is first expanded to pieces of text, each of which
knows whether it may be split. Then the pieces are joined and split into words.

Nothing is run. Text that the script does not give, such as `$HOME`, stays in its word as a marker
called an "unknown". A "doubt" is a sentence that says why a variable may differ in a real run.
"""

import re
from typing import NamedTuple

from tree_sitter import Node

from sim.errors import InputError
from sim.inputs.deploy.shell.arithmetic import evaluate
from sim.inputs.deploy.shell.syntax import required_child, text_between, text_of
from sim.inputs.deploy.shell.variables import Variables, unknown, unknowns_in
from sim.inputs.deploy.shell.words import WORD_BREAK, Piece, split_into_words

MAX_EXPANDED_CHARS = 1_000_000
_MAX_RANGE_LENGTH = 5000
_MAX_SHOWN_NAME_CHARS = 60
# The operators of ${NAME:-word} and its relatives. With a colon, an empty value counts as unset.
_USE_DEFAULT = (":-", "-")
_ASSIGN_DEFAULT = (":=", "=")
_FAIL_IF_UNSET = (":?", "?")
_USE_IF_SET = (":+", "+")
_ALL_ITEMS = ("@", "*")  # as in "$@" and "${ARRAY[*]}"
_BRACE_LIST = re.compile(r"\{[^{}\s]*(,|\.\.)[^{}\s]*\}")  # such as {a,b} or {a..d}
# Other program names are not shown to the user, since they could hold a secret.
_SHOWN_PROGRAM_NAME = re.compile(r"[a-z][a-z_-]{0,20}")


class _Reference(NamedTuple):
    """The variable that an expansion such as `${NAME[subscript]}` refers to."""

    name: str
    subscript: str
    items: list[str]  # the items that the subscript selects


class Expander:
    """Expands syntax nodes to text with the current variables, and collects their doubts."""

    def __init__(self, file: str, variables: Variables) -> None:
        self.variables = variables
        # The doubts about every variable that has been read since `clear_doubts`.
        self.doubts: set[str] = set()
        self._file = file
        self._expanded_chars = 0

    def clear_doubts(self) -> None:
        self.doubts = set()

    def words(self, nodes: list[Node]) -> list[str]:
        words = []
        for node in nodes:
            words += split_into_words(self._expand(node, quoted=False))
        return words

    def string(self, node: Node | None) -> str:
        """Expand a node without splitting it, as bash does for the value of an assignment."""
        if node is None:
            return ""
        pieces = self._expand(node, quoted=False)
        return "".join(" " if piece.ends_word else piece.text for piece in pieces)

    def integer(self, node: Node) -> int | None:
        """Evaluate an arithmetic expression. Return None if its value cannot be worked out."""
        return evaluate(node, self._expand_operand, self.variables)

    def _expand_operand(self, node: Node) -> str:
        if node.type not in ("variable_name", "word"):
            return self.string(node)
        # In arithmetic, a variable needs no dollar sign.
        items = self._read_variable(text_of(node))
        return items[0] if items else ""

    def _expand(self, node: Node, *, quoted: bool) -> list[Piece]:
        text = text_of(node)
        match node.type:
            case "concatenation" | "command_name":
                if not quoted and _has_brace_list(node):
                    return [Piece(unknown("$(a list in braces)"))]
                return self._expand_sequence(node, node.children, quoted=quoted)
            case "string":
                return self._expand_double_quoted(node)
            case "raw_string":  # single quotes are plain characters inside double quotes
                return [Piece(text if quoted else text[1:-1])]
            case "ansi_c_string":  # $'...', whose escapes are not interpreted here
                return [Piece(unknown("$'...'") if "\\" in text else text[2:-1])]
            case "simple_expansion" | "expansion":
                pieces = self._expand_variable(node, quoted=quoted)
            case "arithmetic_expansion":
                pieces = [Piece(self._arithmetic_result(node), may_split=not quoted)]
            case "command_substitution" | "process_substitution":
                pieces = [Piece(self._command_output(node), may_split=not quoted)]
            case "brace_expression":  # {1..4}
                bounds = [text_of(bound) for bound in node.named_children]
                pieces = [Piece(_expand_range(bounds), may_split=True)]
            case _:
                without_backslashes = re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)
                return [Piece(without_backslashes)]
        self._count_towards_limit(pieces)
        return pieces

    def _count_towards_limit(self, pieces: list[Piece]) -> None:
        self._expanded_chars += sum(max(1, len(piece.text)) for piece in pieces)
        if self._expanded_chars > MAX_EXPANDED_CHARS:
            raise InputError(
                f"{self._file}: its variables expand past the limit of {MAX_EXPANDED_CHARS:,} "
                "characters"
            )

    def _expand_sequence(self, parent: Node, nodes: list[Node], *, quoted: bool) -> list[Piece]:
        """Expand adjacent nodes. Inside `${X:-...}` there may be blanks in and between them."""
        if not nodes:
            return []
        pieces = []
        position = nodes[0].start_byte
        for node in nodes:
            gap = text_between(parent, position, node.start_byte)
            if gap:
                pieces.append(Piece(gap, may_split=not quoted))
            if node.type in ("word", "regex") and "\\" not in text_of(node):
                pieces.append(Piece(text_of(node), may_split=not quoted))
            else:
                pieces += self._expand(node, quoted=quoted)
            position = node.end_byte
        return pieces

    def _expand_double_quoted(self, node: Node) -> list[Piece]:
        """Expand a string such as "a $X b", by alternating between plain text and expansions."""
        expansions = [child for child in node.named_children if child.type != "string_content"]
        pieces = []
        opening_quote = node.start_byte + text_of(node).index('"')
        position = opening_quote + 1
        for expansion in expansions:
            # The grammar counts the blanks before a `$` as part of the expansion.
            text = text_of(expansion)
            leading_blanks = len(text) - len(text.lstrip())
            pieces += _quoted_literal(node, position, expansion.start_byte + leading_blanks)
            pieces += self._expand(expansion, quoted=True)
            position = expansion.end_byte
        closing_quote = node.end_byte - 1
        pieces += _quoted_literal(node, position, closing_quote)
        if not pieces and not expansions:
            return [Piece("")]  # "" is a word, but "$@" with no arguments is none
        return pieces

    def _read_variable(self, name: str) -> list[str]:
        if not self.variables.is_known(name):
            return [_unknown_variable(name)]
        self.doubts |= self.variables.doubts.get(name, set())
        return self.variables.lookup(name)

    def _expand_variable(self, node: Node, *, quoted: bool) -> list[Piece]:
        if not node.named_children:
            return [Piece(unknown("${...}"))]
        reference = self._resolve(node.named_children[0])
        operators = node.children_by_field_name("operator")
        if operators:
            return self._apply_operator(node, operators[0], reference, quoted=quoted)
        return _value_pieces(reference, quoted=quoted)

    def _resolve(self, target: Node) -> _Reference:
        if target.type == "subscript":
            name = text_of(required_child(target, "name"))
            index = self.string(target.child_by_field_name("index"))
        else:
            name = text_of(target)
            index = name if name in _ALL_ITEMS else "0"

        items = self._read_variable(name)
        if index in _ALL_ITEMS or not self.variables.is_known(name):
            return _Reference(name, index, items)
        if not index.isdecimal():
            return _Reference(name, index, [unknown(f"${name}[...]")])
        position = int(index)
        return _Reference(name, index, items[position : position + 1])

    def _apply_operator(
        self, node: Node, operator_node: Node, reference: _Reference, *, quoted: bool
    ) -> list[Piece]:
        """Expand `${NAME:-word}` and its relatives.

        If the script never set the variable, it is assumed to take its default.
        """
        operator = text_of(operator_node)
        before_closing_brace = node.children[:-1]
        word_nodes = [
            child for child in before_closing_brace if child.start_byte >= operator_node.end_byte
        ]
        is_known = self.variables.is_known(reference.name)  # the script has set it or unset it
        if operator.startswith(":"):
            is_set = is_known and any(reference.items)
        else:
            is_set = is_known and bool(reference.items)
        empty = [Piece("", may_split=not quoted)]

        if operator in _FAIL_IF_UNSET:
            return _value_pieces(reference, quoted=quoted)
        if operator in _USE_DEFAULT or operator in _ASSIGN_DEFAULT:
            if is_set:
                return _value_pieces(reference, quoted=quoted)
            default = self._expand_sequence(node, word_nodes, quoted=quoted)
            if operator in _ASSIGN_DEFAULT:
                self.variables.values[reference.name] = ["".join(piece.text for piece in default)]
            return default or empty

        # The remaining operators need the whole value. Those not handled here give an unknown.
        is_fully_known = is_known and not any(unknowns_in(item) for item in reference.items)
        if is_fully_known:
            if operator in _USE_IF_SET:
                return self._expand_sequence(node, word_nodes, quoted=quoted) if is_set else empty
            if _is_array_length(node):
                return [Piece(str(len(reference.items)))]
        return [Piece(_unknown_variable(reference.name))]

    def _arithmetic_result(self, node: Node) -> str:
        if len(node.named_children) == 1:
            value = self.integer(node.named_children[0])
            if value is not None:
                return str(value)
        return unknown("$((...))")

    def _command_output(self, node: Node) -> str:
        """Return the output of `$(...)`. It is unknown for every command but `seq` and `echo`."""
        statements = node.named_children
        words = []
        if len(statements) == 1 and statements[0].type == "command":
            words = self.words(statements[0].named_children)
        program = words[0] if words else ""
        arguments = words[1:]

        if program == "seq":
            return _expand_range(arguments if len(arguments) > 1 else ["1", *arguments])
        has_echo_option = bool(arguments) and arguments[0].startswith(("-n", "-e"))
        if program == "echo" and not has_echo_option:
            return " ".join(arguments)
        shown_program = program if _SHOWN_PROGRAM_NAME.fullmatch(program) else ""
        return unknown(f"$({shown_program} ...)")


def _unknown_variable(name: str) -> str:
    return unknown(f"${name[:_MAX_SHOWN_NAME_CHARS]}")


def _value_pieces(reference: _Reference, *, quoted: bool) -> list[Piece]:
    if not reference.items:
        is_empty_word = quoted and reference.subscript != "@"
        return [Piece("")] if is_empty_word else []
    # "${ARRAY[*]}" is one word. In every other form, each item starts a new word.
    separator = Piece(" ") if quoted and reference.subscript == "*" else WORD_BREAK
    pieces: list[Piece] = []
    for item in reference.items:
        if pieces:
            pieces.append(separator)
        pieces.append(Piece(item, may_split=not quoted))
    return pieces


def _quoted_literal(node: Node, start_byte: int, end_byte: int) -> list[Piece]:
    """Return plain text from inside double quotes, where only four characters can be escaped."""
    text = text_between(node, start_byte, end_byte)
    if not text:
        return []
    return [Piece(re.sub(r'\\([$`"\\])', r"\1", text))]


def _has_brace_list(node: Node) -> bool:
    # Quoted parts and variables are masked with an "x", since their braces do not count.
    masked = "".join(text_of(child) if child.type == "word" else "x" for child in node.children)
    return bool(_BRACE_LIST.search(masked))


def _is_array_length(node: Node) -> bool:
    text = text_of(node).lstrip()
    return text.startswith("${#") and text.endswith(("[@]}", "[*]}"))


def _expand_range(bounds: list[str]) -> str:
    """Return the numbers from the first bound to the last, as `{1..4}` and `seq 1 4` give them."""
    if len(bounds) == 2 and all(re.fullmatch(r"0|[1-9]\d{0,8}", bound) for bound in bounds):
        numbers = range(int(bounds[0]), int(bounds[1]) + 1)
        if 0 < len(numbers) <= _MAX_RANGE_LENGTH:
            return " ".join(map(str, numbers))
    return unknown("$(a range)")
