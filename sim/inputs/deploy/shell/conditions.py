"""Whether a test such as `[ "$MODE" = fast ]` holds."""

import operator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tree_sitter import Node

from sim.inputs.deploy.shell.arithmetic import whole_number
from sim.inputs.deploy.shell.expansion import Expander
from sim.inputs.deploy.shell.syntax import text_of
from sim.inputs.deploy.shell.variables import unknowns_in, without_unknowns

_COMPARISONS = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_MOST_WILDCARDS = 8


class Status(NamedTuple):
    """Where it is not sure, it is what the script would find with no variables from outside."""

    holds: bool
    is_sure: bool


YES, NO, PROBABLY = Status(True, True), Status(False, True), Status(True, False)


def matches(text: str, pattern: Node, expander: Expander) -> Status:
    wanted = expander.string(pattern)
    is_literal = pattern.type in ("string", "raw_string")
    is_plain = is_literal or (
        pattern.type != "concatenation"
        and "(" not in wanted
        and wanted.count("*") < _MOST_WILDCARDS
    )
    known = without_unknowns(text)
    holds = fnmatchcase(known, wanted) if is_plain and not is_literal else known == wanted
    return Status(holds, is_plain and (wanted == "*" or not unknowns_in(text + wanted)))


def holds(node: Node, expander: Expander, *, has_patterns: bool) -> Status:
    """Only `[[ ]]` `has_patterns`."""
    sign = node.child_by_field_name("operator")
    operands = [child for child in node.named_children if child != sign]
    if node.type == "parenthesized_expression" and len(operands) == 1:
        return holds(operands[0], expander, has_patterns=has_patterns)
    if sign is None or not node.type.endswith("_expression"):
        return compared([expander.string(node)])
    name = text_of(sign)
    if name in ("!", "&&", "||"):
        each = [holds(operand, expander, has_patterns=has_patterns) for operand in operands]
        if name == "!":
            return Status(not each[0].holds, each[0].is_sure)
        decisive = YES if name == "||" else NO
        held = (any if name == "||" else all)(status.holds for status in each)
        return (
            decisive if decisive in each else Status(held, all(status.is_sure for status in each))
        )
    if any(operand.type.endswith("_expression") for operand in operands):
        return PROBABLY
    if has_patterns and name in ("=", "==", "!=") and len(operands) == 2:
        found = matches(expander.string(operands[0]), operands[1], expander)
        return Status(found.holds != (name == "!="), found.is_sure)
    texts = [expander.string(operand) for operand in operands]
    return compared([*texts[:-1], name, *texts[-1:]])


def compared(words: list[str]) -> Status:
    """Return what `test` says of its arguments.

    What it would ask of the file system is not known.
    """
    is_sure = not any(map(unknowns_in, words))
    match [without_unknowns(word) for word in words]:
        case [text] | ["-n", text]:
            return Status(bool(text), is_sure)
        case ["-z", text]:
            return Status(not text, is_sure)
        case [left, "=" | "==" | "!=" as sign, right]:
            return Status((left == right) != (sign == "!="), is_sure)
        case [left, sign, right] if sign in _COMPARISONS:
            numbers = whole_number(left), whole_number(right)
            return (
                Status(False, False)
                if None in numbers
                else Status(_COMPARISONS[sign](*numbers), is_sure)
            )
    return PROBABLY
