"""The whole numbers of `$((...))`, and of a loop that counts."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from sim.inputs.deploy.shell.syntax import text_of
from sim.inputs.deploy.shell.variables import Variables

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (1 if a * b >= 0 else -1),
    "%": lambda a, b: abs(a) % abs(b) * (1 if a >= 0 else -1),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_LARGEST = 2**63


def whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?(0|[1-9]\d{0,17})", text) else None


def evaluate(node: Node, value_of: Callable[[Node], str], variables: Variables) -> int | None:
    """Return None for what cannot be worked out."""
    operands = node.named_children
    sign = next((child.type for child in node.children if not child.is_named), "")
    if node.type == "parenthesized_expression" and len(operands) == 1:
        return evaluate(operands[0], value_of, variables)
    if not node.type.endswith("_expression") and node.type != "variable_assignment":
        return whole_number(text_of(node) if node.type == "number" else value_of(node))
    if sign == "=" and len(operands) == 2:
        return _assigned(operands[0], evaluate(operands[1], value_of, variables), variables)
    values = [evaluate(operand, value_of, variables) for operand in operands]
    if sign in ("++", "--", "+=", "-=") and operands:
        before, step = [*values, 1][:2]
        after = None if before is None or step is None else _OPERATORS[sign[0]](before, step)
        _assigned(operands[0], after, variables)
        return before if node.type == "postfix_expression" else after
    if len(values) != 2 or values[0] is None or values[1] is None or sign not in _OPERATORS:
        return None
    if sign in ("/", "%") and not values[1]:
        return None
    result = int(_OPERATORS[sign](values[0], values[1]))
    return result if abs(result) < _LARGEST else None


def _assigned(name: Node, value: int | None, variables: Variables) -> int | None:
    if value is None:
        variables.values.pop(text_of(name), None)
    else:
        variables.values[text_of(name)] = [str(value)]
    return value
